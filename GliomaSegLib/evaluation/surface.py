"""The area-weighted Hausdorff distance between marching-cubes surfaces, which BraTS has used since 2023."""

from functools import cache
from itertools import product

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..imaging.bounding_box import find_bounding_box

CELL_CORNERS = list(product((0, 1), repeat=3))
"""A cell is a block of 2 x 2 x 2 voxels. Bit `i` of its code is the mask's value at corner `i`."""


def compute_surface_hd95(first: np.ndarray, second: np.ndarray, spacing: np.ndarray) -> float:
    """Return the larger of the two directed, area-weighted 95th percentiles in mm. Neither mask may be empty."""
    box = find_bounding_box(first | second)
    surfaces = [_extract_surface(mask[box], spacing) for mask in (first, second)]
    return max(
        float(np.percentile(KDTree(target).query(source)[0], 95, weights=areas, method="inverted_cdf"))
        for (source, areas), (target, _) in (surfaces, surfaces[::-1])
    )


def _extract_surface(mask: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the position in mm of each cell that the surface of `mask` crosses, and its surface area in mm2."""
    padded = np.pad(mask, 1).view(np.uint8)
    codes = np.zeros(np.add(mask.shape, 1), np.uint8)
    for bit, corner in enumerate(CELL_CORNERS):
        codes |= padded[tuple(map(slice, corner, np.add(corner, codes.shape)))] << bit
    is_surface = (codes != 0) & (codes != 255)
    face_areas = np.prod(spacing) / spacing
    areas = np.array([_sum_areas(_triangulate_cell(code) * face_areas) for code in range(256)])
    return np.argwhere(is_surface) * spacing, areas[codes[is_surface]]


@cache
def _triangulate_cell(code: int) -> np.ndarray:
    """Return the area vectors of the surface triangles in a unit cell: one polygon per group of minority corners."""
    cell = np.unpackbits(np.uint8(code), bitorder="little").reshape(2, 2, 2)
    groups, group_count = ndimage.label(cell if cell.sum() <= 4 else 1 - cell)
    polygons = (_trace_polygon(groups == group) for group in range(1, group_count + 1))
    return np.vstack([np.empty((0, 3)), *map(_triangulate_polygon, polygons)])


def _trace_polygon(corners: np.ndarray) -> list[np.ndarray]:
    """Return the midpoints of the edges that leave `corners`, ordered so that neighbours share a face of the cell."""
    edges = product(np.argwhere(corners), np.argwhere(~corners))
    midpoints = [(inside + outside) / 2 for inside, outside in edges if np.abs(inside - outside).sum() == 1]
    polygon = [midpoints.pop()]
    while midpoints:
        shares_face = [bool(((point == polygon[-1]) & (point != 0.5)).any()) for point in midpoints]
        polygon.append(midpoints.pop(shares_face.index(True)))
    return polygon


def _triangulate_polygon(polygon: list[np.ndarray]) -> np.ndarray:
    """Return the area vectors of the triangulation with the largest area. Only a non-planar polygon has a choice."""
    if len(polygon) < 3:
        return np.empty((0, 3))
    triangulations = (
        np.vstack(
            [
                np.cross(polygon[apex] - polygon[0], polygon[-1] - polygon[0]) / 2,
                _triangulate_polygon(polygon[: apex + 1]),
                _triangulate_polygon(polygon[apex:]),
            ]
        )
        for apex in range(1, len(polygon) - 1)
    )
    return max(triangulations, key=_sum_areas)


def _sum_areas(area_vectors: np.ndarray) -> float:
    return float(np.linalg.norm(area_vectors, axis=1).sum())
