"""Two visits side by side in linked views, aligned, with growth and shrinkage in colour."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from GliomaSegLib.analysis.followup.alignment import CHANGE_COLOURS, VoxelChange, compute_change_map
from GliomaSegLib.analysis.followup.timeline import FollowUp, Timepoint
from GliomaSegLib.core.diameters import LesionKind
from GliomaSegLib.core.labels import Region
from GliomaSegLib.core.sequences import select_sequence
from GliomaSegLib.imaging.grid import LPS_TO_RAS
from GliomaSegLib.imaging.head_frame import compute_head_frame
from GliomaSegLib.imaging.volume import Volume

from ..mrml.images import write_node
from ..mrml.segments import OverlaySegment, add_segments
from ..mrml.unsaved_nodes import UnsavedNodes
from .visit_layout import LAYOUT_ID, VIEW_TAGS, register_visit_layout

ORIGIN_LPS = np.array([0.0, 0.0, 2000.0])
"""The aligned visits are placed here, away from the scene's other masks and markups, which every view would show."""
FIELD_MM = 190
CHANGE_NAMES = {VoxelChange.UNCHANGED: "Unchanged", VoxelChange.GROWTH: "Growth", VoxelChange.SHRINKAGE: "Shrinkage"}


class VisitViews:
    def __init__(self, scene: Any) -> None:
        self.scene, self._nodes = scene, UnsavedNodes(scene)
        self.scan_nodes: list[Any] = []
        self.mask_nodes: list[Any] = []
        self._previous_layout_id: int | None = None
        self._baseline_to_views, self._focus_lps = np.eye(4), ORIGIN_LPS
        self._fitted_followup: Callable[[], FollowUp | None] = lambda: None
        """A weak reference to the follow-up to which the views were last fitted."""

    def show(
        self, followup: FollowUp, visits: tuple[Timepoint, Timepoint], region: Region, *, has_change: bool
    ) -> None:
        """Show `region` of the two `visits`. Unless `has_change`, outline it without colouring what differs."""
        self.remove_nodes()
        layout = register_visit_layout(self.scene)
        if layout.GetViewArrangement() != LAYOUT_ID:
            self._previous_layout_id = layout.GetViewArrangement()
            layout.SetViewArrangement(LAYOUT_ID)
        frame = compute_head_frame(followup.timepoints[0].result.layers["brain"])
        self._baseline_to_views[:3, :3] = rotation = frame.axes[:, ::-1].T
        self._baseline_to_views[:3, 3] = ORIGIN_LPS - rotation @ frame.centre_lps
        earlier, later = (self._align_volume(visit.result.labels, visit) for visit in visits)
        changes = compute_change_map(earlier, later, np.eye(4), region)
        for visit, view, absent in zip(
            visits, self._list_views("vtkMRMLSliceNode"), (VoxelChange.GROWTH, VoxelChange.SHRINKAGE), strict=True
        ):
            self.scan_nodes.append(self._add_scan(visit, visits, region))
            if visit is visits[1] and has_change:
                self.mask_nodes.append(self._add_mask(changes, list(VoxelChange), view))
            else:
                outline = (changes.array != 0) & (changes.array != absent.value)
                self.mask_nodes.append(
                    self._add_mask(Volume(outline.view(np.uint8), changes.grid), [VoxelChange.UNCHANGED], view)
                )
        areas = np.count_nonzero(
            changes.array > (VoxelChange.UNCHANGED.value if changes.array.max() > 1 else 0), (1, 2)
        )
        indices = np.argwhere(changes.array[areas.argmax()])
        if len(indices):  # the slice with the most change
            self._focus_lps = changes.grid.index_to_lps(np.array([areas.argmax(), *indices.mean(axis=0)]))
        self.attach_views(force_fit=followup is not self._fitted_followup())
        self._fitted_followup = weakref.ref(followup)

    def attach_views(self, *, force_fit: bool = False) -> None:
        """Restore the views' content and position, which the panel's controls for a single result also set."""
        views = self._list_views("vtkMRMLSliceNode")
        composites = self._list_views("vtkMRMLSliceCompositeNode")
        for view, composite, scan in zip(views, composites, self.scan_nodes, strict=True):
            view.SetViewGroup(LAYOUT_ID)
            composite.SetBackgroundVolumeID(scan.GetID())
            composite.SetForegroundVolumeID(None)
            composite.SetLinkedControl(True)
            composite.SetHotLinkedControl(True)
            if force_fit or abs(view.GetSliceToRAS().GetElement(2, 3) - ORIGIN_LPS[2]) > FIELD_MM:
                view.SetOrientationToAxial()
                width, height, _ = view.GetDimensions()
                scale = FIELD_MM / max(1, min(1.2 * width, height))
                view.SetFieldOfView(width * scale, height * scale, 1)
                view.JumpSliceByCentering(*ORIGIN_LPS)
                view.JumpSliceByOffsetting(*LPS_TO_RAS[:3, :3] @ self._focus_lps)

    def jump_to_point(self, visit: Timepoint, point_lps: np.ndarray) -> None:
        """Move both views to the slice of a point of `visit`."""
        point = LPS_TO_RAS @ self._baseline_to_views @ visit.to_baseline @ [*point_lps, 1]
        for view in self._list_views("vtkMRMLSliceNode"):
            view.JumpSliceByOffsetting(*point[:3])

    def hide(self) -> None:
        """Remove the visits, and return to the previous layout."""
        self.remove_nodes()
        layout = self.scene.GetFirstNodeByClass("vtkMRMLLayoutNode")
        if layout and layout.GetViewArrangement() == LAYOUT_ID:
            layout.SetViewArrangement(self._previous_layout_id or layout.SlicerLayoutFourUpView)

    def _list_views(self, class_name: str) -> list[Any]:
        return [self.scene.GetSingletonNode(tag, class_name) for tag in VIEW_TAGS]

    def _align_volume(self, volume: Volume, visit: Timepoint) -> Volume:
        return Volume(volume.array, volume.grid.apply_transform(self._baseline_to_views @ visit.to_baseline))

    def _add_scan(self, visit: Timepoint, visits: tuple[Timepoint, Timepoint], region: Region) -> Any:
        """Both `visits` get the window of the earlier, since their layers are normalized alike."""
        kind = LesionKind.NON_ENHANCING if region is Region.WT else LesionKind.ENHANCING
        sequence = select_sequence(kind.sequence_preference, visit.result.record.sequences)
        layer = visit.result.layers[sequence]
        node = self._nodes.add("vtkMRMLScalarVolumeNode", f"Visit {visit.number} {sequence.display_name}")
        node.GetDisplayNode().AutoWindowLevelOff()
        samples = visits[0].result.layers.get(sequence, layer).array[::3, ::3, ::3]
        node.GetDisplayNode().SetWindowLevelMinMax(*np.percentile(samples[samples > 0], (0.5, 99.9)))
        write_node(node, self._align_volume(layer, visit))
        return node

    def _add_mask(self, labels: Volume, changes: list[VoxelChange], view: Any) -> Any:
        node = self._nodes.add("vtkMRMLSegmentationNode", "Change")
        segments = [OverlaySegment(kind.name, kind.value, CHANGE_NAMES[kind], CHANGE_COLOURS[kind]) for kind in changes]
        add_segments(node, labels, segments)
        display = node.GetDisplayNode()
        display.SetViewNodeIDs([view.GetID()])
        display.SetOpacity2DFill(0.45)
        display.SetSegmentVisibility2DFill(VoxelChange.UNCHANGED.name, False)
        return node

    def remove_nodes(self) -> None:
        self._nodes.remove()
        self.scan_nodes, self.mask_nodes = [], []
