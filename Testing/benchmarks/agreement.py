"""What the shortcuts cost, on the BraTS validation cases: python -m Testing.benchmarks.agreement [CASE_COUNT]

The reference runs the same weights in float32 on the whole brain. With CASE_COUNT, only so many cases of each split
are run, and the docs are left as they are.
"""

import sys
from collections import defaultdict
from itertools import chain, islice

import numpy as np

from GliomaSegLib.core.labels import LABEL_SCHEMA, Region
from GliomaSegLib.imaging.morphology import find_lesions
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.inference.ensemble import predict_ensemble, predict_fast
from GliomaSegLib.models.config import ModelConfig
from GliomaSegLib.models.devices import get_backend
from GliomaSegLib.models.torch_backend import TorchBackend
from GliomaSegLib.postprocessing.component_filters import postprocess_regions
from GliomaSegLib.postprocessing.native_space import resample_to_native_space
from GliomaSegLib.preprocessing.preprocessor import preprocess_study
from GliomaSegLib.utils.process import tune_process
from GliomaSegLib.utils.progress import ignore_progress
from Testing.benchmarks.common import format_table, iterate_cases, publish_tables
from Testing.support.studies import compute_region_dice, create_study

SPLITS = ("validation", "low_resolution_validation")
MIN_LESION_ML = 0.5
MAX_DICE_LOSS, MIN_BACKEND_DICE = 0.002, 0.99


def segment_all_ways(backend, torch_backend, preprocessed, native_grid):
    """Return the labels in native space, by method and by how they were computed."""
    images, model = preprocessed.images, backend.model

    def compute_labels(prediction, member=None):
        regions = prediction.members[member] if member else prediction.regions
        grid = preprocessed.grid.crop(prediction.box)
        labels, _ = postprocess_regions(regions, grid, model.thresholds)
        return resample_to_native_space(Volume(labels, grid), regions, native_grid)

    arguments = (images, model.fusion["tuned"], ignore_progress)
    whole_brain = predict_ensemble(backend, *arguments, whole_brain=True)
    on_torch = predict_ensemble(torch_backend, *arguments)
    return {
        "Ensemble": {
            "default": compute_labels(predict_ensemble(backend, *arguments)),
            "whole brain": compute_labels(whole_brain),
            "torch": compute_labels(on_torch),
        },
        "`fast`": {
            "default": compute_labels(predict_fast(backend, images, ignore_progress)),
            "whole brain": compute_labels(whole_brain, "unet3d"),
            "torch": compute_labels(on_torch, "unet3d"),
        },
    }


def find_lost_lesions(default, whole_brain, reference):
    """Return the mL of each lesion of `whole_brain` that `default` misses, and whether `reference` has it."""
    grid = whole_brain.grid
    found, expected, true = (
        LABEL_SCHEMA.compute_mask(resample_volume(labels, grid), Region.WT)
        for labels in (default, whole_brain, reference)
    )
    return [
        (round(lesion.size * grid.voxel_ml, 2), bool(true[lesion.box][lesion.mask].any()))
        for lesion in find_lesions(expected, grid.spacing)
        if lesion.size * grid.voxel_ml >= MIN_LESION_ML and not found[lesion.box][lesion.mask].any()
    ]


def main(case_count):
    model, scores, lost = ModelConfig.open(), defaultdict(list), defaultdict(list)
    backends = get_backend(model), TorchBackend(model, "cpu", mixed_precision=False)
    for name, volumes, reference in chain(*(islice(iterate_cases(split), case_count) for split in SPLITS)):
        preprocessed = preprocess_study(create_study(volumes))
        for method, labels in segment_all_ways(*backends, preprocessed, reference.grid).items():
            default, whole_brain = (
                compute_region_dice(labels[key], reference).mean() for key in ("default", "whole brain")
            )
            backend_dice = compute_region_dice(labels["default"], labels["torch"]).min()
            scores[method].append((whole_brain, default, backend_dice))
            lost[method] += (lesions := find_lost_lesions(labels["default"], labels["whole brain"], reference))
            print(f"{name} {method}: {default - whole_brain:+.4f}, backends {backend_dice:.4f}, lost {lesions}")
    rows, is_met = [], True
    for method, values in scores.items():
        whole_brain, default, backend_dice = np.transpose(values)
        change, true_count = default.mean() - whole_brain.mean(), sum(is_true for _, is_true in lost[method])
        lost_text = f"{true_count} true, {len(lost[method]) - true_count} false"
        rows.append([method, len(values), whole_brain.mean(), f"{change:+.4f}", lost_text, f"{backend_dice.min():.4f}"])
        is_met &= change >= -MAX_DICE_LOSS and not true_count and backend_dice.min() >= MIN_BACKEND_DICE
    header = [
        "Method",
        "Cases",
        "Mean Dice, whole brain",
        "Change by default",
        "Lesions lost",
        "Lowest Dice with torch",
    ]
    if case_count:
        print(format_table(header, rows))
    else:
        publish_tables("speed.md", agreement=format_table(header, rows))
    return 0 if is_met else 1


if __name__ == "__main__":
    tune_process()
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else None))
