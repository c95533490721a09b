"""Resampling of labels from the working grid to native space, and detection of truncated tumour."""

from collections.abc import Mapping

import numpy as np

from ..core.findings import Finding, FindingKind
from ..core.labels import LABEL_SCHEMA, Region
from ..core.sequences import SEQUENCE_DISPLAY_NAMES, SequenceName
from ..imaging.bounding_box import expand_bounding_box, to_relative_box
from ..imaging.grid import Grid
from ..imaging.resampling import compensate_blur, is_same_lattice, resample_volume
from ..imaging.volume import Volume
from ..inference.fusion import assign_labels, match_probabilities_to_labels
from ..preprocessing.coverage import Coverage
from .small_components import remove_small_components

MIN_TRUNCATED_VOXELS = 20
"""The number of tumour voxels at the end of a scan from which the tumour counts as truncated."""


def resample_to_native_space(
    labels: Volume, regions: np.ndarray, reference: Grid, keep_all_foci: bool = False
) -> Volume:
    """Return `labels` on the grid `reference`, which is extended if they exceed it.

    If the lattices differ, the probabilities `regions` are interpolated, which keeps borders smooth and preserves
    volumes. With `keep_all_foci`, no enhancing focus is removed afterwards.
    """
    points = labels.grid.index_to_lps(np.argwhere(labels.array))
    if not len(points):
        return Volume(np.zeros(reference.shape, np.uint8), reference)
    tumour_box = reference.find_enclosing_box(points)
    padded_box = tuple(slice(side.start - 2, side.stop + 2) for side in tumour_box)
    grid = reference.crop(padded_box)
    if is_same_lattice(labels.grid, grid):
        array = resample_volume(labels, grid)
    else:
        regions = np.stack([compensate_blur(Volume(region, labels.grid), grid).array for region in regions])
        probabilities = match_probabilities_to_labels(labels.array, regions)
        resampled = np.stack([resample_volume(Volume(region, labels.grid), grid) for region in probabilities])
        array = assign_labels(resampled)
        # Resampling splits off small components. The enhancing foci are already filtered, so only size counts.
        remove_small_components(array, resampled[2], grid.voxel_ml, 0 if keep_all_foci else 0.5)
    box_in_reference = to_relative_box(expand_bounding_box(padded_box, 0, reference.shape), padded_box)
    if np.count_nonzero(array) > np.count_nonzero(array[box_in_reference]):
        reference = reference.expand_to_contain(tumour_box)
    return Volume(resample_volume(Volume(array, grid), reference), reference)


def check_coverage(labels: Volume, coverage: Mapping[SequenceName, Coverage]) -> tuple[list[Finding], list[Region]]:
    """Return the findings for tumour at the end of a scan, and the regions whose volumes are therefore lower bounds."""
    if not any(extent.truncated_faces for extent in coverage.values()):
        return [], []
    indices = np.argwhere(LABEL_SCHEMA.compute_mask(labels.array, Region.WT))
    points = labels.grid.index_to_lps(indices)
    truncation_masks = {sequence: extent.is_truncated_at(points) for sequence, extent in coverage.items()}
    is_truncated_in_all = np.logical_and.reduce(list(truncation_masks.values()))
    if is_truncated_in_all.sum() >= MIN_TRUNCATED_VOXELS:
        message = "The tumour reaches the end of every scan, so its volumes are lower bounds."
        finding = Finding.from_voxels(FindingKind.END_OF_SCANS, message, indices[is_truncated_in_all], labels.grid)
        return [finding], list(Region)
    findings, lower_bound_regions = [], []
    for sequence, is_truncated in truncation_masks.items():
        if is_truncated.sum() >= MIN_TRUNCATED_VOXELS:
            message = f"{{ml}} of tumour lies at or past the end of the {SEQUENCE_DISPLAY_NAMES[sequence]}."
            if sequence == SequenceName.T1CE:
                message += " Past it all tumour counts as edema, so the core's volumes are lower bounds."
                lower_bound_regions = [Region.TC, Region.ET, Region.NCR]
            findings.append(
                Finding.from_voxels(FindingKind.END_OF_SEQUENCE, message, indices[is_truncated], labels.grid)
            )
    return findings, lower_bound_regions
