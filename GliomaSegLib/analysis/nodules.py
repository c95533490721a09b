"""The nodules of an enhancing mass around necrosis, a cyst or a cavity.

Thickness is measured in 3-D, because a slice that is tangent to a thin wall shows a solid disc. With a threshold on it,
0.1 mm of wall would decide whether a diameter stops at a nodule or runs on through the wall. Instead a ray is
attenuated by thin wall, and its length is the integral of its transmittance, which is continuous in the mask.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from ..core.labels import Label
from ..imaging.morphology import dilate_mask
from ..imaging.resampling import resample_volume
from ..imaging.volume import Volume
from .lesion_shape import BORDER_LEVEL, RAY_BLOCK_SIZE, LesionShape, compute_shape_field, interpolate_array

CAVITY_FRACTION_RANGE = (0.05, 0.15)
"""A mass is solid below this range and a ring above it."""
NODULE_SMOOTHING_MM = 1.0
THICKNESS_SMOOTHING_MM = 2.5
"""Thickness is read from the mask's density at this scale, which voxel noise and small holes hardly change."""
ATTENUATION_LENGTHS_MM = {6: 0.25, 8: 2.5, 10: 8, 12: 20, 14: np.inf}
"""By wall thickness in mm, the mean distance that a ray runs in such wall."""
OPTICAL_DEPTH_RANGE = (0.3, 1.7)
"""The transmittance falls from 1 to 0 over this range, so a ray passes the thin tip of a nodule in full."""
BORDER_RANGE = (0.13, 0.83)
"""The field values over which the border's transmittance rises from 0 to 1, so a ray that grazes it is shortened
gradually. The midpoint is below `BORDER_LEVEL` by what smoothing takes off a nodule."""
RADIUS_TAPER = 3
"""The mm that a sphere of the opening loses for each mm by which the wall's half thickness falls short of it."""
OPENING_EDGE_MM = 2
RADIUS_TOLERANCE_MM = 0.3
"""What smoothing takes off the radius of a nodule."""
DEPTH_OFFSET_MM = 1.25
"""What smoothing takes off the peak of the depth map."""
CONVEX_MARGIN_MM = 0.8
"""Density underestimates the thickness of a convex part, so its depth, less this margin, is a lower bound."""
MIN_SEED_DEPTH_FRACTION = 0.7
CANDIDATE_CENTRE_COUNT = 12
DIRECTION_COUNT = 120


@dataclass(frozen=True)
class NoduleShape(LesionShape):
    """A ring on a 1 mm grid, in which thin wall attenuates a ray.

    Attributes:
        depths: The smoothed distance in mm from the border. A ray is not attenuated within that of its start.
        attenuations: Per mm.
        sphere_diameter_mm: Of the largest sphere that the ring holds.
    """

    depths: np.ndarray
    attenuations: np.ndarray
    sphere_diameter_mm: float
    MIN_STEPS_MM = (2.0, 1.0)

    @classmethod
    def from_mask(cls, mask: Volume) -> "NoduleShape":
        field = compute_shape_field(mask, NODULE_SMOOTHING_MM)
        grid = field.grid.change_spacing(1.0)
        array = resample_volume(field, grid)
        if array.max() <= BORDER_LEVEL:  # a sheet that lies between the samples
            array = np.maximum(array, array >= array.max())
        depths = _compute_depths(array)
        smooth_depths = ndimage.gaussian_filter(depths, NODULE_SMOOTHING_MM, truncate=2.5) + DEPTH_OFFSET_MM
        return cls(
            field=Volume(array, grid),
            depths=smooth_depths,
            attenuations=_compute_attenuations(array, smooth_depths),
            sphere_diameter_mm=2 * _fit_sphere_radius(array, depths),
        )

    def find_seed_voxels(self) -> np.ndarray:
        inside = super().find_seed_voxels()
        depths = self.depths.flat[inside]
        return inside[depths >= MIN_SEED_DEPTH_FRACTION * depths.max()]

    def cast_rays(self, starts: np.ndarray, steps: np.ndarray, step_mm: float) -> np.ndarray:
        border_values = interpolate_array(self.field.array, starts)
        free_step_counts = interpolate_array(self.depths, starts) / step_mm
        lengths, active = np.zeros(len(border_values)), np.flatnonzero(border_values > BORDER_RANGE[0])
        border_values, optical_depths = border_values[active, None], np.zeros((len(active), 1))
        offsets = np.arange(RAY_BLOCK_SIZE) + 0.5
        while len(active):
            indices = starts[:, active, None] + steps[:, active, None] * offsets
            values = np.minimum(interpolate_array(self.field.array, indices), border_values)
            border_values = np.minimum.accumulate(values, axis=1)
            attenuated_mm = step_mm * np.clip(offsets + 0.5 - free_step_counts[active, None], 0, 1)
            increments = interpolate_array(self.attenuations, indices) * attenuated_mm
            optical_depths = optical_depths + increments.cumsum(axis=1)
            transmittances = np.minimum(
                _compute_ramp(border_values, BORDER_RANGE),
                1 - _compute_ramp(optical_depths - increments / 2, OPTICAL_DEPTH_RANGE),
            )
            lengths[active] += transmittances.sum(axis=1)
            is_active = transmittances[:, -1] > 0
            border_values, optical_depths = border_values[is_active, -1:], optical_depths[is_active, -1:]
            active, offsets = active[is_active], offsets + RAY_BLOCK_SIZE
        return lengths * step_mm


def compute_ring_weight(mask: Volume, labels: Volume) -> float:
    """Return 1 if the enhancing `mask`, a crop of `labels`, is a ring, 0 if it is solid, or a value in between.

    A ring borders necrosis or a cavity, or encloses anything.
    """
    grid = mask.grid.crop(tuple(slice(-1, size + 1) for size in mask.grid.shape))
    array = resample_volume(mask, grid)
    neighbours = resample_volume(labels, grid)[dilate_mask(array, 1) & ~array]
    border_fraction = np.isin(neighbours, (Label.NCR.value, Label.CAVITY.value)).mean()
    enclosed_fraction = np.count_nonzero(find_enclosed_voxels(array)) / np.count_nonzero(array)
    return float(_compute_ramp(np.maximum(border_fraction, enclosed_fraction), CAVITY_FRACTION_RANGE))


def find_enclosed_voxels(mask: np.ndarray) -> np.ndarray:
    """Return the voxels outside `mask` that have it on both sides along at least two axes."""
    axis_counts = np.zeros(mask.shape, np.uint8)
    for axis in range(3):
        is_after_first = np.logical_or.accumulate(mask, axis)
        axis_counts += is_after_first & np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis)
    return (axis_counts >= 2) & ~mask


def _compute_ramp(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    return np.clip((values - limits[0]) / (limits[1] - limits[0]), 0, 1)


def _compute_attenuations(field: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Return the attenuation per mm in the 1 mm `field`, from a soft opening at each of `ATTENUATION_LENGTHS_MM`."""
    sigma = np.sqrt(THICKNESS_SMOOTHING_MM**2 - NODULE_SMOOTHING_MM**2)
    densities = ndimage.gaussian_filter(field, sigma, mode="constant", truncate=3.5)
    # The half thickness of the slab that has this density in its middle.
    half_thicknesses = THICKNESS_SMOOTHING_MM * 2**0.5 * special.erfinv(np.minimum(densities, 0.9999))
    half_thicknesses = np.maximum(half_thicknesses, depths - CONVEX_MARGIN_MM)
    attenuations = np.zeros(field.shape, np.float32)
    decrements = -np.diff(1 / np.array(list(ATTENUATION_LENGTHS_MM.values())))
    for thickness, decrement in zip(list(ATTENUATION_LENGTHS_MM)[1:], decrements, strict=True):
        radius = thickness // 2
        radii = np.clip(radius - RADIUS_TAPER * (radius - half_thicknesses), 0, radius)
        edge_power = radius * OPENING_EDGE_MM
        attenuations += decrement * _compute_ramp(-_compute_sphere_powers(radii, radius), (-edge_power, edge_power))
    return attenuations


def _fit_sphere_radius(field: np.ndarray, depths: np.ndarray) -> float:
    """Return the sub-voxel radius of the largest sphere in `field`, refined from its `depths`."""
    inside = np.flatnonzero(depths)
    deepest = inside[np.argsort(-depths.flat[inside], kind="stable")[:CANDIDATE_CENTRE_COUNT]]
    offsets = np.reshape(np.mgrid[-1:2, -1:2, -1:2], (3, 1, -1)) * 0.45
    centres = (np.array(np.unravel_index(deepest, depths.shape))[..., None] + offsets).reshape(3, -1)
    heights, azimuths = np.linspace(-1, 1, DIRECTION_COUNT), np.arange(DIRECTION_COUNT) * np.pi * (3 - np.sqrt(5))
    directions = np.vstack([heights, np.sqrt(1 - heights**2) * [np.cos(azimuths), np.sin(azimuths)]])
    guess = float(depths.max())
    values = interpolate_array(field, centres[..., None] + guess * directions[:, None]).min(axis=1)
    return guess - float(_compute_outer_distances(values.max())) + RADIUS_TOLERANCE_MM


def _compute_outer_distances(values: np.ndarray) -> np.ndarray:
    """Return the signed distance in mm from the border at which a blurred edge has `values`."""
    return np.log(1 / np.clip(values, 0.1, 0.9) - 1) * NODULE_SMOOTHING_MM / 1.6


def _compute_depths(field: np.ndarray) -> np.ndarray:
    """Return the sub-voxel distance of each inside voxel of the 1 mm `field` from its border."""
    inside = field > BORDER_LEVEL
    indices = np.nonzero(inside)
    nearest = ndimage.distance_transform_edt(inside, return_distances=False, return_indices=True)[:, *indices]
    outer_distances = _compute_outer_distances(field[tuple(nearest)])
    depths = np.zeros(field.shape, np.float32)
    depths[indices] = own_depths = np.maximum(np.linalg.norm(nearest - indices, axis=0) - outer_distances, 0.5)
    # The peak of a V-shaped profile lies between voxels, higher than the nearest by half its neighbours' difference.
    gains = np.zeros(len(own_depths))
    for step in np.eye(3, dtype=int)[..., None]:
        before, after = (depths.take(np.ravel_multi_index(indices + k * step, field.shape, "clip")) for k in (-1, 1))
        gains = np.maximum(gains, (own_depths >= np.maximum(before, after)) * np.abs(after - before) / 2)
    depths[indices] += gains
    return depths


def _compute_sphere_powers(radii: np.ndarray, max_radius: int) -> np.ndarray:
    """Return the maximum, over the spheres of `radii`, of the squared radius less the squared distance."""
    powers = np.where(radii > 0, radii**2, np.float32(-4 * max_radius))
    for axis in range(3):
        source = powers.swapaxes(0, axis).copy()
        target = source.copy()
        for shift in range(1, max_radius + 2):
            lowered = source - shift**2
            np.maximum(target[shift:], lowered[:-shift], out=target[shift:])
            np.maximum(target[:-shift], lowered[shift:], out=target[:-shift])
        powers = target.swapaxes(0, axis)
    return powers
