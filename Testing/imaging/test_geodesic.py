import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from GliomaSegLib.imaging.geodesic import compute_geodesic_distance


@pytest.mark.parametrize("seed", range(3))
def test_matches_dijkstra(seed):
    rng = np.random.default_rng(seed)
    costs = rng.uniform(1, 3, (2, 5, 6, 7)).astype(np.float32)
    seeds = np.zeros(costs.shape[1:], bool)
    seeds.put(seed_indices := rng.choice(seeds.size, 2), True)
    points = np.argwhere(np.ones(seeds.shape))
    lengths = np.linalg.norm(points[:, None] - points, axis=-1)
    for cost, distances in zip(costs, compute_geodesic_distance(costs, seeds), strict=True):
        graph = sparse.csr_array(lengths * (lengths < 2) * cost.ravel())
        assert distances.ravel() == pytest.approx(dijkstra(graph, indices=seed_indices, min_only=True), rel=1e-5)
