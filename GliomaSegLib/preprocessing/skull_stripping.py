"""Skull stripping with deepbet's network, which segments the brain within a box around it."""

import numpy as np

from ..imaging.bounding_box import BoundingBox, expand_bounding_box
from ..imaging.grid import Grid
from ..imaging.morphology import fill_holes, find_connected_components
from ..imaging.resampling import resample_volume
from ..imaging.volume import Volume
from ..models.deepbet import load_deepbet_network
from ..utils.errors import InputError

COARSE_SHAPE = (128, 128, 128)
FINE_SHAPE = (192, 192, 192)
"""About 1 mm. deepbet's 256 takes twice the time for the same mask, and smaller shapes enlarge the mask."""
BOX_SPACING_MM = 3.0
MIN_SECTION_MM2 = 1000
"""The brain's box spans the planes that hold this much brain."""
BOX_MARGIN_FRACTION = 0.1
INPUT_MEAN, INPUT_SD = 0.449, 0.226


def find_brain_grid(grid: Grid, brain_probability: Volume) -> Grid | None:
    """Return the 1 mm `grid` cropped to the box around the pose network's `brain_probability`, or None."""
    coarse_brain = resample_volume(brain_probability, grid.change_spacing(BOX_SPACING_MM)) > 0.5
    box = _find_brain_box(coarse_brain, grid.shape)
    return grid.crop(box) if box else None


def strip_skull(head: np.ndarray, name: str, *, is_cropped: bool) -> np.ndarray:
    """Return the brain mask of the upright 1 mm image `head`. `name` is the scan's, for the error message.

    Unless `head` `is_cropped` by `find_brain_grid`, deepbet's coarse network finds the box.
    """
    brain = np.zeros(head.shape, bool)
    # deepbet orders its axes right, anterior, superior.
    head, reoriented_brain = head.T[::-1, ::-1], brain.T[::-1, ::-1]
    limits = np.quantile(head[::4, ::4, ::4], (0.005, 0.995)).tolist()
    box: BoundingBox | None = (slice(None),) * 3
    if not is_cropped:
        box = _find_brain_box(_segment_brain("bbox_model.pt", _resize_nearest(head, COARSE_SHAPE), limits), head.shape)
    if box:
        mask = _segment_brain("model.pt", _resize_nearest(head[box], FINE_SHAPE), limits)
        reoriented_brain[box] = _resize_nearest(mask, head[box].shape)
    if not brain.any():
        raise InputError(f"No brain was found in the {name}. Choose a head scan, or supply a brain mask.")
    return fill_holes(brain)


def _segment_brain(network_name: str, image: np.ndarray, limits: list[float]) -> np.ndarray:
    """Return the largest component of the mask that the network predicts."""
    image, mask = image.clip(limits[0], limits[1]), np.zeros(image.shape, bool)
    if deviation := image.std():
        image -= image.mean()
        image *= INPUT_SD / deviation
        image += INPUT_MEAN
        background_logits, brain_logits = load_deepbet_network(network_name)(image[None, None])[0]
        for component in find_connected_components(brain_logits > background_logits)[:1]:
            mask[component.box] = component.mask
    return mask


def _find_brain_box(coarse_brain: np.ndarray, shape: tuple[int, ...]) -> BoundingBox | None:
    """Return the box around `coarse_brain`, with its margin, in a 1 mm image of `shape` with the same extent."""
    sides = []
    for axis, size in enumerate(shape):
        sections = np.moveaxis(coarse_brain, axis, 0)
        pixel_mm2 = np.prod(shape) / size / sections[0].size
        indices = np.flatnonzero([np.count_nonzero(plane) * pixel_mm2 > MIN_SECTION_MM2 for plane in sections])
        if not indices.size:
            return None
        start, stop = np.array([indices[0], indices[-1] + 1]) * size / len(sections)
        centre, length = round((start + stop) / 2), round((stop - start) * (1 + 2 * BOX_MARGIN_FRACTION))
        sides.append(slice(int(centre - length / 2), int(centre + length / 2)))
    box = expand_bounding_box(tuple(sides), 0, shape)
    return box if all(side.stop > side.start for side in box) else None


def _resize_nearest(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    for axis in range(3):
        array = array.take(((np.arange(shape[axis]) + 0.5) * array.shape[axis] / shape[axis]).astype(int), axis)
    return array
