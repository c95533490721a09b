"""Review layers as temporary nodes: created on demand and never saved, since the result can recreate them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from GliomaSegLib.core.labels import LABEL_SCHEMA, Region
from GliomaSegLib.core.scan_geometry import compute_scan_transform
from GliomaSegLib.core.sequences import SEQUENCE_DISPLAY_NAMES, SequenceName
from GliomaSegLib.core.tissues import TISSUES
from GliomaSegLib.imaging.bounding_box import find_bounding_box
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.inference.parcellation import PARCELLATION_LAYER, get_parcellation, has_parcellation
from GliomaSegLib.io.review_layers import compute_display_window, compute_subtraction
from GliomaSegLib.utils.errors import InputError

from ..mrml.images import create_ijk_to_ras_matrix, read_node, write_node
from ..mrml.nodes import get_nodes_by_class
from ..mrml.scene_format import INPUT_ROLES
from ..mrml.scene_result import SceneResult
from ..mrml.segments import OverlaySegment, add_segments, set_segment_mask

OWNER_REFERENCE_ROLE, ROLE_ATTRIBUTE = "GliomaSegResult", "GliomaSeg.Role"
OVERLAY, REFERENCE, CANDIDATE, PREVIEW = "overlay", "reference", "candidate", "preview"
"""The roles of the nodes that show the chosen overlay, the reference mask, a candidate, and a click's preview."""
OUTLINES, UNCERTAINTY, SUBTRACTION = "outlines", "disagreement", "subtraction"
Colour = tuple[float, float, float]
TISSUE_COLOURS = ((0.3, 0.5, 1.0), (0.6, 0.45, 0.6), (0.95, 0.95, 0.85), (0.1, 0.9, 0.9))
OUTLINE_COLOURS = {Region.WT: (0.3, 0.6, 1.0), Region.TC: (1.0, 0.4, 1.0)}
REFERENCE_COLOURS = {Region.WT: (0.6, 1.0, 1.0), Region.TC: (1.0, 0.7, 0.85), Region.ET: (1.0, 0.55, 0.1)}
UNCERTAINTY_LEGEND = {"Slightly uncertain": (0.49, 0.01, 0.66), "Very uncertain": (0.94, 0.98, 0.13)}
"""The colours of the Plasma table at the threshold and at the top of the window."""
OVERLAY_TITLES = {
    OUTLINES: "Tumour and core",
    UNCERTAINTY: "Uncertainty",
    "automatic": "Before my edits",
    "unprocessed": "Before clean-up",
    "vote": "Before edge fitting",
    PARCELLATION_LAYER: "Brain tissues",
    "brain": "Brain outline",
}


def get_overlay_titles(result: SceneResult) -> dict[str, str]:
    """Return the title of each overlay that `result` has, by name."""
    names = {OUTLINES, *result.layers, *([PARCELLATION_LAYER] if has_parcellation(result.layers) else [])}
    return {name: title for name, title in OVERLAY_TITLES.items() if name in names}


def get_scan_titles(result: SceneResult) -> dict[str, str]:
    """Return the title of each greyscale image that `result` has, by name."""
    titles = {str(name): title for name, title in SEQUENCE_DISPLAY_NAMES.items() if name in result.layers}
    has_subtraction = SequenceName.T1 in titles and SequenceName.T1CE in titles
    return titles | ({SUBTRACTION: "T1ce - T1"} if has_subtraction else {})


def get_scan_node(result: SceneResult, sequence: SequenceName) -> Any:
    """Return a node of `sequence` that is aligned with `result`: its input, or else its 8-bit review layer.

    A registered input is shown by a second node that shares its voxels, so the user's node does not move.
    """
    original, reference = result.node.GetNodeReference(INPUT_ROLES[sequence]), result.reference
    registration = compute_scan_transform(result.record.preprocessing_steps, sequence)
    if original and np.array_equal(registration, np.eye(4)):
        return original
    if node := find_temporary_node(result, sequence):
        return node
    if not (original and reference):
        return get_layer_node(result, sequence)
    volume, to_node = read_node(original, reference), result.result_to_node
    grid = volume.grid.apply_transform(to_node @ registration @ np.linalg.inv(to_node))
    node = _create_temporary_node(result, "vtkMRMLScalarVolumeNode", f"{sequence.display_name}, aligned", sequence)
    if original.GetParentTransformNode() is reference.GetParentTransformNode():
        node.SetIJKToRASMatrix(create_ijk_to_ras_matrix(grid))
        node.SetAndObserveImageData(original.GetImageData())
    else:  # `read_node` may have resampled it
        write_node(node, Volume(volume.array, grid))
    return node


def get_layer_node(result: SceneResult, name: str) -> Any:
    if node := find_temporary_node(result, name):
        return node
    volume = compute_subtraction(result.layers) if name == SUBTRACTION else result.layers[name]
    assert volume
    title = (OVERLAY_TITLES | get_scan_titles(result))[name]
    node = _create_temporary_node(result, "vtkMRMLScalarVolumeNode", title, name)
    write_node(node, Volume(volume.array, result.to_node_grid(volume.grid)))
    display = node.GetDisplayNode()
    display.AutoWindowLevelOff()
    if name in SEQUENCE_DISPLAY_NAMES:
        display.SetWindowLevelMinMax(*compute_display_window(volume))
    else:
        display.SetWindowLevelMinMax(*((0, 60) if name == UNCERTAINTY else (-1, 5)))
    if name == UNCERTAINTY:
        display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeFilePlasma.txt")
        display.SetThreshold(15, 255)
        display.ApplyThresholdOn()
    return node


def show_overlay(result: SceneResult, name: str) -> dict[str, Colour]:
    """Show the overlay `name` of `get_overlay_titles`, or none if it is empty. Return its legend."""
    remove_temporary_node(result, OVERLAY)
    uncertainty = get_layer_node(result, name) if name == UNCERTAINTY else None
    for view in get_nodes_by_class(result.scene, "vtkMRMLSliceCompositeNode"):
        view.SetForegroundVolumeID(uncertainty.GetID() if uncertainty else None)
        view.SetForegroundOpacity(0.7 if uncertainty else 0)
    if not name or uncertainty:
        return UNCERTAINTY_LEGEND if uncertainty else {}
    if name in (PARCELLATION_LAYER, "brain"):
        names = TISSUES[1:] if name == PARCELLATION_LAYER else ("Brain",)
        legend = dict(zip(names, TISSUE_COLOURS, strict=False))
        layer = get_parcellation(result.layers) if name == PARCELLATION_LAYER else result.layers[name]
        node = show_masks(result, OVERLAY, layer, legend)
        node.GetDisplayNode().SetVisibility2DFill(name == PARCELLATION_LAYER)
        return legend
    try:
        labels = result.read_labels() if name == OUTLINES else result.layers[name]
    except InputError:  # the volumes table shows the reason, and the outlines return with the next valid edit
        return {}
    colours = {
        region: OUTLINE_COLOURS[region] for region in OUTLINE_COLOURS if result.record.has_t1ce or region is Region.WT
    }
    show_regions(result, OVERLAY, labels, colours)
    return {region.display_name: colour for region, colour in colours.items()}


def show_regions(result: SceneResult, role: str, labels: Volume, colours: Mapping[Region, Colour]) -> Any:
    """Outline each region of `colours` in `labels`, replacing the node of `role`. Return the new node."""
    node = _create_outline_node(result, role)
    labels = labels.crop(find_bounding_box(labels.array) or (slice(0, 1),) * 3)
    for region, colour in colours.items():
        mask = LABEL_SCHEMA.compute_mask(labels.array, region)
        segment = OverlaySegment(region.value, 1, region.display_name, colour)
        add_segments(node, Volume(mask.view(np.uint8), result.to_node_grid(labels.grid)), [segment])
    return node


def show_masks(result: SceneResult, role: str, labels: Volume, colours: Mapping[str, Colour]) -> Any:
    """Outline the values 1, 2, ... of `labels` as the segments that `colours` names. Return the node of `role`."""
    node = _create_outline_node(result, role)
    segments = [OverlaySegment(name, label, name, colour) for label, (name, colour) in enumerate(colours.items(), 1)]
    add_segments(node, Volume(labels.array.astype(np.uint8), result.to_node_grid(labels.grid)), segments)
    return node


def show_preview(result: SceneResult, mask: Volume, colour: Colour) -> None:
    """Show `mask`, the voxels that a click would change. The node is reused, since a drag updates it often."""
    red, green, blue = ((channel + 1) / 2 for channel in colour)  # paler than the segment that it would join
    if node := find_temporary_node(result, PREVIEW):
        set_segment_mask(node, PREVIEW, Volume(mask.array, result.to_node_grid(mask.grid)))
        node.GetSegmentation().GetSegment(PREVIEW).SetColor(red, green, blue)
    else:
        show_masks(result, PREVIEW, mask, {PREVIEW: (red, green, blue)}).GetDisplayNode().SetVisibility2DFill(True)


def set_masks_visible(result: SceneResult, visible: bool) -> None:
    """Show or hide the result's segments and every overlay over them."""
    for node in (result.node, *list_temporary_nodes(result)):
        if node.IsA("vtkMRMLSegmentationNode"):
            node.SetDisplayVisibility(visible)
    if uncertainty := find_temporary_node(result, UNCERTAINTY):
        for view in get_nodes_by_class(result.scene, "vtkMRMLSliceCompositeNode"):
            if view.GetForegroundVolumeID() == uncertainty.GetID():
                view.SetForegroundOpacity(0.7 if visible else 0)


def find_temporary_node(result: SceneResult, role: str) -> Any:
    """Return the temporary node of `result` that has `role`, or None."""
    return next((node for node in list_temporary_nodes(result) if node.GetAttribute(ROLE_ATTRIBUTE) == role), None)


def remove_temporary_nodes(result: SceneResult) -> None:
    for node in list_temporary_nodes(result):
        remove_temporary_node(result, node.GetAttribute(ROLE_ATTRIBUTE))


def list_temporary_nodes(result: SceneResult) -> list[Any]:
    """Return the temporary nodes. `result` never references them: a saved ID could later resolve to another node."""
    nodes = get_nodes_by_class(result.scene, "vtkMRMLDisplayableNode")
    return [
        node
        for node in nodes
        if node.GetNodeReference(OWNER_REFERENCE_ROLE) is result.node and not node.GetSaveWithScene()
    ]


def _create_outline_node(result: SceneResult, role: str) -> Any:
    remove_temporary_node(result, role)
    node = _create_temporary_node(result, "vtkMRMLSegmentationNode", role, role)
    node.SetHideFromEditors(True)
    node.GetDisplayNode().SetVisibility3D(False)
    node.GetDisplayNode().SetVisibility2DFill(False)
    node.GetDisplayNode().SetSliceIntersectionThickness(2)
    return node


def _create_temporary_node(result: SceneResult, class_name: str, title: str, role: str) -> Any:
    node = result.scene.AddNewNodeByClass(class_name, f"{result.node.GetName()}: {title}")
    node.CreateDefaultDisplayNodes()
    for owned_node in (node, node.GetDisplayNode()):
        owned_node.SetSaveWithScene(False)
    node.SetAndObserveTransformNodeID(result.node.GetTransformNodeID())
    node.SetNodeReferenceID(OWNER_REFERENCE_ROLE, result.node.GetID())
    node.SetAttribute(ROLE_ATTRIBUTE, str(role))
    return node


def remove_temporary_node(result: SceneResult, role: str) -> None:
    if node := find_temporary_node(result, role):
        for owned_node in (node.GetDisplayNode(), node):
            result.scene.RemoveNode(owned_node)
