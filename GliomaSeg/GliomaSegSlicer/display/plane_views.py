"""Rotating slice views into the plane of a pair of diameters, and back."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from GliomaSegLib.core.diameters import Diameters

from ..mrml.nodes import get_nodes_by_class
from ..mrml.scene_result import SceneResult

MIN_PARALLEL_COSINE = 0.7


class PlaneViews:
    def __init__(self) -> None:
        self._original_axes: dict[Any, np.ndarray] = {}

    def show_pair(self, result: SceneResult, pair: Diameters) -> None:
        """Centre the views on `pair`, and rotate those that are nearest to its plane into it, or else the red one."""
        self.restore()
        centre, tip = (_to_world(result, pair.centre_lps + offset) for offset in (0, pair.normal_lps))
        normal, views = tip - centre, get_nodes_by_class(result.scene, "vtkMRMLSliceNode")
        parallel_views = [view for view in views if abs(_get_axes(view)[:, 2] @ normal) > MIN_PARALLEL_COSINE]
        if not any(view.IsMappedInLayout() for view in parallel_views):
            parallel_views += [view for view in views if view.GetSingletonTag() == "Red" and view not in parallel_views]
        for view in parallel_views:
            self._original_axes[view] = axes = _get_axes(view)
            rotation = Rotation.align_vectors(np.copysign(1, axes[:, 2] @ normal) * normal, axes[:, 2])[0]
            _set_axes(view, rotation.as_matrix() @ axes)
        for view in views:
            view.JumpSliceByCentering(*centre)

    def restore(self) -> None:
        """Undo the rotation, since a brush paints stripes on an oblique slice."""
        for view, axes in self._original_axes.items():
            _set_axes(view, axes)
        self._original_axes = {}


def _to_world(result: SceneResult, point_lps: np.ndarray) -> np.ndarray:
    world = [0.0, 0.0, 0.0]
    result.node.TransformPointToWorld(result.to_ras(point_lps).tolist(), world)
    return np.array(world)


def _get_axes(view: Any) -> np.ndarray:
    return np.reshape(view.GetSliceToRAS().GetData(), (4, 4))[:3, :3].copy()


def _set_axes(view: Any, axes: np.ndarray) -> None:
    for (row, column), value in np.ndenumerate(axes):
        view.GetSliceToRAS().SetElement(row, column, value)
    view.UpdateMatrices()
