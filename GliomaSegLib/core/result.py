"""The result of segmenting a study."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from ..imaging.bounding_box import find_bounding_box
from ..imaging.nifti_geometry import to_nibabel_image
from ..imaging.volume import Volume
from .current_findings import update_findings, update_lower_bounds
from .findings import Finding
from .labels import (
    CAVITY_SEGMENT,
    LABEL_SCHEMA,
    WHOLE_TUMOUR_SEGMENT,
    Label,
    Region,
    SegmentDefinition,
    get_segment_definitions,
)
from .record import RunRecord
from .volumes import RegionVolumes, compute_volumes_ml, format_volumes

if TYPE_CHECKING:
    import SimpleITK as sitk
    from nibabel import Nifti1Image


@dataclass(frozen=True)
class Result:
    """The segmentation of a study, as `segment` and `open_result` return it.

    Attributes:
        labels: The current mask, in native space: 1 necrotic or non-enhancing core, 2 edema, 3 enhancing tumour,
            5 a cavity that the user drew. Without a T1ce, all tumour is 2.
        automatic: The mask before any edit.
        record: The provenance, preprocessing steps, review regions and other metadata of the run.
        layers: Volumes for review, at 1 mm: the aligned sequences, `brain`, `parcellation`, `disagreement` and each
            ensemble member's labels.
        unused_inputs: The reason why each unused input file or series was skipped. It is never stored, since names
            can identify a patient.
        volumes_ml: The volumes of WT, TC, ET, ED and NCR in `labels`. Without a T1ce, all but WT are None.
        volume_texts: The same volumes, formatted for display.
        at_least: The regions whose volumes are lower bounds, since the scans or the brain mask cut them.
        automatic_volumes_ml: The volumes in `automatic`.
        findings: The findings that hold for `labels`.
        segments: The definitions of the tumour's segments, and of the cavity if `labels` has one.
        edited: Whether `labels` differs from `automatic`.
        reviewed: Whether `labels` is the mask that was marked as reviewed. Any later edit resets it.
    """

    labels: Volume
    automatic: Volume
    record: RunRecord
    layers: Mapping[str, Volume]
    unused_inputs: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.record.has_t1ce:
            object.__setattr__(self, "labels", _merge_tumour_labels(self.labels))
            object.__setattr__(self, "automatic", _merge_tumour_labels(self.automatic))

    @property
    def volumes_ml(self) -> RegionVolumes:
        return compute_volumes_ml(self.labels.array, self.labels.grid.voxel_ml, self.record.has_t1ce)

    @property
    def volume_texts(self) -> dict[str, str]:
        return format_volumes(self.volumes_ml, self.at_least)

    @property
    def at_least(self) -> list[Region]:
        """The regions whose current volumes are lower bounds. `record.at_least` are those of the automatic run."""
        return update_lower_bounds(self.record.at_least, self.record.findings, self.automatic, self.labels)

    @property
    def automatic_volumes_ml(self) -> RegionVolumes:
        return replace(self, labels=self.automatic).volumes_ml

    @property
    def findings(self) -> list[Finding]:
        """The findings that hold for the current mask. `record.findings` are those of the automatic run."""
        return update_findings(self.record.findings, self.automatic, self.labels)

    @property
    def segments(self) -> tuple[SegmentDefinition, ...]:
        cavity = (CAVITY_SEGMENT,) if self.labels.array.max() == Label.CAVITY.value else ()
        return get_segment_definitions(self.record.has_t1ce) + cavity

    @property
    def edited(self) -> bool:
        return not np.array_equal(self.labels.array, self.automatic.array)

    @property
    def reviewed(self) -> bool:
        return self.record.reviewed_mask == compute_mask_digest(self.labels.array)

    def mark_reviewed(self) -> "Result":
        """Mark the current mask as reviewed.

        Returns:
            A copy whose `reviewed` is true. This result is not modified, and nothing is saved.
        """
        return replace(self, record=replace(self.record, reviewed_mask=compute_mask_digest(self.labels.array)))

    def to_nibabel(self) -> "Nifti1Image":
        """Convert the current mask to a nibabel image.

        Returns:
            A copy with the values, axes, qform and sform of `segmentation.nii.gz`, so that it overlays the reference
            scan voxel for voxel. A drawn cavity is 0.
        """
        return to_nibabel_image(self._create_label_map())

    def to_sitk(self) -> "sitk.Image":
        """Convert the current mask to a SimpleITK image.

        Returns:
            A copy with the values of `segmentation.nii.gz`, on the reference scan's grid.
        """
        from ..imaging.resampling import to_sitk_image

        return to_sitk_image(self._create_label_map())

    def _create_label_map(self) -> Volume:
        values = np.arange(max(Label) + 1, dtype=np.uint8)
        values[Label.CAVITY.value], values[Label.ET.value] = 0, self.record.provenance.options.enhancing_label
        return replace(self.labels, array=values[self.labels.array])


def _merge_tumour_labels(labels: Volume) -> Volume:
    """Return `labels` with NCR and ET relabelled as WT, the only tumour segment of a study without a T1ce."""
    is_core = LABEL_SCHEMA.compute_mask(labels.array, Region.TC)
    if not is_core.any():
        return labels
    return replace(labels, array=np.where(is_core, WHOLE_TUMOUR_SEGMENT.label.value, labels.array))


def compute_mask_digest(labels: np.ndarray) -> str:
    """Return a hash of the shape and values of `labels`. It is stored, so its definition must not change."""
    box = find_bounding_box(labels) or (slice(0, 0),) * 3
    extents = [*labels.shape, *(bound for side in box for bound in (side.start, side.stop))]
    header = str([int(extent) for extent in extents]).encode()
    return hashlib.sha256(header + labels[box].astype(np.uint8).tobytes()).hexdigest()[:24]
