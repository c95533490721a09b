"""A simulated reader, who knows the reference labels, and the segmented cases that it corrects."""

import os
from dataclasses import replace
from pathlib import Path

import cc3d
import numpy as np
from scipy import ndimage

from GliomaSegLib import open_result, segment
from GliomaSegLib.core.labels import LABEL_SCHEMA, Label
from GliomaSegLib.datasets.labelled_cases import find_labelled_cases
from GliomaSegLib.imaging.bounding_box import find_bounding_box
from GliomaSegLib.imaging.resampling import resample_volume
from Testing.benchmarks.common import DATA_DIRECTORY

REGION_MEMBERSHIP = LABEL_SCHEMA.compute_masks(np.arange(4)).astype(int)


def iterate_results(split, select_cases=list):
    """Yield the name, the result and the reference labels of each case of `split` that `select_cases` returns.

    Results are kept in the directory GLIOMASEG_RESULTS, if it is set. Empty it when the networks change.
    """
    cache_directory = os.environ.get("GLIOMASEG_RESULTS")
    for case in select_cases(find_labelled_cases(DATA_DIRECTORY / split)):
        directory = Path(cache_directory, split, case.name) if cache_directory else None
        if directory and directory.exists():
            result = open_result(directory)
        else:
            result = segment(DATA_DIRECTORY / split / case.name, directory, override_checks=True)
        box = find_bounding_box(resample_volume(result.layers["brain"], result.labels.grid, nearest=True), 4)
        result = replace(result, labels=result.labels.crop(box), automatic=result.automatic.crop(box))
        yield case.name, result, resample_volume(case.read_labels(), result.labels.grid, nearest=True)


def find_errors(labels, reference, count=1):
    """Return the box and the mask of the `count` largest connected sets of voxels with one wrong and one true label."""
    is_wrong = labels != reference
    if (outer_box := find_bounding_box(is_wrong)) is None:
        return []
    ids = cc3d.connected_components((4 * labels[outer_box] + reference[outer_box]) * is_wrong[outer_box])
    return [(outer_box, ids == index + 1) for index in np.argsort(-np.bincount(ids.ravel())[1:], kind="stable")[:count]]


def find_deepest_voxel(grid, error):
    """Return the depth in mm and the index of the deepest voxel of `error`, a box and a mask that is not empty."""
    outer_box, mask = error
    box = find_bounding_box(mask)
    depths = ndimage.distance_transform_edt(np.pad(mask[box], 1), grid.spacing)
    corner = [outer.start + inner.start - 1 for outer, inner in zip(outer_box, box, strict=True)]
    return depths.max(), np.add(np.unravel_index(depths.argmax(), depths.shape), corner)


def select_click(grid, reference, error):
    """Return the LPS position of the deepest voxel of `error`, and its true label."""
    _, index = find_deepest_voxel(grid, error)
    return grid.index_to_lps(index), Label(reference[tuple(index)])


def count_confusions(labels, reference):
    """Return the number of voxels with each label (row) and each reference label (column), but true background."""
    is_tumour = (labels | reference) != 0
    return np.bincount(4 * labels[is_tumour] + reference[is_tumour], minlength=16).reshape(4, 4)


def compute_dice_scores(confusions):
    """Return the Dice of WT, TC and ET, which is 1 for a region that is empty in both."""
    overlaps = np.einsum("ri,ij,rj->r", REGION_MEMBERSHIP, confusions, REGION_MEMBERSHIP)
    sizes = REGION_MEMBERSHIP @ (confusions.sum(axis=0) + confusions.sum(axis=1))
    return np.where(sizes, 2 * overlaps / np.maximum(sizes, 1), 1)


def compute_edited_dice(result, reference, edits):
    """Return the Dice of WT, TC and ET after each of the alternative `edits`."""
    confusions, scores = count_confusions(result.labels.array, reference), []
    for edit in edits:
        before, after, expected = (
            array[edit.mask] for array in (result.labels.array[edit.box], edit.labels, reference[edit.box])
        )
        change = count_confusions(after, expected) - count_confusions(before, expected)
        scores.append(compute_dice_scores(confusions + change))
    return np.array(scores)


def apply_best_edit(result, reference, edits):
    """Return `result` after the one of `edits` that gives the highest mean Dice, and its index."""
    index = int(compute_edited_dice(result, reference, edits).mean(axis=1).argmax())
    return edits[index].apply_to_result(result), index
