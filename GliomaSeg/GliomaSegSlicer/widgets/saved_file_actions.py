"""The Study step's buttons that open a saved result, recovered edits or a reference mask."""

import shutil
import time
from pathlib import Path

import qt
import slicer

from ..mask_files import MASK_FILE_FILTER, read_mask
from ..mrml.scans import match_scan_nodes
from ..mrml.scene_result import SceneResult
from ..storage import read_recovery_name
from .section import Section, fill_combo_box


class SavedFileActions:
    def __init__(self, section: Section) -> None:
        self._section, self.panel, self.logic, self.ui = section, section.panel, section.logic, section.ui
        ui = section.ui
        section.connect_action(ui.openResultButton, "clicked()", self._open_result)
        section.connect_action(ui.referenceButton, "clicked()", self._toggle_reference)
        section.connect_action(ui.restoreButton, "clicked()", self._restore_edits)
        section.connect_action(ui.discardButton, "clicked()", self._discard_edits)

    def update_widgets(self) -> None:
        ui = self.ui
        ui.referenceButton.enabled = bool(self.logic.result)
        ui.referenceButton.text = "No reference" if self.panel.summary.reference else "Reference..."
        self._list_recovered_edits()

    def browse_mask(self, caption: str) -> Path | None:
        name = qt.QFileDialog.getOpenFileName(self.panel.widget, caption, "", MASK_FILE_FILTER)
        return Path(name) if name else None

    def _list_recovered_edits(self) -> None:
        titles = {
            str(directory): f"Unsaved: {read_recovery_name(directory)}, "
            + time.strftime("%d %b %H:%M", time.localtime(directory.stat().st_mtime))
            for directory in self.panel.storage.list_recovery_directories()
        }
        fill_combo_box(self.ui.recoveryInput, titles)
        self.ui.recoveryFrame.visible = bool(titles)

    def _restore_edits(self) -> None:
        self.panel.ensure_packages()
        self._select_opened_result(self.panel.storage.restore(Path(self.ui.recoveryInput.currentData)))

    def _discard_edits(self) -> None:
        if slicer.util.confirmYesNoDisplay("Delete these unsaved edits for good?"):
            shutil.rmtree(self.ui.recoveryInput.currentData)

    def _open_result(self) -> None:
        if directory := qt.QFileDialog.getExistingDirectory(self.panel.widget, "Choose a result folder"):
            self.panel.ensure_packages()
            self._select_opened_result(self.panel.storage.open(Path(directory)))

    def _select_opened_result(self, result: SceneResult) -> None:
        """Select `result`, with the selected scans as its inputs if it was computed from them."""
        if not result.reference:
            result.set_inputs(match_scan_nodes(result.to_result(), self.logic.parameter_node.volumes))
        self.logic.select_result(result.node)

    def _toggle_reference(self) -> None:
        if self.panel.summary.reference:
            self.panel.summary.set_reference(None)
        elif path := self.browse_mask("Choose a reference mask"):
            self.panel.ensure_packages()
            self.panel.summary.set_reference(
                read_mask(path, self._section.result.to_result(), slicer.util.confirmYesNoDisplay)
            )
