"""Updates each result's table after an edit, and removes its nodes when it is deleted."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import slicer
import vtk

from .mrml.nodes import get_nodes_by_class
from .mrml.scene_format import RESULT_ATTRIBUTE

Defer = Callable[[Callable[[], None]], object]
"""Schedules a callback for after the current event, which coalesces the many events of a brush stroke."""


class ResultObserver:
    def __init__(self, scene: Any, defer: Defer) -> None:
        self.scene = scene
        self.listeners: list[Callable[[Any], None]] = []
        self._defer = defer
        self._is_ignoring = False
        self._node_tags: dict[Any, list[int]] = {}
        self._edited_nodes: set[Any] = set()
        events = (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndImportEvent, scene.EndCloseEvent)
        self._tags = [scene.AddObserver(event, self._update_observers) for event in events]
        self._tags.append(scene.AddObserver(scene.NodeAboutToBeRemovedEvent, self._handle_removal))
        self._update_observers()

    def close(self) -> None:
        for tag in self._tags:
            self.scene.RemoveObserver(tag)
        for node in list(self._node_tags):
            self._remove_observers(node)

    @contextmanager
    def ignore_edits(self) -> Iterator[None]:
        """Ignore the events of a change that alters no voxel, such as creating surfaces."""
        self._is_ignoring = True
        try:
            yield
        finally:
            self._is_ignoring = False

    def _update_observers(self, *_: object) -> None:
        results = {
            node
            for node in get_nodes_by_class(self.scene, "vtkMRMLSegmentationNode")
            if node.GetAttribute(RESULT_ATTRIBUTE)
        }
        for node in self._node_tags.keys() - results:
            self._remove_observers(node)
        segmentation_class = slicer.vtkSegmentation
        events = (
            segmentation_class.SourceRepresentationModified,
            segmentation_class.SegmentModified,
            segmentation_class.SegmentAdded,
            segmentation_class.SegmentRemoved,
        )
        for node in results - self._node_tags.keys():
            self._node_tags[node] = [node.AddObserver(event, self._handle_edit) for event in events]

    def _remove_observers(self, node: vtk.vtkObject) -> None:
        for tag in self._node_tags.pop(node):
            node.RemoveObserver(tag)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _handle_removal(self, scene: Any, _: object, node: Any) -> None:
        """Remove a deleted result's nodes: its review data holds the patient's images, and must not be orphaned."""
        if node.GetAttribute(RESULT_ATTRIBUTE) and not (scene.IsClosing() or scene.IsRestoring()):
            from .display import overlays
            from .mrml.scene_result import SceneResult

            owned_nodes = SceneResult(node).list_owned_nodes() + overlays.list_temporary_nodes(SceneResult(node))

            def remove_orphans() -> None:
                copies = map(SceneResult, get_nodes_by_class(scene, "vtkMRMLSegmentationNode"))
                for owned_node in set(owned_nodes).difference(*(copy.list_owned_nodes() for copy in copies)):
                    if scene.IsNodePresent(owned_node):
                        scene.RemoveNode(owned_node)

            self._defer(remove_orphans)

    def _handle_edit(self, node: Any, _: object) -> None:
        if self._is_ignoring:
            return
        is_first = not self._edited_nodes
        self._edited_nodes.add(node)
        if is_first:
            self._defer(self._refresh_results)

    def _refresh_results(self) -> None:
        from .mrml.scene_result import SceneResult  # imports SimpleITK, which would delay Slicer's start-up

        edited, self._edited_nodes = self._edited_nodes, set()
        for node in edited & self._node_tags.keys():
            SceneResult(node).update_table()
            for listener in self.listeners:
                listener(node)
