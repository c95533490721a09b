import numpy as np

from GliomaSegLib.imaging.bounding_box import crop_or_pad, find_bounding_box


def test_crop_or_pad_fills_zeros():
    cropped = crop_or_pad(np.ones((2, 2, 2)), (slice(-1, 1), slice(1, 4), slice(0, 2)))
    assert find_bounding_box(cropped) == (slice(1, 2), slice(0, 1), slice(0, 2))
    assert not crop_or_pad(np.ones((2, 2, 2)), (slice(5, 7),) * 3).any()
