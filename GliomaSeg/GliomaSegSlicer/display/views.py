"""The content and position of the slice and 3D views."""

from typing import Any

import numpy as np

from GliomaSegLib.core.labels import LABEL_SCHEMA, Region
from GliomaSegLib.core.sequences import SEQUENCES, SequenceName
from GliomaSegLib.core.study import get_reference_sequence
from GliomaSegLib.imaging.bounding_box import find_bounding_box

from ..mrml.nodes import get_nodes_by_class
from ..mrml.scene_result import SceneResult
from ..mrml.study_selection import get_result_inputs
from . import overlays
from .layout import SEQUENCE_VIEWS, VIEW_GROUPS, register_layouts


def show_result(result: SceneResult) -> None:
    """Show the reference scan in every view, on its own planes, centred on TC, or on WT if TC is empty."""
    reference = get_reference_sequence(result.record.sequences)
    overlays.show_overlay(result, "")
    show_scan(result, reference)
    _populate_sequence_views(result)
    brain_grid = result.layers["brain"].grid
    _fit_views(overlays.get_scan_node(result, reference), float((brain_grid.spacing * brain_grid.shape).max()))
    labels = result.layers["automatic"]
    if box := find_bounding_box(LABEL_SCHEMA.compute_mask(labels.array, Region.WT)):
        labels = labels.crop(box)
        wt_mask, tc_mask, _ = LABEL_SCHEMA.compute_masks(labels.array)
        indices = np.argwhere(tc_mask if tc_mask.any() else wt_mask)
        points = labels.grid.index_to_lps(indices)
        jump_to_point(result, points[np.linalg.norm(points - np.median(points, axis=0), axis=1).argmin()])
    for view in get_nodes_by_class(result.scene, "vtkMRMLViewNode"):
        view.InvokeEvent(view.ResetFocalPointRequestedEvent)  # fits the 3D view's box to the surfaces


def show_scan(result: SceneResult, name: str) -> Any:
    """Show the image `name` of `overlays.get_scan_titles` as the background, and return its node."""
    is_sequence = name in SEQUENCES
    node = overlays.get_scan_node(result, SequenceName(name)) if is_sequence else overlays.get_layer_node(result, name)
    set_background(result.scene, node)
    return node


def get_shown_scan(result: SceneResult) -> str | None:
    """Return the name in `overlays.get_scan_titles` of the red view's background, or None if it is another volume."""
    view = result.scene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")
    node = view and result.scene.GetNodeByID(view.GetBackgroundVolumeID() or "")
    if node in overlays.list_temporary_nodes(result):
        return node.GetAttribute(overlays.ROLE_ATTRIBUTE)
    return next((str(name) for name, scan in get_result_inputs(result.node).items() if scan is node), None)


def show_volume(node: Any) -> None:
    """Show the whole of a volume that has no result."""
    set_background(node.GetScene(), node)
    bounds = np.zeros(6)
    node.GetRASBounds(bounds)
    _fit_views(node, float(np.diff(bounds)[::2].max()))
    for view in _list_slice_nodes(node.GetScene()):
        view.JumpSliceByCentering(*bounds.reshape(3, 2).mean(axis=1))


def _fit_views(volume: Any, size_mm: float) -> None:
    """Rotate the views to the planes of `volume`, off which a brush paints stripes, and zoom them to `size_mm`."""
    for view in _list_slice_nodes(volume.GetScene()):
        was_modifying = view.StartModify()
        view.RotateToVolumePlane(volume)
        width, height, _ = view.GetDimensions()
        scale = size_mm / max(1, min(width, height))
        view.SetFieldOfView(width * scale, height * scale, view.GetFieldOfView()[2])
        view.EndModify(was_modifying)


def _list_slice_nodes(scene: Any, class_name: str = "vtkMRMLSliceNode") -> list[Any]:
    """Return the nodes of `class_name`, except those of GliomaSeg's hidden layouts, which `set_layout` updates."""
    layout_id = get_layout_id(scene)
    nodes = get_nodes_by_class(scene, class_name)
    return [node for node in nodes if VIEW_GROUPS.get(node.GetSingletonTag(), layout_id) == layout_id]


def set_background(scene: Any, volume: Any) -> None:
    """Set `volume` as the background of every slice view except those of the four-sequence layout."""
    for view in _list_slice_nodes(scene, "vtkMRMLSliceCompositeNode"):
        if view.GetSingletonTag() not in SEQUENCE_VIEWS:
            view.SetBackgroundVolumeID(volume.GetID())


def show_point(result: SceneResult, sequence: SequenceName, lps: Any) -> Any:
    """Centre the views on the point `lps` with `sequence` as background, and return the background node."""
    scan = show_scan(result, sequence)
    jump_to_point(result, lps)
    return scan


def jump_to_point(result: SceneResult, lps: Any) -> None:
    """Centre the views on the voxel nearest `lps`: between two slices, the brush may paint the hidden one."""
    grid, world = result.layers["automatic"].grid, [0.0, 0.0, 0.0]
    centre = grid.index_to_lps(grid.lps_to_index(np.asarray(lps)).round())
    result.node.TransformPointToWorld(result.to_ras(centre).tolist(), world)
    for view in _list_slice_nodes(result.scene):
        view.JumpSliceByCentering(*world)
    for camera in get_nodes_by_class(result.scene, "vtkMRMLCameraNode"):
        camera.SetPosition(np.add(camera.GetPosition(), world) - camera.GetFocalPoint())
        camera.SetFocalPoint(world)
        camera.ResetClippingRange()


def get_layout_id(scene: Any) -> int:
    return register_layouts(scene).GetViewArrangement()


def set_layout(result: SceneResult, layout_id: int | None) -> None:
    """Switch to one of `layout.LAYOUTS`, or to Slicer's four-up layout if `layout_id` is None."""
    layout = register_layouts(result.scene)
    layout.SetViewArrangement(layout_id or layout.SlicerLayoutFourUpView)
    _populate_sequence_views(result)


def align_linked_views(scene: Any) -> None:
    """Copy the red view's slice position to the views of GliomaSeg's layouts."""
    red_view = scene.GetSingletonNode("Red", "vtkMRMLSliceNode")
    for view in get_nodes_by_class(scene, "vtkMRMLSliceNode"):
        if view.GetSingletonTag() in VIEW_GROUPS:
            width, height, _ = view.GetDimensions()
            view.SetFieldOfView(200 * width / height, 200, 1)
            if red_view:
                view.GetSliceToRAS().DeepCopy(red_view.GetSliceToRAS())
                view.UpdateMatrices()


def _populate_sequence_views(result: SceneResult) -> None:
    for view in get_nodes_by_class(result.scene, "vtkMRMLSliceNode"):
        if view_group := VIEW_GROUPS.get(view.GetSingletonTag()):
            view.SetViewGroup(view_group)  # once linked, they would move every view of their group
    for view in _list_slice_nodes(result.scene, "vtkMRMLSliceCompositeNode"):
        if sequence := SEQUENCE_VIEWS.get(view.GetSingletonTag()):
            is_available = sequence in result.record.sequences
            view.SetBackgroundVolumeID(overlays.get_scan_node(result, sequence).GetID() if is_available else None)
        if view.GetSingletonTag() in VIEW_GROUPS:
            view.SetLinkedControl(True)
            view.SetHotLinkedControl(True)
