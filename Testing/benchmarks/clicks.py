"""Dice after simulated clicks, and the CPU time of a preview: python -m Testing.benchmarks.clicks"""

import time
from functools import partial

import numpy as np

from GliomaSegLib.analysis.candidate_proposals import create_spherical_mask
from GliomaSegLib.analysis.click_correction import preview_click
from GliomaSegLib.analysis.click_regions import EXTENTS
from GliomaSegLib.analysis.click_scores import compute_geodesic_scores
from GliomaSegLib.core.labels import Label
from GliomaSegLib.core.mask_edit import MaskEdit
from GliomaSegLib.imaging.bounding_box import find_bounding_box
from Testing.benchmarks.click_simulation import (
    apply_best_edit,
    compute_dice_scores,
    count_confusions,
    find_deepest_voxel,
    iterate_results,
)
from Testing.benchmarks.common import format_table, publish_tables

SPHERE_RADII_MM = (3, 5, 8, 12, 18, 26)
CLICK_COUNTS = (0, 1, 2, 3, 5, 10, 15, 20)
SUMMARY_CLICK_COUNT = 5


def create_sphere_edits(result, position, label):
    grid, source = result.labels.grid, result.labels.sample_nearest(position[None])[0]
    spheres = (create_spherical_mask(grid, position, radius) for radius in SPHERE_RADII_MM)
    return [MaskEdit.create(grid, box, mask & (result.labels.array[box] == source), label) for box, mask in spheres]


def create_click_edits(result, position, label, **options):
    preview = preview_click(result, position, label, **options)
    return [preview.get_edit(extent) for extent in EXTENTS]


METHODS = {
    "Click model": (create_click_edits, 0, 20),
    "Up to 3 mm off": (create_click_edits, 3, 20),
    "Geodesic": (partial(create_click_edits, compute_scores=compute_geodesic_scores), 0, 5),
    "Sphere": (create_sphere_edits, 0, 20),
}
"""Each method's edits, the largest offset of its clicks in mm, and its number of clicks."""


def find_deepest_error(result, reference, label):
    """Return the depth and the index of the deepest voxel that lacks its true `label`. The depth is 0 without one."""
    is_wrong = (reference == label.value) & (result.labels.array != label.value)
    box = find_bounding_box(is_wrong)
    return find_deepest_voxel(result.labels.grid, (box, is_wrong[box])) if box else (0, np.zeros(3, int))


def simulate_reader(result, reference, create_edits, max_offset_mm, click_count):
    """Return the Dice scores before the first click and after each, and the CPU time of each click's six edits."""
    rng, seconds, errors, stale_labels = np.random.default_rng(0), [], {}, list(map(Label, range(4)))
    scores = [compute_dice_scores(count_confusions(result.labels.array, reference))]
    for _ in range(click_count):
        errors |= {label: find_deepest_error(result, reference, label) for label in stale_labels}
        label = max(errors, key=lambda label: errors[label][0])
        direction = rng.normal(size=3)
        offset = direction / np.linalg.norm(direction) * max_offset_mm * rng.random() ** (1 / 3)
        position = result.labels.grid.index_to_lps(errors[label][1]) + offset
        stale_labels = {label, Label(result.labels.sample_nearest(position[None])[0])}
        start = time.process_time()
        edits = create_edits(result, position, label)
        seconds.append(time.process_time() - start)
        result, _ = apply_best_edit(result, reference, edits)
        scores.append(compute_dice_scores(count_confusions(result.labels.array, reference)))
    return scores, seconds


def format_scores(scores):
    return " / ".join(f"{score:.3f}" for score in scores)


def main():
    runs = {name: [] for name in METHODS}
    for _, result, reference in iterate_results("validation"):
        for name, method in METHODS.items():
            runs[name].append(simulate_reader(result, reference, *method))
    publish_runs(runs)


def publish_runs(runs):
    """`runs` holds, for each of `METHODS`, what `simulate_reader` returned for each case."""
    curves = {name: np.array([scores for scores, _ in cases]) for name, cases in runs.items()}
    curve_rows = [
        [
            count,
            *(
                format_scores(curve[:, count].mean(axis=0)) if count < curve.shape[1] else ""
                for curve in curves.values()
            ),
        ]
        for count in CLICK_COUNTS
    ]
    summary_rows = []
    for name, curve in curves.items():
        changes = curve[:, SUMMARY_CLICK_COUNT] - curve[:, 0]
        seconds = np.percentile(np.concatenate([seconds for _, seconds in runs[name]]), (50, 100))
        summary_rows.append(
            [
                name,
                np.count_nonzero(changes.mean(axis=1) < 0),
                round(changes.min(), 3) + 0.0,
                *(f"{value:.2f}" for value in seconds),
            ]
        )
    summary_header = ["", "Cases with a lower mean Dice", "Worst change in a region", "Median CPU-s a click", "Most"]
    publish_tables(
        "correction.md",
        clicks=format_table(["Clicks", *METHODS], curve_rows),
        click_summary=format_table(summary_header, summary_rows),
    )


if __name__ == "__main__":
    main()
