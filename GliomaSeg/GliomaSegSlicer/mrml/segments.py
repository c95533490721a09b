"""Conversions between a label array and the segments of a segmentation node."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer

from GliomaSegLib.core.labels import SegmentDefinition
from GliomaSegLib.imaging.bounding_box import find_bounding_box
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.label_maps import fit_labels_to_grid, merge_segments
from GliomaSegLib.utils.errors import InputError

from .images import create_image_geometry, get_image_grid, image_to_volume, volume_to_image

LABELMAP = "Binary labelmap"
GEOMETRY = "Reference image geometry"


@dataclass(frozen=True)
class OverlaySegment:
    """A segment that is only displayed, and so has no row in the label schema and no terminology."""

    id: str
    label: int
    name: str
    colour: tuple[float, float, float]


def set_grid(node: Any, grid: Grid) -> None:
    text = slicer.vtkSegmentationConverter.SerializeImageGeometry(create_image_geometry(grid))
    node.GetSegmentation().SetConversionParameter(GEOMETRY, text)


def get_grid(node: Any) -> Grid:
    """Return the grid that the editor paints on. Hardening a transform moves it with the segments."""
    image, text = slicer.vtkOrientedImageData(), node.GetSegmentation().GetConversionParameter(GEOMETRY)
    slicer.vtkSegmentationConverter.DeserializeImageGeometry(text, image, False)
    return get_image_grid(image)


def add_segments(node: Any, labels: Volume, segments: Iterable[SegmentDefinition | OverlaySegment]) -> None:
    """Add `segments`, empty ones included, with fixed IDs and in one shared labelmap layer."""
    image = _create_cropped_image(labels)
    for definition in segments:
        segment = slicer.vtkSegment()
        segment.SetName(definition.name)
        segment.SetColor(*definition.colour)
        segment.SetLabelValue(int(definition.label))
        if isinstance(definition, SegmentDefinition):
            segment.SetTerminology(definition.terminology)
        segment.AddRepresentation(LABELMAP, image)
        node.GetSegmentation().AddSegment(segment, definition.id)


def set_segment_mask(node: Any, segment_id: str, mask: Volume) -> None:
    """Replace the voxels of a segment by the boolean `mask`. Unlike a direct write, this makes the views redraw."""
    image, logic = (
        _create_cropped_image(Volume(mask.array.view(np.uint8), mask.grid)),
        slicer.vtkSlicerSegmentationsModuleLogic,
    )
    other_ids = [other for other in node.GetSegmentation().GetSegmentIDs() if other != segment_id]
    logic.SetBinaryLabelmapToSegment(image, node, segment_id, logic.MODE_REPLACE, image.GetExtent(), False, other_ids)


def show_surfaces(node: Any) -> None:
    """Create closed surfaces with surface nets: Slicer rebuilds them per brush stroke, in a fifth of the time."""
    for parameter in ("Conversion method", "SurfaceNets smoothing"):
        node.GetSegmentation().SetConversionParameter(parameter, "1")
    node.CreateClosedSurfaceRepresentation()


def read_labels(node: Any, grid: Grid) -> np.ndarray:
    masks, source = _read_masks(node), f"'{node.GetName()}'"
    # Segments of one layer are merged within its small extent, so that only one array is padded to `grid`.
    merge_grid = masks[0][2].grid if masks and node.GetSegmentation().GetNumberOfLayers() == 1 else grid
    return fit_labels_to_grid(Volume(merge_segments(masks, merge_grid, source), merge_grid), grid, source)


def write_labels(node: Any, labels: Volume, segments: Iterable[SegmentDefinition]) -> None:
    """Write the voxels that differ from `labels`, the way the editor does, so that its undo covers them.

    A changed voxel is removed from every segment, overlapping ones too, and added to the one of `segments` that has
    its label.
    """
    segmentation = node.GetSegmentation()
    changed = labels.array != read_labels(node, labels.grid)
    old_masks = {
        segment_id: fit_labels_to_grid(mask, labels.grid, f"'{node.GetName()}'")
        for segment_id, _, mask in _read_masks(node)
    }
    new_masks = {segment_id: mask & ~changed for segment_id, mask in old_masks.items()}
    for segment in segments:
        added = changed & (labels.array == segment.label.value)
        if segmentation.GetSegment(segment.id):
            new_masks[segment.id] = new_masks.get(segment.id, False) | added
        elif added.any():  # the user deleted the segment
            add_segments(node, Volume(added * np.uint8(segment.label), labels.grid), [segment])
    for segment_id, mask in new_masks.items():
        if np.any(mask != old_masks.get(segment_id, False)):
            set_segment_mask(node, segment_id, Volume(mask, labels.grid))


def _read_masks(node: Any) -> list[tuple[str, str, Volume]]:
    """Return each segment's ID, name and boolean mask."""
    segmentation, masks = node.GetSegmentation(), []
    if segmentation.GetSourceRepresentationName() != LABELMAP:
        raise InputError(
            f"'{node.GetName()}' is no longer stored as voxels. "
            f"In the Segmentations module, make '{LABELMAP}' its source representation."
        )
    for segment_id in segmentation.GetSegmentIDs():
        segment = segmentation.GetSegment(segment_id)
        if image := segment.GetRepresentation(LABELMAP):
            layer = image_to_volume(image)
            masks.append((segment_id, segment.GetName(), Volume(layer.array == segment.GetLabelValue(), layer.grid)))
    return masks


def _create_cropped_image(labels: Volume) -> Any:
    """Return the nonzero part of `labels` as an extent of its grid: Slicer compares geometries by their origins."""
    image, grid = volume_to_image(labels.crop(find_bounding_box(labels.array) or (slice(0, 1),) * 3)), labels.grid
    image_grid = get_image_grid(image)
    start = np.round(grid.lps_to_index(image_grid.affine[:3, 3])).astype(int)
    image.SetExtent(
        [
            int(end)
            for low, size in zip(start[::-1], image_grid.shape[::-1], strict=True)
            for end in (low, low + size - 1)
        ]
    )
    image.SetOrigin(create_image_geometry(grid).GetOrigin())
    return image
