"""The worklist's study that is in the scene."""

from typing import TYPE_CHECKING, Any

import slicer

from GliomaSegLib.core.result import Result
from GliomaSegLib.io.result_directory import has_user_edits
from GliomaSegLib.utils.errors import InputError

from ..mrml.scans import add_scan_node
from ..mrml.scene_result import SceneResult
from ..mrml.study_selection import get_result_inputs, list_result_inputs
from ..worklist_item import WorklistItem

if TYPE_CHECKING:
    from ..review_queue import ReviewQueue, StudyContent
    from .panel import Panel


class OpenStudy:
    def __init__(self, panel: "Panel", queue: "ReviewQueue", item: WorklistItem, content: "StudyContent") -> None:
        """Add the scans of `content` to the scene, and its result if it has one."""
        self._panel, self._queue, self._scene = panel, queue, panel.logic.scene
        self.item, self.scan_files = item, content.files
        self.scan_nodes = {
            sequence: add_scan_node(self._scene, f"{item.name} {sequence.display_name}", volume)
            for sequence, volume in content.scans.items()
        }
        panel.study_tracker.ignore_nodes(self.scan_nodes.values())
        self._result_node: Any = None
        if stored := content.stored:
            inputs = {name: node for name, node in self.scan_nodes.items() if name in stored.result.record.sequences}
            self._result_node = panel.storage.add(stored, item.name, inputs).node

    @property
    def stored_result(self) -> SceneResult | None:
        """The result of the study's directory, unless it was deleted or has been saved to another one since."""
        if not (self._result_node and self._scene.IsNodePresent(self._result_node)):
            return None
        result = SceneResult(self._result_node)
        return result if self._panel.storage.get_directory(result) == self.item.directory.resolve() else None

    @property
    def is_selected(self) -> bool:
        """Whether the current result is this study's, or was segmented from its scans since."""
        if not (result := self._panel.logic.result):
            return False
        inputs = set(get_result_inputs(result.node).values())
        return result.node is self._result_node or bool(inputs and inputs <= set(self.scan_nodes.values()))

    def save_edits(self) -> None:
        """Write the stored result, if it has changed."""
        if result := self.stored_result:
            current = result.to_result()
            if self._panel.storage.has_unsaved_changes(result, current):
                self._save_result(result, current)

    def save_as_reviewed(self, result: SceneResult) -> None:
        """Mark `result` as reviewed, and make it the study's stored result."""
        current, previous = result.to_result().mark_reviewed(), self.stored_result
        is_replacing = not previous or previous.node is not result.node
        self._save_result(result, current, overwrite=is_replacing and self._confirm_overwrite())
        result.set_record(current.record)
        if previous and is_replacing:
            self._scene.RemoveNode(previous.node)
        self._result_node = result.node

    def close(self) -> None:
        """Save the study and remove its nodes, so that memory does not grow with the number of studies."""
        self.save_edits()
        logic = self._panel.logic
        if result := self.stored_result:
            if logic.result and logic.result.node is result.node:
                logic.select_result(None)
                self._panel.editor.attach(None)
            self._scene.RemoveNode(result.node)
        for node in set(self.scan_nodes.values()).difference(*list_result_inputs(self._scene)):
            if self._scene.IsNodePresent(node):
                self._scene.RemoveNode(node)

    def _confirm_overwrite(self) -> bool:
        """Return whether the study's directory has edits. Raise `InputError` unless the user agrees to replace them."""
        self.save_edits()
        if not has_user_edits(self.item.directory):
            return False
        question = f"{self.item.name} already has an edited or reviewed mask. Replace it by the current result?"
        if not slicer.util.confirmYesNoDisplay(question):
            raise InputError("Nothing was saved. To keep both masks, save this result in another folder, under Export.")
        return True

    def _save_result(self, result: SceneResult, current: Result, *, overwrite: bool = False) -> None:
        self._panel.storage.save(result, current, self.item.directory, overwrite=overwrite)
        self._queue.record_save(self.item)
