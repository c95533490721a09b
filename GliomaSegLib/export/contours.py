"""The outlines of a binary slice, as closed polygons that enclose exactly its foreground pixel centres."""

from collections.abc import Iterator

import numpy as np

CONTOUR_LEVEL = 0.51
"""Just inside the pixel boundary, so that a reader that rounds each vertex to a pixel selects a foreground one."""
CHANNEL_OFFSET = 0.25
"""The distance in pixels between a keyhole's channel and the pixel centres, whose membership would be ambiguous."""

type _VertexKey = tuple[int, ...]


def trace_contours(mask: np.ndarray) -> list[np.ndarray]:
    """Return one polygon of (row, column) vertices for each 4-connected component of the 2-D `mask`.

    Each hole is joined to its component's outline by a channel of zero width (the keyhole technique, DICOM PS3.3
    C.8.8.6.3). Readers disagree on whether a separate inner contour is a hole, but all fill a keyhole alike.
    """
    from contourpy import contour_generator  # Slicer does not bundle it

    padded = np.pad(mask, 1)
    generator = contour_generator(z=padded, fill_type="OuterOffset")
    polygons = []
    for points, offsets in zip(*generator.filled(CONTOUR_LEVEL, 2), strict=True):
        outline, *holes = (ring[:-1, ::-1] for ring in np.split(np.asarray(points), np.asarray(offsets)[1:-1]))
        polygons.append(_remove_collinear_vertices(_join_holes(outline, holes, padded) if holes else outline) - 1)
    return polygons


def _join_holes(outline: np.ndarray, holes: list[np.ndarray], mask: np.ndarray) -> np.ndarray:
    """Join each hole to the nearest ring in the direction of row 0, which is `outline` or another hole."""
    keyholes: dict[_VertexKey, np.ndarray] = {}
    for hole in holes:
        hole = np.roll(hole, -hole[:, 0].argmin(), axis=0)
        last_row, column = hole[0].round().astype(int)
        first_row = np.flatnonzero(~mask[:last_row, column])[-1] + 1
        anchor = np.array([first_row - 1 + CONTOUR_LEVEL, column])
        channel = np.array([[row, column + CHANNEL_OFFSET] for row in sorted({first_row, last_row})])
        keyholes[_get_vertex_key(anchor)] = np.vstack([channel, hole, hole[0], channel[::-1], anchor])
    vertices = []
    stack: list[Iterator[np.ndarray]] = [iter(outline)]
    while stack:
        for vertex in stack[-1]:
            vertices.append(vertex)
            if (keyhole := keyholes.pop(_get_vertex_key(vertex), None)) is not None:
                stack.append(iter(keyhole))
                break
        else:
            stack.pop()
    return np.array(vertices)


def _get_vertex_key(vertex: np.ndarray) -> _VertexKey:
    return tuple(round(100 * coordinate) for coordinate in vertex.tolist())


def _remove_collinear_vertices(polygon: np.ndarray) -> np.ndarray:
    incoming, outgoing = polygon - np.roll(polygon, 1, axis=0), np.roll(polygon, -1, axis=0) - polygon
    return polygon[np.abs(incoming - outgoing).max(axis=1) > 1e-6]
