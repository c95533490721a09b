"""Conversion between a `Grid` and the qform and sform of a NIfTI header."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..utils.errors import InputError
from .grid import LPS_TO_RAS, Grid, NiftiForms
from .volume import Volume

if TYPE_CHECKING:
    from nibabel import Nifti1Image

SCANNER_CODE = 1
DEFAULT_FORMS = NiftiForms(np.eye(4), SCANNER_CODE, np.eye(4), SCANNER_CODE)
MILLIMETRES_PER_UNIT = {1: 1000.0, 3: 0.001}
"""By the spatial bits of `xyzt_units`: metres and micrometres. Any other code means millimetres."""
UNIT_MILLIMETRE = 2
QUATERNION_TOLERANCE = 2e-3
"""The error of a direction cosine that a float32 quaternion can cause near a rotation of 180 degrees."""
_REVERSE_AXES = np.eye(4)[[2, 1, 0, 3]]
_GEOMETRY_FIELDS = np.dtype(
    [(name, "i2") for name in ("xyzt_units", "qform_code", "sform_code")]
    + [("pixdim", "8f4"), ("quatern", "3f4"), ("qoffset", "3f4"), ("srow", "(3,4)f4")]
)


def decode_grid(header: np.ndarray, shape: tuple[int, ...], name: Path | str) -> Grid:
    """Return the grid that ITK, and so Slicer, assigns to `header`, but with any shear of the sform retained.

    `nifti_forms` of the grid is None if the header states no orientation.
    """
    spacing = np.abs(header["pixdim"][1:4].astype(float))
    spacing[~(np.isfinite(spacing) & (spacing > 0))] = 1
    unit = np.diag([MILLIMETRES_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)] * 3 + [1.0])
    with np.errstate(invalid="ignore"):  # an unset form can hold any bytes
        qform, sform = (  # LPS_TO_RAS is its own inverse
            LPS_TO_RAS @ unit @ form @ _REVERSE_AXES
            for form in (_decode_qform(header, spacing), np.vstack([header["srow"], (0, 0, 0, 1)]))
        )
    qform_code = max(int(header["qform_code"]), 0) if _is_invertible(qform) else 0
    sform_code = max(int(header["sform_code"]), 0) if _is_invertible(sform) else 0
    if not qform_code and not sform_code:
        return Grid(shape, unit @ np.diag([*spacing, 1]) @ _REVERSE_AXES)
    if not sform_code:
        sform = qform
    if not qform_code:  # retains pixdim, from which ITK takes the spacing
        qform = sform @ np.diag([*(unit[0, 0] * spacing[::-1] / Grid(shape, sform).spacing), 1])
    if np.linalg.det(qform) * np.linalg.det(sform) < 0:
        raise InputError(
            f"{name} has a qform and an sform of opposite handedness, so left and right are ambiguous. "
            "Copy the correct one over the other (fslorient -copysform2qform or -copyqform2sform), or convert it again."
        )
    use_sform = not qform_code or sform_code == SCANNER_CODE or _is_approximation(qform, Grid(shape, sform))
    affine = sform if use_sform else qform
    inverse = np.linalg.inv(affine)
    return Grid(shape, affine, NiftiForms(qform @ inverse, qform_code, sform @ inverse, sform_code))


def encode_grid(grid: Grid, header: np.ndarray) -> None:
    """Set the geometry fields of `header`. A sheared grid always gets a qform, without which ITK refuses the file."""
    forms = grid.nifti_forms or DEFAULT_FORMS
    qform, sform = (LPS_TO_RAS @ form.affine @ _REVERSE_AXES for form in compute_form_grids(grid))
    spacing = np.linalg.norm(qform[:3, :3], axis=0)
    handedness = np.sign(np.linalg.det(qform))
    header["pixdim"] = [handedness, *spacing, 1, 1, 1, 1]
    header["xyzt_units"] = UNIT_MILLIMETRE
    header["qform_code"] = forms.qform_code or SCANNER_CODE * grid.is_sheared
    header["quatern"] = _compute_quaternion(qform[:3, :3] / spacing * [1, 1, handedness])[1:]
    header["qoffset"] = qform[:3, 3]
    header["sform_code"] = forms.sform_code
    header["srow"] = sform[:3]


def to_nibabel_image(volume: Volume) -> "Nifti1Image":
    """Return a copy of `volume` with the axes and the header's geometry that its NIfTI file would have."""
    import nibabel

    header, fields = nibabel.Nifti1Header(), np.zeros((), _GEOMETRY_FIELDS)
    encode_grid(volume.grid, fields)
    header.set_data_dtype(volume.array.dtype)
    header.set_data_shape(volume.array.shape[::-1])
    for name in ("pixdim", "xyzt_units", "qform_code", "sform_code"):
        header[name] = fields[name]
    for name, suffixes in (("quatern", "bcd"), ("qoffset", "xyz"), ("srow", "xyz")):
        for suffix, value in zip(suffixes, fields[name], strict=True):
            header[f"{name}_{suffix}"] = value
    return nibabel.Nifti1Image(volume.array.copy().T, header.get_best_affine(), header)


def compute_form_grids(grid: Grid) -> tuple[Grid, Grid]:
    """Return `grid` as the qform and as the sform of a written file state it. A qform cannot hold shear."""
    forms = grid.nifti_forms or DEFAULT_FORMS
    qform_grid = grid.apply_transform(forms.qform_transform)
    left, _, right = np.linalg.svd(qform_grid.affine[:3, :3] / qform_grid.spacing)
    qform = qform_grid.affine.copy()
    qform[:3, :3] = left @ right * qform_grid.spacing
    return Grid(grid.shape, qform), grid.apply_transform(forms.sform_transform)


def _is_invertible(affine: np.ndarray) -> bool:
    return bool(np.isfinite(affine).all() and np.linalg.det(affine) != 0)


def _is_approximation(qform: np.ndarray, sform_grid: Grid) -> bool:
    """Return whether `qform` differs from the sform only by the shear and the precision that it cannot hold."""
    expected = compute_form_grids(sform_grid)[0].affine
    cosine_error = np.abs(qform - expected)[:3, :3] / sform_grid.spacing
    return cosine_error.max() < QUATERNION_TOLERANCE and np.allclose(qform[:3, 3], expected[:3, 3], rtol=0, atol=0.01)


def _decode_qform(header: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Return the qform's affine to RAS: "method 2" of nifti1.h."""
    vector = header["quatern"].astype(float)
    remainder = 1 - vector @ vector
    # The threshold of the reference implementation: below it, the rotation is 180 degrees.
    scalar, vector = (0.0, vector / np.linalg.norm(vector)) if remainder < 1e-7 else (np.sqrt(remainder), vector)
    cross = np.cross(np.eye(3), vector)
    rotation = np.eye(3) + 2 * scalar * cross + 2 * cross @ cross
    qform = np.eye(4)
    qform[:3, :3] = rotation * spacing * [1, 1, -1 if header["pixdim"][0] < 0 else 1]
    qform[:3, 3] = header["qoffset"]
    return qform


def _compute_quaternion(rotation: np.ndarray) -> np.ndarray:
    """Return the unit quaternion of `rotation`, with its non-negative scalar part first (Shepperd's method)."""
    products = np.empty((4, 4))  # four times the quaternion's outer product with itself
    products[0, 0] = 1 + np.trace(rotation)
    products[0, 1:] = products[1:, 0] = (rotation - rotation.T)[(2, 0, 1), (1, 2, 0)]
    products[1:, 1:] = rotation + rotation.T + (1 - np.trace(rotation)) * np.eye(3)
    row = products[products.diagonal().argmax()]
    return row / np.linalg.norm(row) * (-1 if row[0] < 0 else 1)
