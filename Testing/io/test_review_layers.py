import io

import numpy as np
import pytest

from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.intensity import INTENSITY_LIMITS
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.review_layers import (
    LayerArchive,
    compute_display_window,
    dequantize_image,
    dequantize_logits,
    pack_layers,
    quantize_image,
    quantize_probabilities,
    read_layers,
)


def sample_image(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(5, 20, 3).tolist())
    image = np.clip(rng.normal(0, 6, shape), *INTENSITY_LIMITS).astype(np.float32) * (rng.random(shape) < 0.7)
    return image, Grid.create_canonical(shape)


@pytest.mark.parametrize("seed", range(5))
def test_scan_round_trip_has_10_bits(seed):
    image, grid = sample_image(seed)
    levels = quantize_image(image)
    restored = read_layers(io.BytesIO(pack_layers({"t1": Volume(levels, grid)})))["t1"].array
    assert np.array_equal(restored, levels)
    assert np.array_equal(restored != 0, image != 0)
    assert np.abs(dequantize_image(restored) - image).max() < 1 / 126


def test_scan_key_holds_8_bit_levels():
    image, grid = sample_image(0)
    with np.load(io.BytesIO(pack_layers({"t1": Volume(quantize_image(image), grid)}))) as archive:
        assert archive["t1"].dtype == np.uint8
        assert np.abs(dequantize_image(archive["t1"]) - image).max() < 1 / 25


def test_logits_saturate_at_limits():
    logits = dequantize_logits(quantize_probabilities(np.array([0, 0.01, 0.5, 0.9, 1], np.float32)))
    assert logits == pytest.approx([-12, -4.6, 0, 2.2, 8], abs=0.17)


def test_display_window_ignores_background():
    levels = np.zeros((30, 30, 30), np.float32)
    levels[:9] = np.linspace(80, 140, 30)
    low, high = compute_display_window(Volume(levels, Grid.create_canonical(levels.shape)))
    assert 70 < low < 80 and 130 < high <= 140


def test_archive_is_extended_without_repeating_a_layer():
    grid, archive = Grid.create_canonical((2, 3, 4)), LayerArchive()
    layers = {name: Volume(np.full(grid.shape, value, np.uint8), grid) for value, name in enumerate(("brain", "vote"))}
    archive.add_layers({"brain": layers["brain"]})
    content = pack_layers(layers, archive)
    assert content == pack_layers(layers)
    assert [layer.array.max() for layer in read_layers(io.BytesIO(content)).values()] == [0, 1]
