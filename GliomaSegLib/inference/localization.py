"""Finds tumour candidates at 2 mm, and runs a 3-D network at 1 mm in boxes around them."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from ..imaging.bounding_box import (
    BoundingBox,
    align_bounding_box,
    find_bounding_box,
    to_relative_box,
)
from ..imaging.morphology import dilate_mask, find_connected_components
from ..imaging.pooling import downsample_mean
from ..models.backend import NETWORK_STRIDE, Backend

MIN_PEAK_LOGIT = -3.0
"""A probability of 0.05. The localizer can be this doubtful of a lesion of 0.5 mL that the 3D UNet finds."""
PEAK_RADIUS = 2
"""A peak is the maximum within this many voxels of 2 mm."""
CANDIDATE_MIN_LOGIT = -1.4
"""A probability of 0.2. Where a network at 1 mm exceeds it, the prediction needs `MIN_CONTEXT`."""
MIN_CONTEXT = 3
"""The least number of voxels between a candidate and a face of its box that cuts the image."""
BOX_MARGIN = 4
MIN_BOX_SIDE = 28
"""Before alignment. Whether a small lesion is found depends on more context than a large one's border does."""
BOX_SIZE_MULTIPLE = 8
"""A UNet pads its input to this."""
FULL_CONTEXT = 255


def localize_tumour(backend: Backend, images: np.ndarray, brain: np.ndarray) -> list[np.ndarray]:
    """Return the masks of the localizer's lesions and of its faint peaks, at 1 mm, or `brain` if the model has none.

    A low threshold alone would widen the box of every large lesion.
    """
    if "localizer" not in backend.model.networks or min(brain.shape) < 2:
        return [brain]
    logits = backend.compute_logits("localizer", downsample_images(images)[None])[0, 0]
    is_peak = (logits > MIN_PEAK_LOGIT) & (logits <= 0) & (logits == dilate_mask(logits, PEAK_RADIUS))
    return [_upsample_mask(mask, brain.shape) & brain for mask in (logits > 0, dilate_mask(is_peak, 1))]


def downsample_images(images: np.ndarray) -> np.ndarray:
    """Return the mean of each 2x2x2 block of the last three axes. An odd last plane is dropped, as in training."""
    depth, height, width = (size // 2 * 2 for size in images.shape[-3:])
    return downsample_mean(images[..., :depth, :height, :width])


class BoxedLogits:
    """A 3-D network's logits, those of WT, TC and ET first, in boxes that enclose its prediction.

    Each group in the masks `seeds` gets a box, unless an earlier box encloses it. Where the prediction nears a face of
    its box, it gets a further one. Where boxes overlap, a voxel takes its logits from the box in which it lies deepest.

    Attributes:
        candidates: The brain voxels in which a region's logit exceeds `CANDIDATE_MIN_LOGIT`.
        is_computed: The brain voxels in any box.
    """

    def __init__(
        self,
        compute_logits: Callable[[BoundingBox], np.ndarray],
        seeds: Sequence[np.ndarray],
        brain: np.ndarray,
        min_side: int = MIN_BOX_SIDE,
    ) -> None:
        self.candidates = np.zeros_like(brain)
        self._pieces: list[tuple[BoundingBox, np.ndarray, np.ndarray]] = []
        context = np.zeros(brain.shape, np.uint8)
        for mask in seeds:
            pending = mask & (context <= MIN_CONTEXT)
            while groups := find_connected_components(pending, 1):
                for group in groups:
                    if not pending[group.box][group.mask].any():
                        continue
                    box = _create_box(group.box, brain.shape, min_side)
                    logits, box_context = compute_logits(box), _compute_context(box, brain.shape)
                    is_deeper = box_context > context[box]
                    self._pieces.append((box, logits, is_deeper))
                    np.maximum(context[box], box_context, out=context[box])
                    is_candidate = (logits[:3].max(axis=0) > CANDIDATE_MIN_LOGIT) & brain[box]
                    np.copyto(self.candidates[box], is_candidate, where=is_deeper)
                    pending[box] = (pending[box] | self.candidates[box]) & (context[box] <= MIN_CONTEXT)
        self.is_computed = brain & (context > 0)

    def crop(self, box: BoundingBox, channel_count: int) -> np.ndarray:
        """Return the logits in `box`, with zeros where none were computed."""
        cropped = np.zeros((channel_count, *(side.stop - side.start for side in box)), np.float32)
        for piece_box, logits, is_deeper in self._pieces:
            shared = tuple(
                slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, piece_box, strict=True)
            )
            if all(side.stop > side.start for side in shared):
                source, target = to_relative_box(shared, piece_box), to_relative_box(shared, box)
                np.copyto(cropped[:, *target], logits[:, *source], where=is_deeper[source])
        return cropped


def _create_box(group_box: BoundingBox, shape: tuple[int, ...], min_side: int) -> BoundingBox:
    margins = (max(BOX_MARGIN, (min_side - side.stop + side.start) // 2) for side in group_box)
    box = tuple(slice(side.start - n, side.stop + n) for side, n in zip(group_box, margins, strict=True))
    starts, stops = (align_bounding_box(box, multiple, shape) for multiple in (NETWORK_STRIDE, BOX_SIZE_MULTIPLE))
    return tuple(slice(first.start, last.stop) for first, last in zip(starts, stops, strict=True))


def _upsample_mask(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    upsampled = np.zeros(shape, bool)
    if box := find_bounding_box(mask):
        block = mask[box].repeat(2, axis=2).repeat(2, axis=1).repeat(2, axis=0)
        upsampled[tuple(slice(2 * side.start, 2 * side.stop) for side in box)] = block
    return upsampled


def _compute_context(box: BoundingBox, shape: tuple[int, ...]) -> np.ndarray:
    """Return each voxel's distance from the nearest voxel of the image that is outside `box`."""
    distances = []
    for side, size, index in zip(box, shape, np.ogrid[box], strict=True):
        lower = index - side.start + 1 if side.start else FULL_CONTEXT
        upper = side.stop - index if side.stop < size else np.full_like(index, FULL_CONTEXT)
        distances.append(np.minimum(lower, upper).clip(max=FULL_CONTEXT).astype(np.uint8))
    return reduce(np.minimum, distances)
