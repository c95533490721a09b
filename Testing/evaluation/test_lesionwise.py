"""Lesion-wise scores against known values, and against a direct implementation on sets of voxel coordinates."""

from dataclasses import astuple
from itertools import combinations, product
from math import dist, sqrt

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

from GliomaSegLib.evaluation.lesionwise import compute_lesionwise_scores
from GliomaSegLib.evaluation.surface import compute_surface_hd95

SHAPE = (26, 26, 26)
ISOTROPIC = np.ones(3)
NEIGHBOURS_26 = list(product((-1, 0, 1), repeat=3))
NEIGHBOURS_18 = [offset for offset in NEIGHBOURS_26 if 0 in offset]
CORNERS = list(product((0, 1), repeat=3))
# The marching-cubes area of a connected group of a unit cube's corners, by the sorted degrees of those corners.
GROUP_AREAS = {
    (0,): sqrt(3) / 8,
    (1, 1): sqrt(2) / 2,
    (1, 1, 2): 1 / 2 + 3 * sqrt(3) / 8,
    (2, 2, 2, 2): 1,
    (1, 1, 1, 3): 3 * sqrt(3) / 4,
    (1, 1, 2, 2): (sqrt(2) + sqrt(3)) / 2,
}


def dilate_voxels(voxels, offsets):
    return {(x + i, y + j, z + k) for x, y, z in voxels for i, j, k in offsets}


def split_components(voxels, offsets):
    remaining, components = set(voxels), []
    while remaining:
        component, frontier = set(), {remaining.pop()}
        while frontier:
            component |= frontier
            frontier = dilate_voxels(frontier, offsets) & remaining
            remaining -= frontier
        components.append(component)
    return components


def compute_cell_areas(voxels):
    areas = {}
    for cell in dilate_voxels(voxels, [(-i, -j, -k) for i, j, k in CORNERS]):
        corners = dilate_voxels([cell], CORNERS)
        minority = min(corners & voxels, corners - voxels, key=len)
        for group in split_components(minority, [offset for offset in NEIGHBOURS_26 if offset.count(0) == 2]):
            edges = [pair for pair in combinations(group, 2) if dist(*pair) == 1]
            degrees = tuple(sorted(sum(corner in edge for edge in edges) for corner in group))
            areas[cell] = areas.get(cell, 0) + GROUP_AREAS[degrees]
    return areas


def compute_directed_hd95(source, target):
    covered_area = 0
    for distance, area in sorted(zip(cdist(list(source), list(target)).min(axis=1), source.values(), strict=True)):
        covered_area += area
        if covered_area >= 0.95 * sum(source.values()):
            return distance
    raise AssertionError


def compute_expected_scores(prediction, reference):
    prediction, reference = (set(map(tuple, np.argwhere(mask).tolist())) for mask in (prediction, reference))
    dilation = dilate_voxels(dilate_voxels(dilate_voxels(reference, NEIGHBOURS_18), NEIGHBOURS_18), NEIGHBOURS_18)
    components = split_components(prediction, NEIGHBOURS_26)
    scores = [(0, 374) for component in components if not component & dilation]
    for region in split_components(dilation & set(np.ndindex(SHAPE)), NEIGHBOURS_26):
        lesion = region & reference
        matched = set().union(*(component for component in components if component & region))
        if len(lesion) > 50 and matched:
            first, second = compute_cell_areas(lesion), compute_cell_areas(matched)
            hd95 = max(compute_directed_hd95(first, second), compute_directed_hd95(second, first))
            scores.append((2 * len(lesion & matched) / (len(lesion) + len(matched)), hd95))
        elif len(lesion) > 50:
            scores.append((0, 374))
    return tuple(np.mean(scores, axis=0))


def create_boxes(*boxes):
    """Return a mask of (first voxel, size) boxes."""
    mask = np.zeros(SHAPE, bool)
    for start, size in boxes:
        mask[tuple(map(slice, start, np.add(start, size)))] = True
    return mask


@pytest.mark.parametrize("seed", range(8))
def test_matches_direct_implementation(seed):
    rng = np.random.default_rng(seed)
    boxes = [((0, 0, 0), 6), *((rng.integers(0, 23, 3), rng.integers(2, 7, 3)) for _ in range(4))]
    reference = create_boxes(*boxes) & (rng.random(SHAPE) > 0.15)
    prediction = ndimage.shift(create_boxes(*boxes[:-1]), rng.integers(-2, 4, 3), order=0) & (rng.random(SHAPE) > 0.3)
    prediction |= rng.random(SHAPE) < 0.0002 * (seed % 2)
    scores = compute_lesionwise_scores(prediction, reference, ISOTROPIC)
    assert astuple(scores) == pytest.approx(compute_expected_scores(prediction, reference))


LESION, FAR_LESION = ((0, 0, 0), 4), ((15, 15, 15), 4)
LESION_OF_50_MM3 = ((15, 15, 15), (5, 5, 2))


@pytest.mark.parametrize(
    ("prediction", "reference", "expected"),
    [
        ([], [], (1, 0)),
        ([LESION], [], (0, 374)),
        ([LESION], [LESION, FAR_LESION], (0.5, 187)),
        ([LESION, ((7, 0, 0), 1)], [LESION], (0.5, 187)),  # one voxel past the dilation: a false positive
        ([LESION, ((6, 0, 0), 1)], [LESION], (128 / 129, 0)),
        ([LESION], [LESION, LESION_OF_50_MM3], (1, 0)),
        ([((15, 15, 15), 1)], [LESION_OF_50_MM3], (1, 0)),
        ([LESION], [LESION, ((10, 0, 0), 4)], (2 / 3, 10)),  # the dilations touch: one lesion
        ([LESION], [LESION, ((11, 0, 0), 4)], (0.5, 187)),
    ],
)
def test_dilation_threshold_and_penalties(prediction, reference, expected):
    scores = compute_lesionwise_scores(create_boxes(*prediction), create_boxes(*reference), ISOTROPIC)
    assert astuple(scores) == pytest.approx(expected)


def test_anisotropic_spacing():
    spacing, lesion = np.array([3.0, 1, 1]), create_boxes(((2, 2, 2), 3))
    assert compute_lesionwise_scores(create_boxes(), lesion, spacing).lesionwise_dice == 0
    assert compute_surface_hd95(np.roll(lesion, 2, axis=0), lesion, spacing) == 6
