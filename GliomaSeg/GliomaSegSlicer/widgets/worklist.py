"""The Worklist step: a cohort's studies, and Save and next."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import qt

from GliomaSegLib.core.options import Options
from GliomaSegLib.utils.errors import InputError

from ..display import views
from ..mrml.scene_result import SceneResult
from ..worklist_item import StudyState, WorklistItem
from .cohort_opener import CohortOpener
from .open_study import OpenStudy
from .review import ReviewStep
from .run import StudyStep
from .section import Step, fill_table, format_tooltip, set_label_text

if TYPE_CHECKING:  # the cohort package needs packages that may not be installed yet
    from ..review_queue import ReviewQueue

POLL_INTERVAL_MS = 30


class WorklistStep(Step):
    title = "Worklist"
    ui_file = "Worklist.ui"
    message_name = "worklistMessage"
    requires_result = False

    @property
    def item(self) -> WorklistItem | None:
        return self.study.item if self.study else None

    def set_up(self) -> None:
        ui = self.ui
        self.worklist: ReviewQueue | None = None
        self.study: OpenStudy | None = None
        self._listed_items: list[WorklistItem] = []
        self._listed_rows: list[tuple[str, str, str]] = []
        self._is_awaiting_study = False
        self.timer = qt.QTimer(ui.worklistTable)
        self.timer.interval = POLL_INTERVAL_MS
        self.timer.connect("timeout()", lambda: self.panel.summary.run_action(self._poll))
        self.opener = CohortOpener(self)
        self.connect_action(
            ui.worklistTable,
            "cellClicked(int,int)",
            lambda: self.open_item(self._listed_items[ui.worklistTable.currentRow()]),
        )
        self.panel.summary.connect_action(ui.nextButton, "clicked()", self._save_and_open_next)
        self.panel.summary.add_shortcut("Ctrl+Return", self._save_and_open_next, self._is_item_selected)

    def close(self) -> None:
        self.opener.cancel()
        self.timer.stop()
        worklist, self.worklist = self.worklist, None
        if worklist:
            worklist.close()

    def update_widgets(self) -> None:
        ui, worklist = self.ui, self.worklist
        ui.worklistFrame.visible = ui.nextButton.visible = bool(worklist)
        ui.nextButton.enabled = self._is_item_selected()
        if not worklist:
            path, hint = (
                self.opener.pending_path,
                "Open a cohort's scans or a batch's results, to review one study after another.",
            )
            ui.worklistLabel.text = f"Looking for studies in {path.name}..." if path else hint
            return
        for button, path in ((ui.cohortButton, worklist.cohort_path), (ui.outputButton, worklist.output_directory)):
            button.text = path.name.replace("&", "&&") if path else "Choose, for full-quality scans..."
            button.toolTip = format_tooltip(f"{path or 'Unknown'}. Click to choose another folder.")
        if self.is_active:
            self._list_items(worklist)

    def set_worklist(self, worklist: "ReviewQueue") -> None:
        """Start on `worklist`. Its first study opens unless the reader has left this step meanwhile."""
        self.worklist, self._is_awaiting_study = worklist, False
        self.timer.start()
        if self.is_active:
            self._open_next()

    def open_item(self, item: WorklistItem) -> None:
        """Replace the open study by `item`. If it is not segmented yet, segment it next and open it then."""
        assert self.worklist
        if self.study and item is self.item and (result := self.study.stored_result):
            self.logic.select_result(result.node)
            self.panel.show_step(ReviewStep)
            return
        content = self.worklist.read_study(item) if not item.is_queued else None
        if content and not (content.stored or content.scans) and item.state is StudyState.FAILED:
            raise InputError(f"{item.name}: {item.cause}")
        self.close_item()
        self._is_awaiting_study = not (content and (content.stored or item.state is StudyState.FAILED))
        self.worklist.requested_item = item if self._is_awaiting_study else None
        if self._is_awaiting_study or not content:
            self._show_worklist()
            return
        self.study = study = OpenStudy(self.panel, self.worklist, item, content)
        item.was_opened, result = True, study.stored_result
        self.logic.select_result(result and result.node)
        self.panel.refresh()
        if content.candidates is not None:
            self.panel.get_step(ReviewStep).set_candidates(content.candidates)
        if content.scan_error:
            self.panel.summary.show_error(InputError(f"The scans are shown without the skull. {content.scan_error}"))
        if result:
            self.panel.show_step(ReviewStep)
        else:
            self.logic.parameter_node.set_inputs(study.scan_nodes)
            views.show_volume(next(iter(study.scan_nodes.values())))
            self.panel.show_step(StudyStep)
            self.panel.get_step(StudyStep).show_error(InputError(item.cause))

    def close_item(self) -> None:
        """Save the open study, and remove it from the scene."""
        self.panel.commit_preview()
        if self.study:
            self.study.close()
        self.study = None

    def save_edits(self) -> None:
        if self.study:
            self.study.save_edits()

    def can_save(self, result: SceneResult) -> bool:
        """Return whether `result` is the open study's, and no other program has changed its directory."""
        stored = self.study.stored_result if self.study else None
        return stored is not None and stored.node is result.node and self.panel.storage.is_up_to_date(result)

    def get_scan_files(self) -> Sequence[Path]:
        """Return the files of the current result's scans, if the worklist has loaded them."""
        return self.study.scan_files if self.study and self.study.is_selected else ()

    def _is_item_selected(self) -> bool:
        return bool(self.study and self.study.is_selected)

    def _save_and_open_next(self) -> None:
        assert self.study
        self.panel.commit_preview()
        self.study.save_as_reviewed(self.result)
        self._open_next()

    def _open_next(self) -> None:
        """Open the next study that can be read. If there is none, show the list, and await the segmentation."""
        assert self.worklist
        while item := self.worklist.find_next(self.item):
            try:
                self.open_item(item)
            except InputError:
                if item.has_result:  # so the error is that of saving the open study
                    raise
            if item is self.item:
                return
        self.close_item()
        self.worklist.requested_item, self._is_awaiting_study = None, self.worklist.is_segmenting
        self._show_worklist()

    def _show_worklist(self) -> None:
        self.panel.refresh()
        self.panel.show_step(WorklistStep)

    def _poll(self) -> None:
        assert self.worklist
        has_changed = self.worklist.poll(Options(**self.logic.parameter_node.options))
        self.worklist.prefetch(self.worklist.find_next(self.item))
        if not has_changed:
            return
        if message := self.worklist.table_message:
            self.panel.summary.show_error(InputError(message))
        requested = self.worklist.requested_item
        # Once the reader has left the list, a finished study must not replace what the views show.
        if self._is_awaiting_study and self.is_active and not (requested and requested.is_queued):
            self.run_user_action(lambda: self.open_item(requested) if requested else self._open_next())
        self.refresh()

    def _list_items(self, worklist: "ReviewQueue") -> None:
        table, items = self.ui.worklistTable, worklist.items
        rows = [
            (item.name, item.state.value, "" if item.uncertainty is None else f"{item.uncertainty:.0%}")
            for item in items
        ]
        self._listed_items = items
        if rows != self._listed_rows:
            self._listed_rows = rows
            fill_table(table, ("Study", "Status", "Uncertainty"), rows, 11)
            for row, item in enumerate(items):
                table.item(row, 1).setToolTip(format_tooltip(item.cause))
        table.clearSelection()
        if self.item in items:
            table.selectRow(items.index(self.item))
        states = [item.state for item in items]
        text = f"{states.count(StudyState.REVIEWED)} of {len(items)} reviewed"
        text += f", {states.count(StudyState.FAILED)} failed." if StudyState.FAILED in states else "."
        text += " The next study opens once it is segmented." if self._is_awaiting_study else ""
        table_state = "up to date" if worklist.is_table_current else "being updated"
        set_label_text(self.ui.worklistLabel, f"{text} {worklist.table_message or f'volumes.csv is {table_state}.'}")
