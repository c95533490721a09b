"""RANO's bidimensional measurement: the two perpendicular chords with the largest product.

The product is maximized as a whole. Choosing the longest chord first is unstable: among chords of almost equal length,
the perpendicular ones can differ widely.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..core.diameters import Diameters, Plane
from ..imaging.grid import Grid
from .lesion_shape import BORDER_LEVEL, LesionShape

SEED_COUNT = 200
SEED_ANGLES = np.radians(np.arange(0, 90, 22.5))
COARSE_SURVIVOR_COUNTS = (48, 32)
"""The number of crossing points that each round of the search perturbs."""
FINE_STAGES = ((0.75, (24, 20, 16)), (0.88, (12, 8, 6)), (0.95, (4, 3, 2, 1)))
"""The fraction of the best plane's product that a plane needs to enter each stage, and the stage's survivor counts."""
PROPOSAL_COUNT = 260
"""In each round, for a lesion of at least `FULL_SEARCH_VOXELS`."""
FULL_SEARCH_VOXELS = 1500
MIN_ARM_FRACTION = 1 / 3
"""Of a chord, on each side of the crossing. Without it, the chords of a bent lesion would run along its two limbs."""
SPECK_RADIUS_MM = 2.5
"""A smaller lesion gets one round of each stage, since a mask can hold hundreds."""
PLANE_WEIGHTS = {Plane.AXIAL: 1.0, Plane.CORONAL: 0.99, Plane.SAGITTAL: 0.985}
"""These break near ties in favour of the plane that is usually read."""
DISPLAY_DIRECTIONS = {
    Plane.AXIAL: ((0, 1, 0), (1, 0, 0)),
    Plane.CORONAL: ((0, 0, -1), (1, 0, 0)),
    Plane.SAGITTAL: ((0, 0, -1), (0, 1, 0)),
}
"""The LPS directions in which an image's row and column indices increase, in radiological convention."""


@dataclass(frozen=True)
class ChordPair:
    plane: Plane
    ends: np.ndarray
    """The LPS end points, of shape (2, 2, 3), the longer chord first."""

    @property
    def product_mm2(self) -> float:
        chords = self.ends[:, 1] - self.ends[:, 0]
        return float(np.linalg.norm(chords, axis=1).prod())

    def scale_product(self, factor: float) -> "ChordPair":
        """Return the pair scaled about its crossing, so that its product is multiplied by `factor`."""
        (start, end), other = self.ends[0], self.ends[1, 0]
        crossing = start + (end - start) * ((other - start) @ (end - start)) / ((end - start) @ (end - start))
        return replace(self, ends=crossing + (self.ends - crossing) * np.sqrt(factor))


def find_chord_pair(shape: LesionShape, axes: np.ndarray, planes: Iterable[Plane] = Plane) -> ChordPair:
    """Return the crossing, perpendicular chords of `shape` with the largest product in any of `planes`.

    `axes` holds the normals of the axial, coronal and sagittal planes as columns. `shape` must not be empty.
    """
    searches = {plane: _ChordSearch(shape, np.roll(axes.T, -plane.axis, axis=0)) for plane in planes}
    for min_fraction, survivor_counts in FINE_STAGES:
        min_product = min_fraction * max(search.products.max() for search in searches.values())
        searches = {plane: search for plane, search in searches.items() if search.products.max() >= min_product}
        for search in searches.values():
            search.refine_crossings(survivor_counts)
    pairs = [ChordPair(plane, search.compute_chords()) for plane, search in searches.items()]
    return max(pairs, key=lambda pair: pair.product_mm2 * PLANE_WEIGHTS[pair.plane])


def create_plane_grid(diameters: Diameters, size_mm: float, spacing_mm: float = 0.5) -> Grid:
    """Return a square grid of one slice through `diameters`, centred on them, in radiological orientation."""
    return create_display_grid(diameters.centre_lps, diameters.normal_lps, size_mm, spacing_mm)


def create_display_grid(centre_lps: np.ndarray, normal: np.ndarray, size_mm: float, spacing_mm: float) -> Grid:
    """Return a square grid of one slice, oriented as the patient's plane that is nearest to it is displayed."""
    down, right = np.array(DISPLAY_DIRECTIONS[list(Plane)[int(np.abs(normal[::-1]).argmax())]], float)
    right = right - (right @ normal) * normal
    right /= np.linalg.norm(right)
    down = np.cross(normal, right) * np.sign(np.cross(normal, right) @ down)
    size = int(np.ceil(size_mm / spacing_mm))
    affine = np.eye(4)
    affine[:3, :3] = np.column_stack([np.cross(right, down), down, right]) * spacing_mm
    affine[:3, 3] = centre_lps - (down + right) * spacing_mm * (size - 1) / 2
    return Grid((1, size, size), affine)


class _ChordSearch:
    """A seeded multi-start random search over the chords' crossing point and their angle, from coarse to fine."""

    def __init__(self, shape: LesionShape, basis: np.ndarray) -> None:
        """Run the coarse rounds in the planes normal to `basis[0]`, which `basis[1:]` span."""
        self.shape, self.basis, self.rng, field = shape, basis, np.random.default_rng(0), shape.field
        self.to_index = np.linalg.inv(field.grid.affine[:3, :3]).T
        seed_voxels = shape.find_seed_voxels()
        self.radius_mm = (750 * len(seed_voxels) * field.grid.voxel_ml / np.pi) ** (1 / 3)
        self.effort = float(np.clip(np.count_nonzero(field.array > BORDER_LEVEL) / FULL_SEARCH_VOXELS, 0.1, 1))
        seed_indices = np.unravel_index(self.rng.choice(seed_voxels, int(SEED_COUNT * self.effort)), field.grid.shape)
        seeds = field.grid.index_to_lps(np.column_stack(seed_indices)).repeat(len(SEED_ANGLES), axis=0)
        angles = np.resize(SEED_ANGLES, len(seeds))
        self.crossings, self.scale = np.column_stack([seeds, angles]), 0.25
        step_mm = float(np.clip(self.radius_mm / 6, shape.MIN_STEPS_MM[0], 3))
        self.fine_step_mm = float(np.clip(self.radius_mm / 12, shape.MIN_STEPS_MM[1], 1.5))
        directions = self._compute_directions(self.crossings)
        arms = self._cast_rays(seeds, directions, step_mm)
        self.crossings[:, :3] += (arms[..., None] * directions).sum(axis=1) / 2  # to the middle of both chords
        self.products = self._compute_products(self.crossings, step_mm)
        self._run_rounds(COARSE_SURVIVOR_COUNTS, step_mm)

    def refine_crossings(self, survivor_counts: tuple[int, ...]) -> None:
        self._run_rounds(survivor_counts, self.fine_step_mm)

    def compute_chords(self) -> np.ndarray:
        """Return the end points of the best chords."""
        crossing = self.crossings[self.products.argmax(), None]
        directions = self._compute_directions(crossing)
        arms = self._cast_rays(crossing[:, :3], directions, self.fine_step_mm)[0]
        ends = crossing[0, :3] + (arms[:, None] * directions[0]).reshape(2, 2, 3)
        return ends[np.argsort(-arms.reshape(2, 2).sum(axis=1), kind="stable")]

    def _run_rounds(self, survivor_counts: tuple[int, ...], step_mm: float) -> None:
        for survivor_count in survivor_counts[:: 1 if self.radius_mm > SPECK_RADIUS_MM else 9]:
            survivors = self.crossings[np.argsort(-self.products, kind="stable")[:survivor_count], None]
            shape = (len(survivors), max(1, int(PROPOSAL_COUNT * self.effort) // len(survivors)), 4)
            noise = self.rng.standard_normal(shape) * self.scale
            noise[..., :3] = noise[..., :3] @ self.basis * self.radius_mm
            proposals = np.concatenate([survivors, survivors + noise], axis=1)
            products = self._compute_products(proposals.reshape(-1, 4), step_mm).reshape(len(survivors), -1)
            self.crossings = proposals[np.arange(len(survivors)), products.argmax(axis=1)]
            self.products, self.scale = products.max(axis=1), self.scale * 0.8

    def _compute_products(self, crossings: np.ndarray, step_mm: float) -> np.ndarray:
        """Return the product at each of `crossings`, with a penalty for a crossing near the end of a chord."""
        arms = self._cast_rays(crossings[:, :3], self._compute_directions(crossings), step_mm)
        arms = arms.reshape(-1, 2, 2)
        lengths = arms.sum(axis=2)
        centralities = np.minimum(1, arms.min(axis=2) / (MIN_ARM_FRACTION * lengths + 1e-9))
        return (lengths * centralities**2).prod(axis=1)

    def _compute_directions(self, crossings: np.ndarray) -> np.ndarray:
        """Return the four arms' unit vectors: those of the first chord, then those of the second."""
        angles = crossings[:, 3, None, None] + np.pi * np.array([1, 0, 1.5, 0.5])[:, None]
        return np.cos(angles) * self.basis[1] + np.sin(angles) * self.basis[2]

    def _cast_rays(self, origins: np.ndarray, directions: np.ndarray, step_mm: float) -> np.ndarray:
        """Return the length in mm of the ray from each of `origins` along each of its four `directions`."""
        starts = self.shape.field.grid.lps_to_index(origins).T.repeat(4, axis=1)
        steps = (directions.reshape(-1, 3) @ self.to_index).T * step_mm
        return self.shape.cast_rays(starts, steps, step_mm).reshape(-1, 4)
