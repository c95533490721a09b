"""Writes the accuracy page's figures: python -m Testing.benchmarks.accuracy PEER_SCORES.csv"""

import sys
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from GliomaSegLib.core.labels import LABEL_SCHEMA, NESTED_REGIONS, Region
from GliomaSegLib.core.sequences import T1_CHANNEL, SequenceName
from GliomaSegLib.core.tissues import TISSUES
from GliomaSegLib.evaluation.lesionwise import compute_lesionwise_scores
from GliomaSegLib.evaluation.metrics import compute_scores
from GliomaSegLib.export.slice_renderer import SliceRenderer, compose_figure
from GliomaSegLib.imaging.morphology import find_lesions
from GliomaSegLib.imaging.overlap import compute_dice
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.inference.ensemble import append_parcellation, predict_ensemble
from GliomaSegLib.inference.fusion import assign_labels, compute_weighted_vote
from GliomaSegLib.inference.parcellation import parcellate_brain, select_t1
from GliomaSegLib.inference.tumour_core import blend_core_logits
from GliomaSegLib.models.activations import compute_sigmoid
from GliomaSegLib.models.config import ModelConfig
from GliomaSegLib.models.devices import get_backend
from GliomaSegLib.postprocessing.component_filters import postprocess_regions
from GliomaSegLib.preprocessing.preprocessor import preprocess_study
from GliomaSegLib.training.atlas import Atlas
from GliomaSegLib.utils.progress import ignore_progress
from GliomaSegLib.utils.tables import read_table
from Testing.benchmarks.common import (
    DATA_DIRECTORY,
    DOCS_DIRECTORY,
    format_dice_table,
    format_interval,
    format_table,
    iterate_cases,
    publish_tables,
    segment_volumes,
)
from Testing.support.studies import create_study, mirror_healthy_hemisphere, paste_lesion_copy

DEFAULT_ROW = "Tuned fusion and post-processing (the default)"
MEMBER_ROWS = ("3D UNet", "3D MI-UNet", "3D+2D MI-UNet")
LOW_GRADE_CASES = ("Brats18_TCIA10_628_1", "Brats18_TCIA10_637_1", "BraTS2021_01483")
MIN_LESION_VOXELS = 50
WORST_CASE_COUNT = 3


def predict_ablations(backend, preprocessed):
    """Return the labels of each row of the ablation table, and the parcellation."""
    model, images = backend.model, preprocessed.images
    prediction = predict_ensemble(backend, images, model.fusion["tuned"], ignore_progress)
    grid, crop = preprocessed.grid.crop(prediction.box), images[None][(..., *prediction.box)]
    logits = backend.compute_logits("miunet3d", append_parcellation(crop, np.zeros_like(crop[:, 0])))
    blanked = compute_sigmoid(blend_core_logits(logits, prediction.non_enhancing_weight)[0]) * crop[0].any(axis=0)
    paper = compute_weighted_vote(prediction.members, model.fusion["paper"])
    labels = {
        "3D UNet": assign_labels(prediction.members["unet3d"]),
        "3D MI-UNet": assign_labels(prediction.members["miunet3d"]),
        "3D MI-UNet, parcellation blanked": assign_labels(blanked),
        "3D+2D MI-UNet": assign_labels(prediction.members["miunet2d"]),
        "The paper's fusion": assign_labels(paper),
        "Tuned fusion": assign_labels(prediction.regions),
        "3D UNet and post-processing (`fast`)": postprocess_regions(
            prediction.members["unet3d"], grid, model.thresholds
        )[0],
        "The paper's fusion and 500 mm³ rule, islands dropped": postprocess_regions(
            paper, grid, model.thresholds, "paper"
        )[0],
        DEFAULT_ROW: postprocess_regions(prediction.regions, grid, model.thresholds)[0],
    }
    return {name: Volume(array, grid) for name, array in labels.items()}, parcellate_brain(backend, select_t1(images))


def match_lesions(mask, other_mask):
    """Return whether each lesion of `mask` overlaps `other_mask`."""
    lesions = [lesion for lesion in find_lesions(mask) if lesion.size >= MIN_LESION_VOXELS]
    return [bool(other_mask[lesion.box][lesion.mask].any()) for lesion in lesions]


def count_lesions(prediction, reference_masks):
    """Return the numbers of true positive, false negative and false positive lesions."""
    detected, matched = match_lesions(reference_masks, prediction), match_lesions(prediction, reference_masks)
    return sum(detected), detected.count(False), matched.count(False)


def get_case_groups(name, reference_masks):
    dataset = "BraTS 2021-2023" if "GLI" in name or "BraTS2021" in name else "BraTS 2018-2019"
    return (
        "BraTS-Africa" if "SSA" in name else dataset,
        "Low-grade" if name in LOW_GRADE_CASES else "High-grade",
        "Enhancing under 2% of the tumour"
        if reference_masks[2].sum() < 0.02 * reference_masks[0].sum()
        else "Enhancing 2% or more",
    )


def draw_worst_cases(dices):
    """Draw the cases with the lowest Dice among those whose licence allows publishing an image."""
    names = sorted((name for name in dices if "SSA" in name or "BraTS2021" in name), key=lambda n: np.mean(dices[n]))
    rows = dict.fromkeys(names[:WORST_CASE_COUNT])
    for name, volumes, reference in iterate_cases():
        if name in rows:
            result = segment_volumes(volumes)
            renderers = {
                "reference": SliceRenderer(replace(result, labels=reference)),
                "GliomaSeg": SliceRenderer(result),
            }
            errors = np.argwhere(result.labels.array != reference.array)
            point = reference.grid.index_to_lps(errors[errors[:, 0] == np.bincount(errors[:, 0]).argmax()].mean(axis=0))
            grid = renderers["reference"].create_head_grid(point, 0)
            rows[name] = [
                renderers[source].render_slice(sequence, grid, caption=f"{source}, {name}")
                for sequence, source in product((SequenceName.T1CE, SequenceName.FLAIR), renderers)
            ]
    figure = compose_figure([image for row in rows.values() for image in row], renderers["reference"].key_entries)
    figure.save(DOCS_DIRECTORY / "images/worst-cases.jpg", quality=85)


def create_ablation_row(name, scores, counts):
    dices = [[score.dice for score in case] for case in scores]
    distances = [
        [score.hd95_2018 for score in region_scores if score.hd95_2018 is not None]
        for region_scores in zip(*scores, strict=True)
    ]
    hd95 = " / ".join(f"{np.mean(values):.1f}" for values in distances)
    return [name, *np.mean(dices, axis=0), np.mean(dices), hd95, " / ".join(map(str, np.sum(counts, axis=0)))]


def format_interval_table(dices):
    """`dices` maps a row's name to an array of cases by regions. Differences are taken case by case."""
    default = dices[DEFAULT_ROW]
    rows = {"The default": default} | {f"The default minus the {row}": default - dices[row] for row in MEMBER_ROWS}
    cells = [
        [name, *map(format_interval, values.T), format_interval(values.mean(axis=1))] for name, values in rows.items()
    ]
    return format_table(["95% interval", "WT", "TC", "ET", "Mean"], cells)


def format_peer_table(dice_by_case, file):
    peer = {
        row["case"]: [float(row[region.lower()]) for region in NESTED_REGIONS] for row in read_table(file, ["case"])
    }
    return format_dice_table(
        f"{len(peer)} cases", {"Wang et al.": list(peer.values()), "GliomaSeg": [dice_by_case[name] for name in peer]}
    )


def main(peer_scores):
    backend, atlas = get_backend(ModelConfig.open()), Atlas(DATA_DIRECTORY / "atlas")
    scores, counts, groups = defaultdict(list), defaultdict(list), defaultdict(list)
    dice_by_case, tissue_dices, healthy_volumes_ml, pasted_detections, lesionwise_dices = {}, [], [], [], []
    for name, volumes, reference in iterate_cases():
        preprocessed = preprocess_study(create_study(volumes))
        reference_masks = LABEL_SCHEMA.compute_masks(resample_volume(reference, preprocessed.grid))
        rows, parcellation = predict_ablations(backend, preprocessed)
        for row, prediction in rows.items():
            masks = LABEL_SCHEMA.compute_masks(resample_volume(prediction, preprocessed.grid))
            scores[row].append(
                [compute_scores(*pair, reference.grid.spacing) for pair in zip(masks, reference_masks, strict=True)]
            )
            counts[row].append(count_lesions(masks[0], reference_masks[0]))
        masks = LABEL_SCHEMA.compute_masks(resample_volume(rows[DEFAULT_ROW], preprocessed.grid))
        pairs = zip(masks, reference_masks, strict=True)
        lesionwise_dices.append([compute_lesionwise_scores(*pair, np.ones(3)).lesionwise_dice for pair in pairs])
        dice_by_case[name] = [score.dice for score in scores[DEFAULT_ROW][-1]]
        for index, group in enumerate(get_case_groups(name, reference_masks)):
            groups[index, group].append(dice_by_case[name])
        target = atlas.parcellate_brain(preprocessed.images[T1_CHANNEL], reference_masks[0])
        tissue_dices.append(
            [
                compute_dice((parcellation == tissue) & (target > 0), target == tissue)
                for tissue in range(1, len(TISSUES))
            ]
        )
        pasted, mask = paste_lesion_copy(volumes, reference, 2)
        pasted_labels = segment_volumes(pasted, override_checks=True).labels.array
        pasted_detections.append(LABEL_SCHEMA.compute_mask(pasted_labels, Region.WT)[mask].mean() >= 0.7)
        if mirrored := mirror_healthy_hemisphere(volumes, reference):
            healthy_volumes_ml.append(segment_volumes(mirrored, override_checks=True).volumes_ml[Region.WT])
    others = {
        "Lesion-wise Dice of the default, WT / TC / ET": " / ".join(
            f"{dice:.3f}" for dice in np.mean(lesionwise_dices, axis=0)
        ),
        "Parcellation against its model-labelled targets: CSF, grey, white, ventricles": "Dice "
        + ", ".join(f"{dice:.2f}" for dice in np.mean(tissue_dices, axis=0)),
        "Finds 70% of a 2 mL ball of the case's tumour, pasted into the other hemisphere": (
            f"In {sum(pasted_detections)} cases"
        ),
        "Tumour in a mirrored healthy half, for each case that has one": ", ".join(
            f"{ml:.1f} mL" for ml in healthy_volumes_ml
        ),
    }
    columns = ["", "WT", "TC", "ET", "Mean", "HD95, mm", "Lesions found / missed / invented"]
    worst = sorted(dice_by_case, key=lambda name: np.mean(dice_by_case[name]))[:5]
    publish_tables(
        "accuracy.md",
        ablation=format_table(columns, [create_ablation_row(row, scores[row], counts[row]) for row in scores]),
        intervals=format_interval_table(
            {row: np.array([[score.dice for score in case] for case in values]) for row, values in scores.items()}
        ),
        groups=format_dice_table(
            "Cases", {f"{group} ({len(values)})": values for (_, group), values in sorted(groups.items())}
        ),
        peer=format_peer_table(dice_by_case, peer_scores),
        worst=format_dice_table("Case", {name: [dice_by_case[name]] for name in worst}),
        others=format_table(["Measure", "Result"], others.items()),
    )
    draw_worst_cases(dice_by_case)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
