"""The Study step: choosing and segmenting the scans, and starting from a mask."""

import time
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer

from GliomaSegLib.core.display_text import INTENDED_USE
from GliomaSegLib.core.options import MethodName
from GliomaSegLib.core.sequences import SEQUENCES, SequenceName
from GliomaSegLib.utils.errors import InputError

from .. import dependencies
from ..display import views
from ..mask_files import read_mask
from ..mrml.scene_result import SceneResult
from ..parameter_node import MASK, RESULT
from .saved_file_actions import SavedFileActions
from .section import NODE_ACTIVATED, Step, fill_combo_box, set_label_text

OPTION_TITLES: dict[str, dict[Any, str]] = {
    "method": {
        MethodName.ENSEMBLE: "Standard: three networks",
        MethodName.FAST: "Fast: one network",
        MethodName.MULTIVIEW: "Three views",
    },
    "device": {"auto": "Automatic", "cpu": "CPU", "cuda": "NVIDIA GPU", "mps": "Apple GPU"},
    "fusion": {"tuned": "Tuned with the model", "paper": "As in the paper"},
    "small_enhancing": {"confident": "Keep if confident", "paper": "Relabel, as in the paper", "keep": "Keep"},
}
BOOLEAN_OPTIONS = ("crf", "bias_correction")
SPECULATION_DELAY_MS = 50
"""How long a selection must be unchanged before the worker segments it speculatively."""


class StudyStep(Step):
    title = "Study"
    ui_file = "Study.ui"
    message_name = "runMessage"
    requires_result = False

    def set_up(self) -> None:
        ui, parameter_node = self.ui, self.logic.parameter_node
        self._message_fingerprint: list[object] = []
        self._start_time, self._elapsed_seconds = time.monotonic(), 0
        self._start_mask_path: Path | None = None
        """The mask to start from once the current run completes."""
        self.timer = qt.QTimer(ui.segmentButton)
        self.timer.interval = 20
        self.timer.connect("timeout()", self._poll_result)
        self.speculation_timer = qt.QTimer(ui.segmentButton)
        self.speculation_timer.setSingleShot(True)
        self.speculation_timer.connect("timeout()", self.logic.start_speculative_run)
        ui.intendedUseLabel.text = INTENDED_USE
        for role in (*SEQUENCES, MASK):
            self.connect_action(self._get_widget(role), NODE_ACTIVATED, partial(self._select_node, role))
        for name, titles in OPTION_TITLES.items():
            fill_combo_box(self._get_widget(name), titles)
            self.connect_action(
                self._get_widget(name), "activated(int)", partial(self._set_option, name, "currentData")
            )
        for name in BOOLEAN_OPTIONS:
            self.connect_action(self._get_widget(name), "clicked()", partial(self._set_option, name, "checked"))
        self.connect_action(
            ui.modelsInput,
            "editingFinished()",
            lambda: parameter_node.set_option("models", ui.modelsInput.text or None),
        )
        self.connect_action(ui.modelsButton, "clicked()", self._browse_models)
        self.connect_action(ui.gpuButton, "clicked()", self._install_gpu_support)
        self.connect_action(ui.segmentButton, "clicked()", self._start_or_cancel)
        self.connect_action(ui.swapButton, "clicked()", self._swap_sequences)
        self.connect_action(ui.overrideButton, "clicked()", self._override_checks)
        self.connect_action(ui.advancedButton, "clicked()", lambda: None)
        self.connect_action(ui.startMaskButton, "clicked()", self._browse_start_mask)
        self._saved_files = SavedFileActions(self)

    def close(self) -> None:
        self.timer.stop()
        self.speculation_timer.stop()

    def update_widgets(self) -> None:
        ui, parameter_node, is_running = self.ui, self.logic.parameter_node, self.logic.is_running
        options, error_message = parameter_node.options, parameter_node.get_validation_error()
        for role in (*SEQUENCES, MASK):
            self._get_widget(role).currentNodeID = parameter_node[role].GetID() if parameter_node[role] else ""
        for name in OPTION_TITLES:
            self._get_widget(name).currentIndex = self._get_widget(name).findData(str(options[name]))
        for name in BOOLEAN_OPTIONS:
            self._get_widget(name).checked = options[name]
        ui.modelsInput.text = options["models"] or ""
        ui.maskInput.enabled = bool(parameter_node.volumes)
        ui.studyGroup.enabled = not is_running
        ui.segmentButton.text = "Cancel" if is_running else "Segment"
        ui.segmentButton.enabled = is_running or not error_message
        set_label_text(
            ui.statusLabel, self._format_progress() if is_running else error_message or self._describe_inputs()
        )
        ui.scansFrame.visible, ui.advancedFrame.visible = not ui.advancedButton.checked, ui.advancedButton.checked
        ui.gpuButton.visible = ui.advancedButton.checked and not dependencies.is_gpu_support_installed()
        ui.startMaskButton.enabled = not is_running and bool(self.logic.result or not error_message)
        self._saved_files.update_widgets()
        if self._message_fingerprint != parameter_node.compute_fingerprint():
            self.message.text = ""
        if content_error := self.logic.content_error:  # the override button is never visible without the failures
            self.message.text = str(content_error)
        ui.overrideButton.visible = bool(content_error)
        ui.swapButton.visible = bool(content_error and content_error.swap)
        if self.is_active:
            self.speculation_timer.start(SPECULATION_DELAY_MS)

    def show_error(self, error: Exception) -> None:
        super().show_error(error)
        self._message_fingerprint = self.logic.parameter_node.compute_fingerprint()

    def _browse_start_mask(self) -> None:
        """Without a result, segment first: the correction tools need its aligned scans."""
        if not (path := self._saved_files.browse_mask("Choose a mask to start from")):
            return
        if self.logic.result:
            self._start_from_mask(self.result, path)
        elif self._confirm_study():
            self._start_mask_path = path
            self._start_segmentation()

    def _start_from_mask(self, result: SceneResult, path: Path) -> None:
        self.panel.ensure_packages()
        current, editor = result.to_result(), self.panel.editor
        labels = read_mask(path, current, slicer.util.confirmYesNoDisplay).merge_into(current)
        if editor.result and editor.result.node is result.node:
            editor.apply_labels(labels)
        else:
            result.set_labels(labels)

    def _format_progress(self) -> str:
        """Return text that is shown once a second: without a GPU, each repaint takes CPU time from the run."""
        return f"{self.logic.stage}... {self._elapsed_seconds} s"

    def _describe_inputs(self) -> str:
        missing = [sequence.display_name for sequence in SEQUENCES if not self.logic.parameter_node[sequence]]
        sentences = [f"Will run without {' and '.join(missing)}."] if missing else []
        if brain_mask := self.logic.parameter_node[MASK]:
            sentences.append(f"Will use the brain mask '{brain_mask.GetName()}'.")
        return " ".join(sentences)

    def _get_widget(self, name: str) -> Any:
        return getattr(self.ui, f"{name}Input")

    def _select_node(self, role: str) -> None:
        node = self._get_widget(role).currentNode()
        if role != MASK and node and node not in self.logic.parameter_node.volumes.values():
            self.logic.select_result(None)  # the open result may be another patient's
            views.set_background(self.logic.scene, node)
        self.logic.parameter_node[role] = node
        if role != MASK and node and len(self.logic.parameter_node.volumes) == 1:
            self.logic.parameter_node.infer_inputs()

    def _set_option(self, name: str, attribute: str) -> None:
        self.logic.parameter_node.set_option(name, getattr(self._get_widget(name), attribute))

    def _browse_models(self) -> None:
        if model_directory := qt.QFileDialog.getExistingDirectory(self.ui.modelsButton, "Choose a model folder"):
            self.logic.parameter_node.set_option("models", model_directory)

    def _install_gpu_support(self) -> None:
        self.logic.stop_worker()  # the next one imports the new packages
        dependencies.install_gpu_support()

    def _start_or_cancel(self) -> None:
        self._start_mask_path = None
        if self.logic.is_running:
            self.logic.stop_worker()
        elif self._confirm_study():
            self._start_segmentation()

    def _confirm_study(self) -> bool:
        """Ask whether to segment the selected volumes, if the views may show another study."""
        background = self.panel.study_tracker.find_unselected_background()
        if not background or background is self.logic.parameter_node[MASK]:
            return True
        selection = "\n".join(
            f"{sequence.display_name}: {node.GetName()}" for sequence, node in self.logic.parameter_node.volumes.items()
        )
        return slicer.util.confirmYesNoDisplay(
            f"The views show '{background.GetName()}', which is not selected. Segment these scans?\n\n{selection}"
        )

    def _start_segmentation(self, accepted_checks: Collection[str] = ()) -> None:
        self.panel.ensure_packages()
        self.logic.start_segmentation(accepted_checks=accepted_checks)
        self._start_time, self._elapsed_seconds = time.monotonic(), 0
        self.timer.start()

    def _override_checks(self) -> None:
        """Accept the failures that are shown. If the inputs have changed since, every check runs again."""
        content_error = self.logic.content_error
        self._start_segmentation([failure.id for failure in content_error.failures] if content_error else ())

    def _swap_sequences(self) -> None:
        if (content_error := self.logic.content_error) and content_error.swap:
            self.logic.parameter_node.swap_sequences(*map(SequenceName, content_error.swap))
        self._start_segmentation()

    def _poll_result(self) -> None:
        self.run_action(self._receive_result)
        if not self.logic.is_running:
            self.timer.stop()
            self.panel.refresh()
        elif (elapsed_seconds := int(time.monotonic() - self._start_time)) != self._elapsed_seconds:
            self._elapsed_seconds = elapsed_seconds
            self.ui.statusLabel.text = self._format_progress()

    def _receive_result(self) -> None:
        # A reader who works on the open result must not have it replaced between two strokes.
        with slicer.util.RenderBlocker():
            result = self.logic.poll_result(select=self.is_active or not self.logic.result)
        if not result:
            return
        self.timer.stop()  # `read_mask` can open a dialog
        self.panel.refresh()
        if self.logic.parameter_node[RESULT] is not result.node:
            self.panel.summary.show_error(
                InputError(f"'{result.node.GetName()}' is segmented. Choose it above the tabs to see it.")
            )
        if path := self._start_mask_path:
            self._start_mask_path = None
            self.panel.summary.run_action(lambda: self._start_from_mask(result, path))
