"""The clicks that correct the two hardest validation cases: python -m Testing.benchmarks.hard_cases"""

import numpy as np
from scipy import ndimage

from GliomaSegLib.core.labels import Label
from GliomaSegLib.imaging.bounding_box import find_bounding_box
from Testing.benchmarks.click_simulation import (
    compute_dice_scores,
    compute_edited_dice,
    count_confusions,
    iterate_results,
)
from Testing.benchmarks.clicks import create_click_edits, format_scores
from Testing.benchmarks.common import format_table, publish_tables

TARGET_DICE = {"BraTS2021_01483": (0.9, 0.9, 0), "BraTS-GLI-01245-000": (0.88, 0, 0)}
MAX_CLICK_COUNT = 20
POSITION_COUNT = 8
MIN_POSITION_DISTANCE_MM = 12


def find_error_peaks(result, reference):
    """Yield the LPS position and the true label of the deepest wrong voxels that lie apart from each other."""
    labels, grid = result.labels.array, result.labels.grid
    box = find_bounding_box(labels != reference, 1)
    depths = sum(
        ndimage.distance_transform_edt((reference[box] == value) & (labels[box] != value)) for value in range(4)
    )
    indices = np.argwhere(depths > 1) + [side.start for side in box]
    indices = indices[np.argsort(-depths[depths > 1], kind="stable")]
    for _ in range(POSITION_COUNT):
        if len(indices):
            yield grid.index_to_lps(indices[0]), Label(reference[tuple(indices[0])])
            indices = indices[np.linalg.norm((indices - indices[0]) * grid.spacing, axis=1) > MIN_POSITION_DISTANCE_MM]


def correct_case(result, reference, target_dice):
    """Print each click, the one that brings the Dice nearest to `target_dice`. Return the Dice after each."""
    scores = [compute_dice_scores(count_confusions(result.labels.array, reference))]
    while len(scores) <= MAX_CLICK_COUNT and np.any(scores[-1] < target_dice):
        clicks, edits = [], []
        for position, label in find_error_peaks(result, reference):
            for extent, edit in enumerate(create_click_edits(result, position, label), 1):
                clicks.append((position.tolist(), label.name, extent))
                edits.append(edit)
        dice = compute_edited_dice(result, reference, edits)
        best = np.minimum(dice, target_dice).sum(axis=1).argmax()
        result = edits[best].apply_to_result(result)
        scores.append(dice[best])
        print(*clicks[best], format_scores(dice[best]), sep="; ")
    return scores


def main():
    rows = []
    for name, result, reference in iterate_results(
        "validation", lambda cases: [case for case in cases if case.name in TARGET_DICE]
    ):
        print(name)
        scores = correct_case(result, reference, TARGET_DICE[name])
        rows.append([name, format_scores(scores[0]), len(scores) - 1, format_scores(scores[-1])])
    publish_tables("correction.md", hard_cases=format_table(["Case", "Automatic", "Clicks", "Corrected"], rows))


if __name__ == "__main__":
    main()
