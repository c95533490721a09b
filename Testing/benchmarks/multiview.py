"""The three-view paper's Table 3 on the validation cases: python -m Testing.benchmarks.multiview [MODEL_DIR ...]

With MODEL_DIR, only the axial network of each model is scored.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.inference.crf import apply_crf
from GliomaSegLib.inference.fusion import assign_labels
from GliomaSegLib.inference.multiview import classify_view, compute_view_inputs, fuse_views, predict_views
from GliomaSegLib.models.config import VIEW_NAMES, ModelConfig
from GliomaSegLib.models.onnx_backend import OnnxBackend
from GliomaSegLib.models.torch_backend import TorchBackend
from GliomaSegLib.postprocessing.component_filters import postprocess_regions
from GliomaSegLib.preprocessing.preprocessor import preprocess_study
from GliomaSegLib.utils.process import tune_process
from GliomaSegLib.utils.progress import ignore_progress
from Testing.benchmarks.agreement import find_lost_lesions
from Testing.benchmarks.common import format_dice_table, format_table, iterate_cases, publish_tables
from Testing.support.studies import compute_region_dice, create_study

SLICE_STEP = 4
FINAL_ROW = "Vote, CRF and post-processing"


def segment_with_views(backend, preprocessed, *, coarse_to_fine):
    """Return the labels after each stage of the method, by the title of its row."""
    model, images = backend.model, preprocessed.images
    vote = fuse_views(*predict_views(backend, images, ignore_progress, coarse_to_fine=coarse_to_fine))
    grid, refined = preprocessed.grid.crop(vote.box), apply_crf(vote, images, model.crf)
    rows = {view.capitalize(): assign_labels(vote.members[view]) for view in VIEW_NAMES}
    rows |= {"Vote": assign_labels(vote.regions), "Vote and CRF": assign_labels(refined.regions)}
    rows[FINAL_ROW] = postprocess_regions(refined.regions, grid, model.view_thresholds)[0]
    return {title: Volume(labels, grid) for title, labels in rows.items()}


def publish_table_3():
    model, scores, backend_dices, lost_lesions = ModelConfig.open(), defaultdict(list), [], []
    backends = OnnxBackend(model), TorchBackend(model, "cpu", mixed_precision=False)
    for name, volumes, reference in iterate_cases():
        preprocessed = preprocess_study(create_study(volumes))
        rows = segment_with_views(backends[0], preprocessed, coarse_to_fine=False)
        default, on_torch = (
            segment_with_views(backend, preprocessed, coarse_to_fine=True)[FINAL_ROW] for backend in backends
        )
        rows |= {"The same, skipping healthy brain and slices (`multiview`)": default, "The same in float32": on_torch}
        for title, labels in rows.items():
            scores[title].append(compute_region_dice(labels, reference))
        float32_labels = Volume(resample_volume(on_torch, reference.grid), reference.grid)
        backend_dices.append(compute_region_dice(default, float32_labels))
        lost_lesions += find_lost_lesions(default, rows[FINAL_ROW], reference)
        print(name, backend_dices[-1], lost_lesions)
    true_count = sum(is_true for _, is_true in lost_lesions)
    measures = {
        "Lesions lost by skipping": f"{true_count} true, {len(lost_lesions) - true_count} false",
        "Dice of 8 bits with float32, mean": " / ".join(f"{dice:.3f}" for dice in np.mean(backend_dices, axis=0)),
        "The same, lowest": " / ".join(f"{dice:.3f}" for dice in np.min(backend_dices, axis=0)),
    }
    publish_tables(
        "validation.md",
        views=format_dice_table("", scores),
        view_shortcuts=format_table(["Measure", "Result"], measures.items()),
    )


def score_axial_networks(model_directories):
    """Score the axial networks on every `SLICE_STEP`th slice, with the initial `view_offsets` of tuning."""
    scores = defaultdict(list)
    for _, volumes, reference in iterate_cases():
        preprocessed = preprocess_study(create_study(volumes))
        mask = preprocessed.brain & (np.arange(len(preprocessed.brain)) % SLICE_STEP == 0)[:, None, None]
        inputs = compute_view_inputs(preprocessed.images)
        reference_labels = resample_volume(reference, preprocessed.grid) * mask
        for directory in model_directories:
            model = ModelConfig.open(Path(directory))
            model.view_offsets = [1.0, 0, 0, 0]
            classes = classify_view(OnnxBackend(model), "axial", inputs, mask)
            prediction = Volume(classes.argmax(axis=0), preprocessed.grid)
            scores[directory].append(compute_region_dice(prediction, Volume(reference_labels, preprocessed.grid)))
    print(format_dice_table("Trial", scores))


if __name__ == "__main__":
    tune_process()
    if sys.argv[1:]:
        score_axial_networks(sys.argv[1:])
    else:
        publish_table_3()
