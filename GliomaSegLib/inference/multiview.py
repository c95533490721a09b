"""The three-view paper's method: one dense network each for axial, coronal and sagittal slices, and their fusion."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np

from ..core.lesion_sizes import CERTAIN_LESION_ML
from ..core.sequences import FLAIR_CHANNEL, T1_CHANNEL, T1CE_CHANNEL, T2_CHANNEL
from ..imaging.bounding_box import BoundingBox, crop_or_pad, find_bounding_box, to_spatial_index
from ..imaging.morphology import ConnectedComponent, dilate_mask, find_connected_components
from ..models.activations import compute_softmax
from ..models.backend import Backend
from ..models.config import RECEPTIVE_FIELD_RADIUS, VIEW_CLASSES, VIEW_NAMES
from ..utils.progress import ProgressCallback
from ..utils.threads import get_thread_count
from .fusion import compute_majority_vote, convert_classes_to_regions, match_probabilities_to_labels
from .localization import localize_tumour
from .prediction import NO_TUMOUR_BOX, Prediction

EDEMA_CHANNEL = 2
COARSE_PASS_STEP = 6
"""The coarse pass classifies every sixth axial slice, so it intersects any lesion of 6 mm."""
INTERPOLATED_SLICES = slice(2, -1, 2)
"""The slices that a view skips. They are orthogonal to those of the other views, so the vote hardly changes."""
CANDIDATE_THRESHOLD = 0.3
CANDIDATE_MARGIN = 3
PEAK_MARGIN = 2
MIN_CANDIDATE_SIZE = 12
MIN_PEAK_PROBABILITY = 0.8
"""A component under `CERTAIN_LESION_ML` is a candidate only if its maximum probability reaches this."""
MIN_GROWTH_AREA, GROWTH_STEP = 200, 12
BOX_MARGIN = 8
MAX_TILE_THREADS = 4
GPU_SHAPE_MULTIPLE = 8


def compute_edema_image(flair: np.ndarray, t2: np.ndarray) -> np.ndarray:
    """Return the edema image (edema-enhanced image) of Equation 1, from the z-scores `flair` and `t2`.

    (FLAIR + T2) / (FLAIR * T2) equals 1/FLAIR + 1/T2. Both are first scaled so that brain is about 1, and clamped
    from below, so that the image neither depends on the scanner's units nor divides by zero.
    """
    flair, t2 = ((1 + image / 4).clip(min=0.25) for image in (flair, t2))
    return (1 / flair + 1 / t2 - 2) / 0.5


def compute_view_inputs(images: np.ndarray) -> np.ndarray:
    """Return the channels FLAIR, T1ce, edema image and T1 (Section 2.1.1), from the four normalized sequences."""
    edema = compute_edema_image(images[FLAIR_CHANNEL], images[T2_CHANNEL])
    return np.stack([images[FLAIR_CHANNEL], images[T1CE_CHANNEL], edema, images[T1_CHANNEL]])


def predict_views(
    backend: Backend, images: np.ndarray, progress: ProgressCallback, *, coarse_to_fine: bool = True
) -> tuple[BoundingBox, dict[str, np.ndarray]]:
    """Return the bounding box of all views' candidate voxels, and each view's class probabilities inside it.

    With `coarse_to_fine`, a view classifies only the voxels near candidates, and skips `INTERPOLATED_SLICES`.
    """
    inputs, brain = compute_view_inputs(images), images.any(axis=0)
    if coarse_to_fine:
        progress("Looking for tumour")
        views = _classify_near_candidates(backend, inputs, brain, _localize(backend, images, inputs, brain), progress)
    else:
        views = {view: classify_view(backend, view, inputs, brain) for view in VIEW_NAMES}
    candidates = np.any([classes[0] < 1 - CANDIDATE_THRESHOLD for classes in views.values()], axis=0)
    box = find_bounding_box(candidates, BOX_MARGIN) or NO_TUMOUR_BOX
    return box, {view: classes[to_spatial_index(box)].copy() for view, classes in views.items()}


def _localize(backend: Backend, images: np.ndarray, inputs: np.ndarray, brain: np.ndarray) -> np.ndarray:
    """Return the localizer's candidates or, for a model without one, those of a coarse pass of the axial network."""
    if "localizer" in backend.model.networks:
        lesions, *peaks = localize_tumour(backend, images, brain)
        return reduce(np.logical_or, (dilate_mask(mask, PEAK_MARGIN) for mask in peaks), lesions)
    is_coarse_slice = np.arange(len(brain)) % COARSE_PASS_STEP == COARSE_PASS_STEP // 2
    classes = classify_view(backend, "axial", inputs, brain & is_coarse_slice[:, None, None])
    return dilate_mask(find_candidates([1 - classes[0]], COARSE_PASS_STEP), np.array([COARSE_PASS_STEP // 2, 2, 2]))


def _classify_near_candidates(
    backend: Backend, inputs: np.ndarray, brain: np.ndarray, candidates: np.ndarray, progress: ProgressCallback
) -> dict[str, np.ndarray]:
    """Each view runs near the candidates of those before it. The first also follows tumour beyond `candidates`."""
    views: dict[str, np.ndarray] = {}
    for axis, view in enumerate(VIEW_NAMES):
        progress(f"Running the {view} network")
        if views:
            candidates = find_candidates([1 - classes[0] for classes in views.values()])
        pending, roi, classes = brain & dilate_mask(candidates, CANDIDATE_MARGIN), np.zeros_like(brain), None
        while classes is None or pending.any():
            roi |= pending
            np.moveaxis(pending, axis, 0)[INTERPOLATED_SLICES] = False
            classes = classify_view(backend, view, inputs, pending, classes)
            _interpolate_slices(np.moveaxis(classes, axis + 1, 1), np.moveaxis(roi, axis, 0))
            pending = np.zeros_like(brain) if views else _find_growth(classes, brain & ~roi)
        views[view] = classes
    return views


def _find_growth(classes: np.ndarray, is_unclassified: np.ndarray) -> np.ndarray:
    """Return the voxels of `is_unclassified` near a large area over which confident tumour borders on them."""
    border = (classes[0] < 1 - MIN_PEAK_PROBABILITY) & dilate_mask(is_unclassified, 1)
    seeds = np.zeros_like(border)
    for component in find_connected_components(border):
        if component.size >= MIN_GROWTH_AREA:
            seeds[component.box] |= component.mask
    return dilate_mask(seeds, GROWTH_STEP) & is_unclassified


def _interpolate_slices(classes: np.ndarray, roi: np.ndarray) -> None:
    """Set `classes` in `INTERPOLATED_SLICES`, inside `roi`, to the mean of the two adjacent slices."""
    mean = (classes[:, 1:-2:2] + classes[:, 3::2]) / 2
    np.copyto(classes[:, INTERPOLATED_SLICES], mean, where=roi[INTERPOLATED_SLICES])


def fuse_views(box: BoundingBox, views: Mapping[str, np.ndarray]) -> Prediction:
    """Return the majority vote of the class probabilities in `views` (Section 2.1.3)."""
    labels = {view: classes.argmax(axis=0).astype(np.uint8) for view, classes in views.items()}
    mean = np.mean(list(views.values()), axis=0)
    members = {
        view: match_probabilities_to_labels(labels[view], convert_classes_to_regions(views[view])) for view in views
    }
    regions = match_probabilities_to_labels(compute_majority_vote(*labels.values()), convert_classes_to_regions(mean))
    return Prediction(box, regions, members, class_probabilities=mean)


def classify_view(
    backend: Backend, view: str, inputs: np.ndarray, mask: np.ndarray, classes: np.ndarray | None = None
) -> np.ndarray:
    """Return the class probabilities of the network `view` (Section 2.1.2) in `mask`.

    They are written into `classes`, or into an array in which the other voxels are background.
    """
    training = backend.model.networks.get(view, {}).get("training", {})
    label_smoothing = training.get("label_smoothing", 0)
    prior = np.exp(backend.model.view_offsets, dtype=np.float32)[:, None, None]
    if classes is None:
        classes = np.zeros((len(VIEW_CLASSES), *mask.shape), np.float32)
        classes[0] = 1
    axis = VIEW_NAMES.index(view)
    input_slices, output_slices = np.moveaxis(inputs, axis + 1, 1), np.moveaxis(classes, axis + 1, 1)
    tiles = [
        (index, component)
        for index, slice_mask in enumerate(np.moveaxis(mask, axis, 0))
        for component in find_connected_components(slice_mask[None], np.array([0, 4, 4]))
    ]

    def classify_tile(tile: tuple[int, ConnectedComponent]) -> None:
        index, component = tile
        _, rows, columns = component.box
        _, height, width = component.mask.shape
        starts = (rows.start - RECEPTIVE_FIELD_RADIUS, columns.start - RECEPTIVE_FIELD_RADIUS)
        lengths = (side + -side % shape_multiple + 2 * RECEPTIVE_FIELD_RADIUS for side in (height, width))
        padded_box = (slice(start, start + length) for start, length in zip(starts, lengths, strict=True))
        image = crop_or_pad(input_slices, (slice(index, index + 1), *padded_box)).swapaxes(0, 1)
        image[:, EDEMA_CHANNEL] *= training.get("edema_image", True)
        logits = backend.compute_logits(view, image)[0, :, :height, :width]
        scores = (compute_softmax(logits) - label_smoothing / len(VIEW_CLASSES)).clip(min=1e-4) * prior
        np.copyto(output_slices[:, index, rows, columns], scores / scores.sum(axis=0), where=component.mask)

    # On a CPU, a third of the network's time is in serial operators, so tiles overlap. A GPU compiles each shape.
    is_cpu = backend.device == "cpu"
    shape_multiple = 1 if is_cpu else GPU_SHAPE_MULTIPLE
    with ThreadPoolExecutor(min(get_thread_count(), MAX_TILE_THREADS) if is_cpu else 1) as pool:
        list(pool.map(classify_tile, tiles))
    return classes


def find_candidates(tumour_probabilities: Sequence[np.ndarray], slice_step: int = 1) -> np.ndarray:
    """Return the mask where any view exceeds `CANDIDATE_THRESHOLD`, less the components that post-processing drops.

    `slice_step` is the distance between the classified slices, by which a component's volume is multiplied.
    """
    maximum = reduce(np.maximum, tumour_probabilities)
    candidates = np.zeros(maximum.shape, bool)
    for component in find_connected_components(maximum > CANDIDATE_THRESHOLD):
        if component.size >= MIN_CANDIDATE_SIZE:
            mean = np.mean([view[component.box][component.mask] for view in tumour_probabilities], axis=0)
            volume_mm3 = np.count_nonzero(mean > 0.5) * slice_step
            if mean.max() >= MIN_PEAK_PROBABILITY or volume_mm3 >= 1000 * CERTAIN_LESION_ML:
                candidates[component.box] |= component.mask
    return candidates
