"""The three UNets of the ensemble paper (Sections 3.1 to 3.4).

An MI-UNet (multi-input UNet) takes the parcellation as an additional input channel.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..core.tissues import VENTRICLES
from ..imaging.bounding_box import (
    BoundingBox,
    align_bounding_box,
    expand_bounding_box,
    find_bounding_box,
    to_spatial_index,
)
from ..imaging.morphology import find_connected_components
from ..models.activations import compute_sigmoid
from ..models.backend import Backend
from ..models.config import NETWORK_CHANNELS
from ..utils.progress import ProgressCallback
from .fusion import compute_weighted_vote
from .localization import BoxedLogits, localize_tumour
from .parcellation import parcellate_brain, select_t1
from .prediction import NO_TUMOUR_BOX, Prediction
from .tumour_core import blend_core_logits, compute_non_enhancing_weight

CHANNEL_COUNT = len(NETWORK_CHANNELS["unet3d"][1])
CANDIDATE_MARGIN = 10
"""A prediction's box extends this many voxels beyond its candidates."""
MIN_MI_BOX_SIDE = 44
"""Before alignment. In a box of 40, the 3D MI-UNet can lose a lesion of 2 mL that it finds in the whole brain."""
SLICE_BATCH_SIZE = 8
SLICE_MARGIN = 5
SLICE_ALIGNMENT = 8
"""The 2D network's total stride, at whose multiples its boxes start."""


def predict_fast(backend: Backend, images: np.ndarray, progress: ProgressCallback) -> Prediction:
    """Return the prediction of the 3D UNet (Section 3.1), cropped to the candidate voxels."""
    unet, _ = _run_unet(backend, images, images.any(axis=0), progress)
    return _create_prediction(unet, unet.candidates)


def predict_ensemble(
    backend: Backend,
    images: np.ndarray,
    fusion_weights: Mapping[str, Sequence[float]],
    progress: ProgressCallback,
    *,
    whole_brain: bool = False,
) -> Prediction:
    """Return the weighted vote of the 3D UNet, the 3D MI-UNet and the joint 3D+2D MI-UNet (Section 3.3).

    Each network runs near the candidates of the one before it or, with `whole_brain`, everywhere.
    """
    brain, t1 = images.any(axis=0), select_t1(images)
    unet, lesions = _run_unet(backend, images, brain, progress, whole_brain)
    tissues = np.zeros(brain.shape, np.uint8)

    def compute_mi_logits(box: BoundingBox) -> np.ndarray:
        box_tissues = parcellate_brain(backend, t1[box])
        np.copyto(tissues[box], box_tissues, where=tissues[box] == 0)
        return backend.compute_logits("miunet3d", append_parcellation(images[None, :, *box], box_tissues[None]))[0]

    progress("Running the 3D MI-UNet")
    seeds = [brain] if whole_brain else [unet.candidates, *lesions]
    miunet = BoxedLogits(compute_mi_logits, seeds, brain, MIN_MI_BOX_SIDE)
    candidates = brain if whole_brain else unet.candidates | miunet.candidates
    prediction = _create_prediction(unet, candidates)
    box = prediction.box
    regions_3d = _compute_regions(
        miunet.crop(box, CHANNEL_COUNT), miunet.is_computed[box], prediction.non_enhancing_weight
    )
    progress("Running the 2D MI-UNet")
    inputs = np.concatenate([append_parcellation(images[None, :, *box], tissues[None, *box])[0], regions_3d])
    regions_2d = _predict_slices(backend, inputs, candidates[box]) * brain[box]
    members = prediction.members | {"miunet3d": regions_3d, "miunet2d": regions_2d}
    return replace(
        prediction,
        regions=compute_weighted_vote(members, fusion_weights),
        members=members,
    )


def append_parcellation(images: np.ndarray, tissues: np.ndarray) -> np.ndarray:
    """Return the input of the 3D MI-UNet (Section 3.2): a batch of `images`, and `tissues` scaled to [0, 1]."""
    return np.concatenate([images, tissues[:, None] / np.float32(VENTRICLES)], axis=1)


def _run_unet(
    backend: Backend, images: np.ndarray, brain: np.ndarray, progress: ProgressCallback, whole_brain: bool = False
) -> tuple[BoxedLogits, list[np.ndarray]]:
    """Also return the localizer's lesions, if it ran: the MI-UNets can outvote the 3D UNet where it misses one."""
    progress("Looking for tumour")
    seeds = [brain] if whole_brain else localize_tumour(backend, images, brain)
    progress("Running the 3D UNet")

    def compute_logits(box: BoundingBox) -> np.ndarray:
        return backend.compute_logits("unet3d", images[None, :, *box])[0]

    return BoxedLogits(compute_logits, seeds, brain), [mask for mask in seeds[:1] if mask is not brain]


def _create_prediction(unet: BoxedLogits, candidates: np.ndarray) -> Prediction:
    """Return the 3D UNet's prediction in the box around `candidates`."""
    box = find_bounding_box(candidates, CANDIDATE_MARGIN) or NO_TUMOUR_BOX
    if candidates.any():
        box = (box[0], *align_bounding_box(box[1:], SLICE_ALIGNMENT, candidates.shape[1:]))
    logits, is_computed = unet.crop(box, CHANNEL_COUNT), unet.is_computed[box]
    wt_size, et_size = (int(np.count_nonzero((channel > 0) & is_computed)) for channel in logits[::2])
    weight = compute_non_enhancing_weight(et_size, wt_size)
    regions = _compute_regions(logits, is_computed, weight)
    return Prediction(box, regions, {"unet3d": regions}, non_enhancing_weight=weight)


def _compute_regions(logits: np.ndarray, is_computed: np.ndarray, non_enhancing_weight: float) -> np.ndarray:
    return compute_sigmoid(blend_core_logits(logits[None], non_enhancing_weight)[0]) * is_computed


def _predict_slices(backend: Backend, inputs: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return the 2D MI-UNet's probabilities in the axial slices that have `candidates`, and near them."""
    regions = np.zeros((3, *candidates.shape), np.float32)
    for start in range(0, len(candidates), SLICE_BATCH_SIZE):
        slab = candidates[start : start + SLICE_BATCH_SIZE]
        # Groups are in descending size, and a larger one has more context where two boxes overlap.
        for group in reversed(
            find_connected_components(slab, np.array([SLICE_BATCH_SIZE, SLICE_MARGIN, SLICE_MARGIN]))
        ):
            slices = slice(start + group.box[0].start, start + group.box[0].stop)
            plane_box = expand_bounding_box(group.box[1:], SLICE_MARGIN, slab.shape[1:])
            index = to_spatial_index((slices, *align_bounding_box(plane_box, SLICE_ALIGNMENT, slab.shape[1:])))
            logits = backend.compute_logits("miunet2d", inputs[index].swapaxes(0, 1))
            regions[index] = compute_sigmoid(logits).swapaxes(0, 1)
    return regions
