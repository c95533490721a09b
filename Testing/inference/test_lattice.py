import numpy as np
import pytest
from scipy.spatial.distance import cdist

from GliomaSegLib.inference.lattice import PermutohedralLattice


@pytest.mark.parametrize("dims", [2, 3, 5])
def test_lattice_approximates_gaussian_filter(dims):
    features = np.random.default_rng(dims).uniform(-2, 3, (dims, 2000))
    values = np.stack([np.sin(features[0]), np.ones(2000)])
    expected = values @ np.exp(-cdist(features.T, features.T, "sqeuclidean") / 2)
    actual = PermutohedralLattice(features)(values)
    assert np.abs(expected[0] / expected[1] - actual[0] / actual[1]).mean() < 0.03
