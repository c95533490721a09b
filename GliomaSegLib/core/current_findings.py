"""The findings of the automatic run, re-evaluated on an edited mask."""

from collections.abc import Sequence

import numpy as np

from ..imaging.grid import Grid
from ..imaging.morphology import ConnectedComponent, find_connected_components, find_lesions
from ..imaging.volume import Volume
from .ambiguous_core import is_core_ambiguous
from .findings import Finding, FindingKind
from .labels import LABEL_SCHEMA, Label, Region
from .lesion_sizes import SMALL_ENHANCING_ML


def update_findings(findings: Sequence[Finding], automatic: Volume, labels: Volume) -> list[Finding]:
    """Return the `findings` about `automatic` that hold for `labels`. One whose lesion changed is remeasured."""
    if np.array_equal(labels.array, automatic.array):
        return list(findings)
    kinds = {finding.kind for finding in findings}
    tumour = _compute_tumour_mask(labels.array)
    components = {
        FindingKind.SEPARATE_LESION: find_lesions(tumour, labels.grid.spacing)[1:]
        if FindingKind.SEPARATE_LESION in kinds
        else [],
        FindingKind.SMALL_ENHANCING_FOCUS: _find_small_foci(labels)
        if FindingKind.SMALL_ENHANCING_FOCUS in kinds
        else [],
    }
    current_findings: list[Finding] = []
    for finding in findings:
        if finding.position_lps is None:
            if _holds_for_whole_mask(finding.kind, labels, tumour):
                current_findings.append(finding)
            continue
        indices = _find_voxels(finding, labels.grid)
        before, after = automatic.array[tuple(indices.T)], labels.array[tuple(indices.T)]
        if finding.kind not in components:
            if _is_still_valid(finding.kind, before, after):
                current_findings.append(finding)
            continue
        was_member = (
            before == Label.ET.value
            if finding.kind == FindingKind.SMALL_ENHANCING_FOCUS
            else _compute_tumour_mask(before)
        )
        component = _find_component(components[finding.kind], indices[was_member])
        if component is not None:
            components[finding.kind] = [other for other in components[finding.kind] if other is not component]
            is_unchanged = np.array_equal(automatic.array[component.box], labels.array[component.box])
            is_unchanged = is_unchanged and np.array_equal(before, after)
            current_findings.append(
                finding if is_unchanged else finding.remeasure(component.get_indices(), labels.grid)
            )
    return current_findings


def update_lower_bounds(
    regions: Sequence[Region], findings: Sequence[Finding], automatic: Volume, labels: Volume
) -> list[Region]:
    """Return the `regions` whose volumes are lower bounds in `automatic`, or none if `labels` is not truncated."""
    causes = [
        finding for finding in findings if finding.kind in (FindingKind.END_OF_SCANS, FindingKind.END_OF_SEQUENCE)
    ]
    return [] if causes and not update_findings(causes, automatic, labels) else list(regions)


def _holds_for_whole_mask(kind: FindingKind, labels: Volume, tumour: np.ndarray) -> bool:
    """Return whether a finding without a position holds for `labels`, whose whole tumour is `tumour`."""
    if kind == FindingKind.AMBIGUOUS_CORE:
        return is_core_ambiguous(labels.array[tumour], labels.grid.voxel_ml)
    return kind != FindingKind.NO_TUMOUR or not tumour.any()


def _compute_tumour_mask(labels: np.ndarray) -> np.ndarray:
    return LABEL_SCHEMA.compute_mask(labels, Region.WT)


def _find_small_foci(labels: Volume) -> list[ConnectedComponent]:
    foci = find_connected_components(labels.array == Label.ET.value, dilation_radius=1)
    return [focus for focus in foci if focus.size * labels.grid.voxel_ml < SMALL_ENHANCING_ML]


def _find_voxels(finding: Finding, grid: Grid) -> np.ndarray:
    """Return the indices of the voxels within the radius of `finding`, nearest to its position first."""
    position = np.array(finding.position_lps)
    radius = max(finding.radius_mm or 0, float(np.linalg.norm(grid.spacing)) / 2)
    indices = np.mgrid[grid.find_sphere_box(position, radius)].reshape(3, -1).T
    distances = np.linalg.norm(grid.index_to_lps(indices) - position, axis=1)
    order = distances.argsort(kind="stable")
    return indices[order[distances[order] <= radius]]


def _is_still_valid(kind: FindingKind, before: np.ndarray, after: np.ndarray) -> bool:
    """Return whether a finding holds, given the automatic (`before`) and current labels at `_find_voxels`."""
    if np.array_equal(before, after):
        return True
    if kind == FindingKind.DROPPED_ISLAND:
        return not (_compute_tumour_mask(after) & ~_compute_tumour_mask(before)).any()
    if kind == FindingKind.RELABELLED_ENHANCING:
        was_restored = ((after == Label.ET.value) & (before != Label.ET.value)).any()
        return not was_restored and bool((after[before == Label.NCR.value][:1] == Label.NCR.value).all())
    return bool(_compute_tumour_mask(after).any())


def _find_component(components: Sequence[ConnectedComponent], indices: np.ndarray) -> ConnectedComponent | None:
    """Return the component that contains the first of `indices` that any contains."""
    components_by_row = {}
    for component in components:
        local_indices = indices - [side.start for side in component.box]
        rows = np.flatnonzero(((local_indices >= 0) & (local_indices < component.mask.shape)).all(axis=1))
        if (matching_rows := rows[component.mask[tuple(local_indices[rows].T)]]).size:
            components_by_row[int(matching_rows[0])] = component
    return components_by_row[min(components_by_row)] if components_by_row else None
