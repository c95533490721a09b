"""Findings: the notes that accompany a result."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from ..imaging.grid import Grid


class FindingKind(StrEnum):
    """The kinds of findings and of review regions. The values are stored."""

    AMBIGUOUS_CORE = "ambiguous_core"
    DEVICE = "device"
    DISAGREEMENT = "disagreement"
    DROPPED_ISLAND = "dropped_island"
    EDGE_OF_BRAIN = "edge_of_brain"
    END_OF_SCANS = "end_of_scans"
    END_OF_SEQUENCE = "end_of_sequence"
    MISSING_SEQUENCE = "missing_sequence"
    NO_TUMOUR = "no_tumour"
    REASSIGNED_SEQUENCE = "reassigned_sequence"
    RELABELLED_ENHANCING = "relabelled_enhancing"
    ROTATED_HEAD = "rotated_head"
    SEPARATE_LESION = "separate_lesion"
    SMALL_ENHANCING_FOCUS = "small_enhancing_focus"


_SUMMARY_TEMPLATES = {
    FindingKind.RELABELLED_ENHANCING: "{count} enhancing foci, {ml} in all, were relabelled as non-enhancing core.",
    FindingKind.DROPPED_ISLAND: "{count} doubtful islands, {ml} in all, were dropped.",
}


@dataclass(frozen=True)
class Finding:
    """A note about a result, such as a missing sequence or a component that post-processing removed.

    Attributes:
        kind: The category, which equals its string value, such as "separate_lesion".
        message: The text for the reader.
        volume_ml: The volume of the voxels concerned. None, like the next two, if the finding has no location.
        position_lps: The LPS coordinates in mm of the voxel nearest to their centroid.
        radius_mm: The radius of a sphere around `position_lps` that contains them all.
    """

    kind: FindingKind
    message: str
    volume_ml: float | None = None
    position_lps: list[float] | None = None
    radius_mm: float | None = None

    @classmethod
    def from_voxels(cls, kind: FindingKind, message: str, indices: np.ndarray, grid: Grid) -> "Finding":
        """Create a finding about a set of voxels.

        Args:
            kind: The category.
            message: A format string, in which `{ml}` is replaced with the voxels' volume.
            indices: The voxels' indices, of shape (N, 3).
            grid: The grid that `indices` refer to.

        Returns:
            The finding, with its volume, position and radius.
        """
        points = grid.index_to_lps(indices)
        centre = points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()]
        radius = float(np.linalg.norm(points - centre, axis=1).max()) + 1
        volume_ml = round(len(points) * grid.voxel_ml, 3)
        return cls(
            kind=kind,
            message=message.format(ml=_format_volume(volume_ml)),
            volume_ml=volume_ml,
            position_lps=centre.round(2).tolist(),
            radius_mm=round(radius, 1),
        )

    def remeasure(self, indices: np.ndarray, grid: Grid) -> "Finding":
        """Return this finding with the volume and position of the voxels at `indices`."""
        template = self.message.replace(_format_volume(self.volume_ml or 0), "{ml}")
        return Finding.from_voxels(self.kind, template, indices, grid)


def summarize_findings(findings: Sequence[Finding]) -> list[str]:
    """Return the messages of `findings`, with repeated post-processing changes merged into one for each kind."""
    messages = [finding.message for finding in findings if finding.kind not in _SUMMARY_TEMPLATES]
    for kind, template in _SUMMARY_TEMPLATES.items():
        group = [finding for finding in findings if finding.kind == kind]
        if len(group) > 1:
            total_ml = sum(finding.volume_ml or 0 for finding in group)
            messages.append(template.format(count=len(group), ml=_format_volume(total_ml)))
        else:
            messages += [finding.message for finding in group]
    return messages


def _format_volume(volume_ml: float) -> str:
    return f"{volume_ml:.{2 if volume_ml >= 0.01 else 3}f} mL"
