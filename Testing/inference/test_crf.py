import numpy as np
import pytest

from GliomaSegLib.inference.crf import compute_unary_probabilities


@pytest.mark.parametrize("seed", range(5))
def test_unary_argmax_is_voted_label(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 4, 200)
    unary = compute_unary_probabilities(rng.dirichlet(np.full(4, 0.2), 200).T, labels)
    assert np.array_equal(unary.argmax(axis=0), labels)
    assert np.allclose(unary.sum(axis=0), 1)
