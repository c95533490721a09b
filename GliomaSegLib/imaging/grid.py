"""The geometry of an image: its shape and its affine to LPS."""

from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from .bounding_box import BoundingBox, expand_bounding_box

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""The affine from LPS (DICOM, ITK) to RAS (NIfTI, Slicer) coordinates. It is its own inverse."""
ANATOMICAL_AXES = (2, 1, 0)
"""The rows of an LPS affine along which a canonical array's axes run: superior, posterior and left."""


@dataclass(frozen=True, eq=False)
class NiftiForms:
    """The qform and sform of a NIfTI header. Each transform maps the grid's LPS coordinates to that form's."""

    qform_transform: np.ndarray
    qform_code: int
    sform_transform: np.ndarray
    sform_code: int


@dataclass(frozen=True, eq=False)
class Grid:
    """The positions of an image's voxel centres in patient space.

    Attributes:
        shape: The array's shape.
        affine: The 4x4 matrix from an array index, in numpy's axis order, to LPS coordinates in mm.
        nifti_forms: The source file's qform and sform, so that a mask overlays its scan whichever form a viewer
            uses. `apply_transform` discards them.
        spacing: The voxel size in mm along each array axis.
        voxel_ml: The volume of one voxel in mL.
        is_sheared: Whether the axes are not orthogonal.
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    nifti_forms: NiftiForms | None = None

    @classmethod
    def create_canonical(cls, shape: tuple[int, ...], spacing: tuple[float, ...] = (1.0, 1.0, 1.0)) -> "Grid":
        """Return a grid with axes along superior, posterior and left, and its first voxel at the origin."""
        affine = np.diag([0.0, 0.0, 0.0, 1.0])
        affine[ANATOMICAL_AXES, range(3)] = spacing
        return cls(shape, affine)

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    @property
    def is_sheared(self) -> bool:
        cosines = self.affine[:3, :3] / self.spacing
        return not np.allclose(cosines.T @ cosines, np.eye(3), rtol=0, atol=5e-5)

    def index_to_lps(self, index: np.ndarray) -> np.ndarray:
        """Convert array indices to patient coordinates.

        Args:
            index: Indices of shape (..., 3), which may be fractional.

        Returns:
            LPS coordinates in mm, of the same shape.
        """
        return index @ self.affine[:3, :3].T + self.affine[:3, 3]

    def lps_to_index(self, point: np.ndarray) -> np.ndarray:
        """Convert patient coordinates to array indices.

        Args:
            point: LPS coordinates in mm, of shape (..., 3).

        Returns:
            Fractional indices of the same shape, which may lie outside the grid.
        """
        return (point - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T

    def get_corners(self) -> np.ndarray:
        """Return the LPS coordinates of the eight outer corners of the outermost voxels."""
        return self.index_to_lps(np.array(list(product(*((-0.5, size - 0.5) for size in self.shape)))))

    def matches(self, other: "Grid") -> bool:
        """Return whether `other` is the same grid, to within the single precision of a file header."""
        return self.shape == other.shape and np.allclose(self.get_corners(), other.get_corners(), rtol=0, atol=0.01)

    def crop(self, box: BoundingBox) -> "Grid":
        """Return the grid of `box`, which may exceed this grid on either side."""
        affine = self.affine.copy()
        affine[:3, 3] = self.index_to_lps(np.array([side.start for side in box]))
        return Grid(tuple(int(side.stop - side.start) for side in box), affine, self.nifti_forms)

    def find_enclosing_box(self, points: np.ndarray) -> BoundingBox:
        """Return the smallest box of voxels whose outer faces enclose the LPS `points`."""
        index = self.lps_to_index(points) + 0.5
        starts, stops = np.floor(index.min(axis=0) + 0.01), np.ceil(index.max(axis=0) - 0.01)
        return tuple(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))

    def find_sphere_box(self, centre_lps: np.ndarray, radius_mm: float) -> BoundingBox:
        """Return a box that contains the sphere's voxels with a margin, clipped to this grid."""
        axes = zip(self.lps_to_index(centre_lps), radius_mm / self.spacing, strict=True)
        box = tuple(slice(int(centre - radius), int(centre + radius) + 1) for centre, radius in axes)
        return expand_bounding_box(box, 1, self.shape)

    def expand_to_contain(self, box: BoundingBox) -> "Grid":
        """Return this grid, extended where `box` exceeds it."""
        sides = zip(box, self.shape, strict=True)
        return self.crop(tuple(slice(min(0, side.start), max(size, side.stop)) for side, size in sides))

    def apply_transform(self, transform: np.ndarray) -> "Grid":
        """Return this grid moved by the 4x4 LPS matrix `transform`."""
        return Grid(self.shape, transform @ self.affine)

    def to_canonical_orientation(self) -> "Grid":
        """Return the same voxel centres, with the axes permuted and flipped closest to superior, posterior, left."""
        cosines = (self.affine[:3, :3] / self.spacing)[ANATOMICAL_AXES, :]
        order = max(permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
        new_to_old = np.diag([0.0, 0.0, 0.0, 1.0])
        for new_axis, old_axis in enumerate(order):
            is_flipped = cosines[new_axis, old_axis] < 0
            new_to_old[old_axis, new_axis] = -1 if is_flipped else 1
            new_to_old[old_axis, 3] = self.shape[old_axis] - 1 if is_flipped else 0
        return Grid(tuple(self.shape[old_axis] for old_axis in order), self.affine @ new_to_old, self.nifti_forms)

    def change_spacing(self, spacing_mm: float | np.ndarray) -> "Grid":
        """Return a grid with the same extent, axes and centre, and a voxel size of `spacing_mm`."""
        step = spacing_mm / self.spacing
        step[np.abs(step - 1) < 1e-3] = 1
        shape = np.maximum(1, np.ceil(np.array(self.shape) / step - 0.01))
        new_to_old = np.diag([*step, 1.0])
        new_to_old[:3, 3] = (np.array(self.shape) - 1 - (shape - 1) * step) / 2
        return Grid(tuple(int(size) for size in shape), self.affine @ new_to_old, self.nifti_forms)
