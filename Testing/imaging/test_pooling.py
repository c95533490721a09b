import numpy as np
import pytest

from GliomaSegLib.imaging.pooling import compute_block_means


@pytest.mark.parametrize("seed", range(10))
def test_block_means_pad_with_zeros(seed):
    rng = np.random.default_rng(seed)
    array, sizes = rng.random(rng.integers(1, 12, 3)), rng.integers(1, 5, 3)
    padded = np.pad(array, [(0, -length % size) for length, size in zip(array.shape, sizes, strict=True)])
    blocks = padded.reshape(np.column_stack([padded.shape // sizes, sizes]).ravel())
    np.testing.assert_allclose(compute_block_means(array, sizes), blocks.mean(axis=(1, 3, 5)), rtol=1e-5)
