"""The model-labelled anatomy of a result: brain regions and the midline, from the location network."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.brain_regions import BrainRegion
from ..core.sequences import SEQUENCES
from ..imaging.bounding_box import find_bounding_box
from ..imaging.grid import Grid
from ..imaging.head_frame import find_midsagittal_plane
from ..imaging.resampling import resample_volume
from ..imaging.volume import Volume
from ..io.review_layers import dequantize_image
from ..models.backend import Backend
from .location_frame import (
    COORDINATE_UNIT_MM,
    FRAME_SPACING_MM,
    INTENSITY_RANGE,
    OFFSET_UNIT_MM,
    create_location_grid,
    get_frame_coordinates,
    pool_volume,
)

MIN_BRAIN_ML = 750
MIN_BRAIN_EXTENT_MM = 100
"""The network's input is centred on the brain, so it needs nearly all of it."""
MIN_SEPTUM_AREA_MM2 = 400
FALX_ATTACHMENT_MM = 16
"""The ideal midline is fitted to this much of the anterior and of the posterior end of the midline."""
FALX_SLICE_RANGE_MM = 20
"""It is fitted in the axial slices within this distance of the septum's centre."""


@dataclass(frozen=True)
class MidlineShift:
    """The largest displacement of the septum pellucidum or the third ventricle from the plane of the falx's ends."""

    leftward_mm: float
    position_lps: np.ndarray
    falx_lps: np.ndarray
    """The anterior and the posterior end of the ideal midline, in the axial plane of `position_lps`."""


@dataclass(frozen=True)
class Anatomy:
    grid: Grid
    region_logits: np.ndarray
    """One channel on `grid` for each `BrainRegion`."""
    midline_index: np.ndarray
    """The fractional index of the midline along the last axis of `grid`, for each index of the other two."""
    midline_shift: MidlineShift | None

    def find_regions(self, points_lps: np.ndarray) -> np.ndarray:
        """Return the index into `BrainRegion` of each of `points_lps`."""
        indices = self.grid.lps_to_index(points_lps).T
        return np.argmax([_interpolate_array(logits, indices) for logits in self.region_logits], axis=0)

    def compute_midline_distances(self, points_lps: np.ndarray) -> np.ndarray:
        """Return how far each of `points_lps` lies to the left of the displaced midline, in mm."""
        indices = self.grid.lps_to_index(points_lps).T
        return (indices[2] - _interpolate_array(self.midline_index, indices[:2])) * FRAME_SPACING_MM[2]


def is_whole_brain(brain: Volume) -> bool:
    """Return whether the 1 mm mask `brain` is complete enough for `estimate_anatomy`."""
    if np.count_nonzero(brain.array) * brain.grid.voxel_ml < MIN_BRAIN_ML:
        return False
    return min(side.stop - side.start for side in find_bounding_box(brain.array) or ()) >= MIN_BRAIN_EXTENT_MM


def estimate_anatomy(layers: Mapping[str, Volume], backend: Backend) -> Anatomy:
    """Return the anatomy of the scans in a result's `layers`. It does not depend on the tumour mask."""
    brain = layers["brain"]
    grid = create_location_grid(brain.grid, *find_midsagittal_plane(brain))
    channels = np.zeros((len(SEQUENCES) + 1, *grid.shape), np.float32)
    for sequence in SEQUENCES:
        if layer := layers.get(sequence):
            image = Volume(dequantize_image(layer.array).clip(*INTENSITY_RANGE), layer.grid)
            channels[sequence.channel] = resample_volume(pool_volume(image), grid)
    channels[-1] = resample_volume(pool_volume(Volume(brain.array != 0, brain.grid)), grid)
    outputs, initial_index = _run_network(channels, backend)
    midline_index, septum_logits = _refine_midline(channels, initial_index, backend), outputs[len(BrainRegion)]
    midline_indices = np.stack([*np.indices(midline_index.shape), midline_index])
    # The interhemispheric fissure can lie outside the brain mask, so its neighbours count too.
    is_brain = _interpolate_array(ndimage.maximum_filter1d(channels[-1], 5, axis=2), midline_indices) > 0.5
    is_septum = is_brain & (_interpolate_array(septum_logits, midline_indices) > 0)
    # The falx's ends are not displaced, so the second pass could only amplify an error there.
    midline_index = np.where(_find_falx_ends(is_brain, FRAME_SPACING_MM[1]), initial_index, midline_index)
    shift = measure_midline_shift(grid, midline_index, is_brain, is_septum)
    return Anatomy(grid, outputs[: len(BrainRegion)], midline_index, shift)


def measure_midline_shift(
    grid: Grid, midline_index: np.ndarray, is_brain: np.ndarray, is_septum: np.ndarray
) -> MidlineShift | None:
    """Return the shift of the surface `midline_index`, or None if `is_septum` is too small to measure it.

    `is_brain` and `is_septum` are masks on that surface.
    """
    slice_mm, row_mm, column_mm = grid.spacing
    if np.count_nonzero(is_septum) * slice_mm * row_mm < MIN_SEPTUM_AREA_MM2:
        return None
    slices, rows = np.meshgrid(*map(np.arange, midline_index.shape), indexing="ij")
    is_falx = _find_falx_ends(is_brain, row_mm)
    is_falx &= np.abs(slices - slices[is_septum].mean()) * slice_mm <= FALX_SLICE_RANGE_MM
    design = np.stack([slices, rows, np.ones_like(rows)], axis=-1)
    ideal_index = design @ np.linalg.lstsq(design[is_falx], midline_index[is_falx])[0]
    deviation = ndimage.gaussian_filter(midline_index - ideal_index, 0.7, mode="nearest")
    slice_index, row = np.unravel_index(np.where(is_septum, np.abs(deviation), -1).argmax(), deviation.shape)
    end_rows = np.flatnonzero(is_brain[slice_index])[[0, -1]]
    return MidlineShift(
        leftward_mm=float(deviation[slice_index, row] * column_mm),
        position_lps=grid.index_to_lps(np.array([slice_index, row, (ideal_index + deviation)[slice_index, row]])),
        falx_lps=grid.index_to_lps(np.array([[slice_index, end, ideal_index[slice_index, end]] for end in end_rows])),
    )


def _find_falx_ends(is_brain: np.ndarray, row_mm: float) -> np.ndarray:
    """Return the first and last `FALX_ATTACHMENT_MM` of each axial slice of the sagittal mask `is_brain`."""
    depth = np.minimum(is_brain.cumsum(axis=1), is_brain[:, ::-1].cumsum(axis=1)[:, ::-1])
    return is_brain & (depth <= round(FALX_ATTACHMENT_MM / row_mm))


def _run_network(channels: np.ndarray, backend: Backend) -> tuple[np.ndarray, np.ndarray]:
    """Return the outputs and the midline's index. The mean with the mirrored head's makes both sides alike."""
    coordinates = get_frame_coordinates()
    outputs, mirrored_outputs = (
        backend.compute_logits("location", np.concatenate([array, coordinates / COORDINATE_UNIT_MM])[None])[0]
        for array in (channels, channels[..., ::-1])
    )
    mirrored_outputs[-1] *= -1
    outputs = (outputs + mirrored_outputs[..., ::-1]) / 2
    return outputs, _find_zero_crossing(coordinates[2] + OFFSET_UNIT_MM * outputs[-1])


def _refine_midline(channels: np.ndarray, midline_index: np.ndarray, backend: Backend) -> np.ndarray:
    """Straighten the estimated midline in `channels`, and add the shift that the network still finds there.

    One pass underestimates a shift by about a fifth, as a regression does toward its mean.
    """
    width = channels.shape[-1]
    centre = (width - 1) / 2
    shifts = ndimage.gaussian_filter(midline_index - centre, 1, mode="nearest")[..., None]
    half_widths = np.maximum(channels[-1].sum(axis=-1, keepdims=True) / 2, width / 6)

    def to_source_index(index: np.ndarray) -> np.ndarray:
        return index + shifts * np.clip(1 - np.abs(index - centre) / half_widths, 0, 1)

    source_index = to_source_index(np.arange(width)).clip(0, width - 1.001)[None]
    low, high = (np.take_along_axis(channels, source_index.astype(int) + step, axis=-1) for step in (0, 1))
    _, residual_index = _run_network(low + (high - low) * (source_index % 1).astype(np.float32), backend)
    return to_source_index(residual_index[..., None])[..., 0]


def _find_zero_crossing(distances: np.ndarray) -> np.ndarray:
    """Return the fractional index along the last axis at which `distances` turns from negative to positive."""
    after = (distances < 0).sum(axis=-1, keepdims=True).clip(1, distances.shape[-1] - 1)
    low, high = (np.take_along_axis(distances, index, axis=-1) for index in (after - 1, after))
    return (after - 1 + np.clip(-low / np.maximum(high - low, 1e-3), 0, 1))[..., 0]


def _interpolate_array(array: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return ndimage.map_coordinates(array, indices, order=1, mode="nearest")
