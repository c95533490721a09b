"""The panel: mounts the steps, and synchronizes them with the scene."""

from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer

from .. import dependencies
from ..logic import SegmentationLogic
from ..mrml.result_editor import ResultEditor
from ..parameter_node import RESULT
from ..paths import RESOURCES
from ..result_observer import ResultObserver
from ..storage import ResultStorage
from ..study_tracker import StudyTracker
from .correct import CorrectStep
from .export import ExportStep
from .followup import FollowUpStep
from .lesions import MeasureStep
from .review import ReviewStep
from .run import StudyStep
from .section import Section, Step
from .summary import SummarySection
from .worklist import WorklistStep

STEP_CLASSES: tuple[type[Step], ...] = (
    WorklistStep,
    StudyStep,
    ReviewStep,
    CorrectStep,
    MeasureStep,
    FollowUpStep,
    ExportStep,
)
PANEL_WIDTH = 440
AUTOSAVE_INTERVAL_MS = 30_000


class Panel:
    def __init__(
        self, logic: SegmentationLogic, result_observer: ResultObserver, *, settings: Any, recovery_directory: Path
    ) -> None:
        """`settings` is the user's `QSettings`. Unsaved edits are autosaved in `recovery_directory`."""
        self.logic, self.result_observer, self.settings = logic, result_observer, settings
        self.is_entered = False
        """Whether GliomaSeg is the current module."""
        self._result_node: Any = object()
        self._has_packages = False
        self._load_widgets()
        self.storage = ResultStorage(logic.scene, recovery_directory)
        self.editor = ResultEditor(self.ui.editor, logic.scene)
        # Slicer sets a volume's name and study after adding it, so the update is deferred.
        self._update_timer = qt.QTimer(self.widget)
        self._update_timer.setSingleShot(True)
        self._update_timer.connect("timeout()", self._handle_scene_change)
        self.study_tracker = StudyTracker(logic, lambda: self._update_timer.start())
        self.steps = [step_class(self) for step_class in STEP_CLASSES]
        self.summary = SummarySection(self)
        self._sections: list[Section] = [self.summary, *self.steps]
        self.show_step(StudyStep)
        for section in self._sections:
            section.set_up()
        self.ui.steps.connect("currentChanged(int)", lambda _: self.refresh())
        self.autosave_timer = qt.QTimer(self.widget)
        self.autosave_timer.connect("timeout()", self.autosave)
        self.autosave_timer.start(AUTOSAVE_INTERVAL_MS)
        scene = logic.scene
        events = (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent)
        self._tags = [scene.AddObserver(event, lambda *_: self._update_timer.start()) for event in events]
        self._tags.append(scene.AddObserver(scene.StartCloseEvent, lambda *_: self._handle_scene_close()))
        self._tags.append(scene.AddObserver(scene.EndImportEvent, lambda *_: self.storage.handle_scene_import()))
        self.storage.handle_scene_import()
        result_observer.listeners.append(self._handle_edit)
        self._handle_scene_change()

    @property
    def current_step(self) -> Step:
        return self.steps[self.ui.steps.currentIndex]

    @property
    def has_packages(self) -> bool:
        """`dependencies.is_installed`, which is cached once true, since it reads each package's metadata."""
        self._has_packages = self._has_packages or dependencies.is_installed()
        return self._has_packages

    def ensure_packages(self) -> None:
        if not self.has_packages:
            dependencies.ensure_installed()

    def get_step[StepType: Step](self, step_class: type[StepType]) -> StepType:
        return next(step for step in self.steps if isinstance(step, step_class))

    def show_step(self, step_class: type[Step]) -> None:
        index = STEP_CLASSES.index(step_class)
        self.ui.steps.setTabEnabled(index, True)
        self.ui.steps.currentIndex = index

    def get_export_path(self, suffix: str) -> Path:
        """Return the path to propose for a file that is exported from the current result."""
        return self.get_step(ExportStep).get_export_path(suffix)

    def commit_preview(self) -> None:
        """Apply a click's preview, so that what is saved is what the views show."""
        self.get_step(CorrectStep).click_tool.apply()

    def enter(self) -> None:
        self.is_entered = True
        if self.has_packages:
            self.logic.ensure_worker()
        self.refresh()

    def exit(self) -> None:
        self.is_entered = False
        self.refresh()
        self.ui.editor.removeViewObservations()

    def close(self) -> None:
        """Save all edits, and stop the background work. A second call does nothing."""
        if self._handle_edit not in self.result_observer.listeners:
            return
        self.is_entered = False
        self.summary.run_action(self.commit_preview)
        self.autosave()
        self.logic.stop_worker()
        self.study_tracker.reset()
        for section in self._sections:
            section.run_action(section.close)
        for timer in (self._update_timer, self.autosave_timer):
            timer.stop()
        for tag in self._tags:
            self.logic.scene.RemoveObserver(tag)
        self.result_observer.listeners.remove(self._handle_edit)

    def autosave(self) -> None:
        """Write the worklist's open study to its result directory, and other unsaved edits to recovery directories."""
        self.summary.run_action(self.get_step(WorklistStep).save_edits)
        self.summary.run_action(self.storage.autosave)

    def refresh(self) -> None:
        if (node := self.logic.parameter_node[RESULT]) is not self._result_node:
            self._result_node = node
            self._handle_result_change()
        for section in (*self.steps, self.summary):  # the summary depends on the current step's state
            section.refresh()

    def _load_widgets(self) -> None:
        self.widget = slicer.util.loadUI(str(RESOURCES / "UI" / "GliomaSeg.ui"))
        self.widget.minimumWidth = PANEL_WIDTH
        tabs = slicer.util.childWidgetVariables(self.widget).steps
        for step_class in STEP_CLASSES:
            page = slicer.util.loadUI(str(RESOURCES / "UI" / step_class.ui_file))
            page.setMRMLScene(self.logic.scene)
            # A scroll area does not pass its content's minimum size on, so no step can resize the panel.
            area = qt.QScrollArea(tabs)
            area.setWidgetResizable(True)
            area.setFrameShape(qt.QFrame.NoFrame)
            area.setWidget(page)
            tabs.addTab(area, step_class.title)
        self.widget.setMRMLScene(self.logic.scene)
        self.ui = slicer.util.childWidgetVariables(self.widget)

    def _handle_result_change(self) -> None:
        result = self.logic.result
        self.summary.run_action(self.commit_preview)  # the editor still has the previous result
        self._clear_result_messages()
        self.summary.run_action(lambda: self.editor.attach(result))
        if result:
            self.summary.run_action(lambda: self.storage.track(result))
        for section in self._sections:
            section.run_action(section.handle_result_change)
        if result and not self.current_step.requires_result:
            self.show_step(ReviewStep)
        elif not result and self.current_step.requires_result:
            self.show_step(StudyStep)
        for index, step in enumerate(self.steps):
            self.ui.steps.setTabEnabled(index, bool(result) or not step.requires_result)

    def _clear_result_messages(self) -> None:
        for step in self.steps:
            if step.requires_result:
                step.message.text = ""

    def _handle_scene_change(self) -> None:
        if self.logic.scene.IsBatchProcessing():
            return
        if self.study_tracker.update() and not self.logic.result:
            self.show_step(StudyStep)
        self.refresh()

    def _handle_scene_close(self) -> None:
        self.summary.run_action(self.commit_preview)
        self.autosave()
        self.storage.reset()
        if self.logic.is_running:
            self.logic.stop_worker()
        self.study_tracker.reset()
        self.get_step(StudyStep).message.text = ""
        self.editor.detach()

    def _handle_edit(self, node: Any) -> None:
        self._clear_result_messages()
        self.storage.mark_modified(node)
        self.summary.run_action(lambda: self.editor.handle_edit(node))
        for section in self._sections:
            section.run_action(partial(section.handle_edit, node))
        self.refresh()
