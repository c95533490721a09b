from types import SimpleNamespace

import numpy as np
import pytest

from GliomaSegLib.imaging.morphology import dilate_mask
from GliomaSegLib.inference.localization import MIN_CONTEXT, BoxedLogits, downsample_images, localize_tumour


def run_in_boxes(tumour, seeds):
    """The network is right where it has `MIN_CONTEXT`, and overconfident nearer to a face that cuts the image."""
    boxes = []

    def compute_logits(box):
        boxes.append(box)
        is_outside = np.ones_like(tumour)
        is_outside[box] = False
        return (np.where(tumour, 5, -5) * (1 + dilate_mask(is_outside, MIN_CONTEXT)))[None, *box].astype(np.float32)

    return BoxedLogits(compute_logits, [seeds], np.ones_like(tumour)), boxes


def create_mask(shape, *boxes):
    mask = np.zeros(shape, bool)
    for box in boxes:
        mask[box] = True
    return mask


@pytest.mark.parametrize("seed", range(6))
def test_boxes_grow_until_they_enclose_the_prediction(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(20, 90, 3)
    tumour, position = np.zeros(shape, bool), rng.integers(shape)
    seeds = create_mask(shape, tuple(position))
    for _ in range(8):  # a chain of bars
        end = np.where(np.arange(3) == rng.integers(3), rng.integers(shape), position)
        tumour[tuple(slice(min(ends), max(ends) + 3) for ends in zip(position, end, strict=True))] = True
        position = end
    logits, _ = run_in_boxes(tumour, seeds)
    assert np.array_equal(logits.candidates, tumour)
    box = tuple(slice(start, size) for start, size in zip(rng.integers(5, size=3), shape, strict=True))
    assert np.array_equal(logits.crop(box, 1)[0] == 5, tumour[box])


def test_distant_lesions_get_separate_small_boxes():
    tumour = create_mask((120, 120, 120), np.s_[10:20, 10:20, 10:20], np.s_[100:110, 90:120, 100:110])
    logits, boxes = run_in_boxes(tumour, tumour)
    assert boxes == [np.s_[80:120, 80:120, 80:120], np.s_[0:32, 0:32, 0:32]]
    assert np.array_equal(logits.candidates, tumour)
    assert not logits.is_computed[60, 60, 60]


def test_no_seeds_no_boxes():
    logits, boxes = run_in_boxes(np.ones((9, 9, 9), bool), np.zeros((9, 9, 9), bool))
    assert (boxes, logits.candidates.any()) == ([], False)


def test_faint_peak_is_candidate_but_halo_of_lesion_is_not():
    logits = np.broadcast_to(np.interp(np.arange(30), (0, 12, 20, 24, 29), (4, -8, -8, -2, -8)), (1, 1, 4, 4, 30))
    backend = SimpleNamespace(model=SimpleNamespace(networks={"localizer": {}}), compute_logits=lambda *_: logits)
    lesions, peaks = localize_tumour(backend, np.ones((4, 9, 8, 61)), np.ones((9, 8, 61), bool))
    assert np.flatnonzero(lesions[0, 0]).tolist() == list(range(8))
    assert np.flatnonzero(peaks[0, 0]).tolist() == list(range(46, 52))


def test_model_without_localizer_searches_whole_brain():
    brain = create_mask((9, 9, 9), np.s_[2:7])
    backend = SimpleNamespace(model=SimpleNamespace(networks={}))
    assert np.array_equal(localize_tumour(backend, np.ones((4, 9, 9, 9)), brain), [brain])


def test_downsampling_averages_blocks():
    images = np.random.default_rng(0).random((2, 5, 6, 7))
    assert np.allclose(downsample_images(images), images[:, :4, :, :6].reshape(2, 2, 2, 3, 2, 3, 2).mean((2, 4, 6)))
