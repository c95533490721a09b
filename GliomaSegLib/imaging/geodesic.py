"""The geodesic distance transform, by raster scans."""

import numpy as np

ITERATION_COUNT = 2
"""Each iteration scans in all six directions. A path that reverses direction more often gets too large a distance."""


def compute_geodesic_distance(costs: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Return the least sum of cost times step length, in voxels, along a 26-connected path from the mask `seeds`.

    `costs` has the shape (map count, *seeds.shape). The maps are independent, and share the loop's overhead.
    """
    distances = np.broadcast_to(np.where(seeds, np.float32(0), np.float32(np.inf)), costs.shape)
    # The map axis comes last, so that each shifted plane consists of long contiguous rows.
    distances, costs = np.moveaxis(distances, 0, -1), np.moveaxis(costs, 0, -1)
    for _ in range(3 * ITERATION_COUNT):
        distances, costs = (array.transpose(1, 2, 0, 3).copy() for array in (distances, costs))
        _scan_planes(distances, costs)
        _scan_planes(distances[::-1], costs[::-1])
    return np.moveaxis(distances, -1, 0)


def _scan_planes(distances: np.ndarray, costs: np.ndarray) -> None:
    """Update each plane of `distances`, in place, from its nine neighbours in the previous plane."""
    height, width, map_count = distances.shape[1:]
    padded = np.full((height + 2, width + 2, map_count), np.inf, np.float32)
    left, right = padded[1:-1, :-2], padded[1:-1, 2:]
    for previous, current, cost in zip(distances[:-1], distances[1:], costs[1:], strict=True):
        padded[1:-1, 1:-1] = previous
        vertical = np.minimum(padded[:-2], padded[2:])
        horizontal = np.minimum(left, right)
        edge = np.minimum(vertical[:, 1:-1], horizontal)
        corner = np.minimum(vertical[:, :-2], vertical[:, 2:])
        for neighbour, step_length in ((previous, 1.0), (edge, 2**0.5), (corner, 3**0.5)):
            np.minimum(current, neighbour + cost * step_length, out=current)
