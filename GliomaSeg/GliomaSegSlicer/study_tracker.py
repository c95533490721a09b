"""Keeping the selectors and the open result on the study that the user has loaded or is viewing."""

from collections.abc import Callable, Iterable
from typing import Any

from .display.layout import VIEW_GROUPS
from .logic import SegmentationLogic
from .mrml.dicom import get_dicom_identity
from .mrml.nodes import get_nodes_by_class
from .mrml.study_selection import get_study_key, group_by_study, infer_sequences, list_result_inputs, list_scan_nodes
from .parameter_node import MASK


class StudyTracker:
    def __init__(self, logic: SegmentationLogic, schedule_update: Callable[[], object]) -> None:
        """`schedule_update` must call `update` once the current event has been handled."""
        self._logic = logic
        self._schedule_update = schedule_update
        self._known_ids: set[str] = set()
        self._inferred_ids: dict[str, str] = {}
        """The selection after the last update. If it differs now, the user has chosen by hand."""
        self._loading_tags: list[tuple[Any, int]] = []

    def reset(self) -> None:
        """Clear the known volume IDs, which Slicer reuses after the scene is closed."""
        self._known_ids, self._inferred_ids = set(), {}
        self._observe_loading([])

    def ignore_nodes(self, nodes: Iterable[Any]) -> None:
        """Exclude `nodes`, which the panel has loaded and selected itself, from the next `update`."""
        self._known_ids.update(node.GetID() for node in nodes)

    def update(self) -> bool:
        """Update the selection for the volumes loaded since the last call, and return whether there were any."""
        parameter_node, nodes = self._logic.parameter_node, list_scan_nodes(self._logic.scene)
        loading_nodes = _find_loading_nodes(self._logic.scene, nodes)
        self._observe_loading(loading_nodes)
        loaded_nodes = [node for node in nodes if node not in loading_nodes]
        new_nodes = [node for node in loaded_nodes if node.GetID() not in self._known_ids]
        self._known_ids = {node.GetID() for node in loaded_nodes}
        selected_nodes = set(parameter_node.volumes.values())
        if not new_nodes or selected_nodes.intersection(new_nodes):  # a saved scene brings its own selection
            return False
        foreign_nodes = [node for node in new_nodes if not self._is_in_selected_dicom_study(node)]
        studies = group_by_study(foreign_nodes)
        if studies or any(map(get_study_key, foreign_nodes)):  # a filter's output has no key, and is no new study
            self._logic.select_result(None)
        selected_keys = set(map(get_study_key, selected_nodes))
        # A directory can hold several studies, so a second scan of a sequence also starts a new study.
        if any(
            key not in selected_keys or study.keys() & parameter_node.volumes.keys() for key, study in studies.items()
        ):
            parameter_node.set_inputs({})
            parameter_node.infer_inputs(foreign_nodes)
        elif self._logic.result:
            return True
        elif not foreign_nodes and self._get_selected_ids() == self._inferred_ids:  # a later series may rank higher
            study_nodes = list(filter(self._is_in_selected_dicom_study, loaded_nodes))
            parameter_node.set_inputs(infer_sequences(study_nodes, ()), parameter_node[MASK])
        else:
            is_inferred = self._get_selected_ids() == self._inferred_ids
            parameter_node.infer_inputs(new_nodes)
            if not is_inferred:
                return True
        self._inferred_ids = self._get_selected_ids()
        return True

    def find_unselected_background(self) -> Any:
        """Return a volume that the slice views show and that may be of another study than the selected one, or None."""
        scene, selected_nodes = self._logic.scene, set(self._logic.parameter_node.volumes.values())
        shown_ids = {
            view.GetBackgroundVolumeID()
            for view in get_nodes_by_class(scene, "vtkMRMLSliceCompositeNode")
            if view.GetSingletonTag() not in VIEW_GROUPS
        }
        is_segmented = selected_nodes in list_result_inputs(scene)
        for node in list_scan_nodes(scene):
            if node.GetID() not in shown_ids or node in selected_nodes or self._is_in_selected_dicom_study(node):
                continue
            if is_segmented or get_study_key(node) not in map(get_study_key, selected_nodes):
                return node
        return None

    def _get_selected_ids(self) -> dict[str, str]:
        return {sequence: node.GetID() for sequence, node in self._logic.parameter_node.volumes.items()}

    def _is_in_selected_dicom_study(self, node: Any) -> bool:
        identity = get_dicom_identity(node)[0]
        return bool(identity) and identity in map(get_study_key, self._logic.parameter_node.volumes.values())

    def _observe_loading(self, nodes: list[Any]) -> None:
        for node, tag in self._loading_tags:
            node.RemoveObserver(tag)
        self._loading_tags = [
            (node, node.AddObserver(event, lambda *_: self._schedule_update()))
            for node in nodes
            for event in (node.ImageDataModifiedEvent, node.ReferenceAddedEvent)
        ]


def _find_loading_nodes(scene: Any, nodes: list[Any]) -> list[Any]:
    """Return the `nodes` that still lack their voxels or their file name: Slicer can process events during a load.

    Its volume reader adds the storage node, then the volume, and only then links them.
    """
    linked_storage_nodes = {node.GetStorageNode() for node in get_nodes_by_class(scene, "vtkMRMLVolumeNode")}
    last_storage_nodes = get_nodes_by_class(scene, "vtkMRMLVolumeArchetypeStorageNode")[-1:]
    is_link_pending = not linked_storage_nodes.issuperset(last_storage_nodes)
    return [node for node in nodes if not node.GetImageData() or (is_link_pending and not node.GetStorageNode())]
