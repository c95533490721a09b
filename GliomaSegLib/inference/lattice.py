"""High-dimensional Gaussian filtering in linear time: the permutohedral lattice (Adams et al. 2010)."""

import numpy as np
from scipy import sparse


class PermutohedralLattice:
    """Sums each point's values over all points, weighted by a unit Gaussian of their distance in feature space."""

    def __init__(self, features: np.ndarray) -> None:
        """`features` has the shape (feature, point)."""
        weights, keys, key_offsets = _find_simplices(features)
        vertices, vertex_indices = np.unique(keys.T, return_inverse=True)
        row_starts = np.arange(0, keys.size + 1, len(keys))
        shape = (keys.shape[1], len(vertices))
        self._slicing = sparse.csr_array((weights.T.ravel(), vertex_indices.ravel(), row_starts), shape)
        self._blurs = [_create_blur_matrix(vertices, offset) for offset in key_offsets]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Splat `values`, of shape (channel, point), onto the vertices, blur along each axis, and slice."""
        vertex_values = self._slicing.T @ values.T
        for blur in self._blurs:
            vertex_values = blur @ vertex_values
        return np.ascontiguousarray((self._slicing @ vertex_values).T)


def _find_simplices(features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the barycentric weights and the keys of the vertices around each point, and each axis's key offset."""
    dims = len(features)
    vertex_count = dims + 1
    # Embed the features in the zero-sum hyperplane of `dims + 1` dimensions, which simplices tile.
    axis = np.arange(1.0, vertex_count)
    basis = np.tri(dims, vertex_count) - np.diag(axis, 1)[:dims]
    embedded = (basis.T * np.sqrt(2 / 3 / (axis * (axis + 1)))).astype(np.float32) @ features.astype(np.float32)
    origin = embedded.round().astype(np.int32)
    residuals = embedded - origin.astype(np.float32)
    rank = np.tile(origin.sum(axis=0, dtype=np.int32), (vertex_count, 1))
    for first, second in zip(*np.triu_indices(vertex_count, 1), strict=True):
        is_smaller = residuals[first] < residuals[second]
        rank[first] += is_smaller
        rank[second] += ~is_smaller
    carry = rank // vertex_count
    origin -= carry
    order = dims - (rank - carry * vertex_count)

    sorted_residuals = np.empty_like(residuals)
    np.put_along_axis(sorted_residuals, order, residuals + carry.astype(np.float32), axis=0)
    weights = sorted_residuals - np.roll(sorted_residuals, 1, axis=0)
    weights[0] += 1

    # A vertex's key is its first `dims` coordinates, packed into one integer.
    coordinates = (origin[:dims] - origin[:dims].min(axis=1, keepdims=True) + 2) * vertex_count
    strides = np.array([1, *np.cumprod(coordinates.max(axis=1) + 2 * vertex_count, dtype=np.int64)[:-1], 0])
    key_offsets = strides.sum() - vertex_count * strides
    key_steps = np.empty(order.shape, np.int64)
    np.put_along_axis(key_steps, order, key_offsets[:, None], axis=0)
    keys = np.empty_like(key_steps)
    keys[0] = (coordinates * strides[:dims, None]).sum(axis=0)
    for index in range(dims):
        np.add(keys[index], key_steps[index], out=keys[index + 1])
    return weights, keys, key_offsets


def _create_blur_matrix(vertices: np.ndarray, key_offset: int) -> sparse.csr_array:
    """Return the matrix that adds to each of the sorted `vertices` half of its two neighbours along one axis."""
    keys = vertices[:, None] + np.array([-key_offset, 0, key_offset])
    columns = np.searchsorted(vertices, keys).clip(max=len(vertices) - 1)
    weights = (vertices[columns] == keys) * np.array([0.5, 1, 0.5], np.float32)
    return sparse.csr_array((weights.ravel(), columns.ravel(), np.arange(0, keys.size + 1, 3)), (len(vertices),) * 2)
