"""What a result stores of each input scan, so that the mask can be mapped back to it."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..imaging.grid import Grid, NiftiForms
from ..imaging.volume import Volume
from .provenance import PreprocessingStep, StepKind
from .sequences import SequenceName
from .study import Study

DIGEST_SAMPLES_PER_AXIS = 16


@dataclass(frozen=True)
class ScanGeometry:
    """An input scan as it was read, before any registration."""

    grid: Grid = field(compare=False)
    voxel_digest: str
    series_digest: str | None = None

    def to_json(self) -> dict[str, Any]:
        forms = self.grid.nifti_forms
        return {
            "shape": [int(size) for size in self.grid.shape],
            "affine_lps": self.grid.affine.tolist(),
            "form_codes": forms and [int(forms.qform_code), int(forms.sform_code)],
            "form_transforms": forms and [forms.qform_transform.tolist(), forms.sform_transform.tolist()],
            "voxels": self.voxel_digest,
            "series": self.series_digest,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "ScanGeometry":
        forms = None
        if codes := data["form_codes"]:
            qform_transform, sform_transform = np.array(data["form_transforms"])
            forms = NiftiForms(qform_transform, codes[0], sform_transform, codes[1])
        return cls(Grid(tuple(data["shape"]), np.array(data["affine_lps"]), forms), data["voxels"], data["series"])


def create_scan_geometries(study: Study) -> dict[SequenceName, ScanGeometry]:
    return {
        SequenceName(sequence): ScanGeometry(scan.volume.grid, compute_voxel_digest(scan.volume), scan.series_digest)
        for sequence, scan in study.scans.items()
    }


def compute_voxel_digest(volume: Volume) -> str:
    """Return a hash of a regular sample of `volume`, independent of its file format, axis order and dtype.

    It is stored, so its definition must not change.
    """
    grid = volume.grid.to_canonical_orientation()
    axes = [np.linspace(0, size - 1, DIGEST_SAMPLES_PER_AXIS).round() for size in grid.shape]
    indices = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3)
    return hashlib.sha256(volume.sample_nearest(grid.index_to_lps(indices)).astype("<f4").tobytes()).hexdigest()[:16]


def compute_scan_transform(steps: Iterable[PreprocessingStep], sequence: SequenceName) -> np.ndarray:
    """Return the rigid 4x4 transform from the LPS coordinates of the scan `sequence` to those of the mask."""
    transform = np.eye(4)
    for step in steps:
        if step.kind == StepKind.REGISTRATION and sequence in step.sequences:
            transform = np.array(step.transform_lps) @ transform
    return transform
