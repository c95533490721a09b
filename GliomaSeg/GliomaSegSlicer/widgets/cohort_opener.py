"""Choosing a worklist's directories, and discovering its studies without blocking the window."""

import json
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING

import qt

from GliomaSegLib.io.result_directory import LAYERS_FILE
from GliomaSegLib.utils.errors import InputError

from .background_task import BackgroundTask

if TYPE_CHECKING:  # the cohort package needs packages that may not be installed yet
    from ..review_queue import ReviewQueue
    from .worklist import WorklistStep

COHORTS_SETTING = "GliomaSeg/Cohorts"
"""JSON pairs of an output directory and its cohort, which results do not store. The latest is last."""
MAX_REMEMBERED_COHORTS = 20


class CohortOpener:
    def __init__(self, step: "WorklistStep") -> None:
        self._step, self._panel = step, step.panel
        self.pending_path: Path | None = None
        """The directory whose studies are being discovered."""
        self._discovery: BackgroundTask[ReviewQueue] = BackgroundTask(
            step.ui.worklistTable, lambda future: step.run_user_action(lambda: self._finish_discovery(future))
        )
        step.connect_action(step.ui.openWorklistButton, "clicked()", self._browse_worklist)
        step.connect_action(step.ui.cohortButton, "clicked()", self._browse_cohort)
        step.connect_action(step.ui.outputButton, "clicked()", self._browse_output)

    def open_directory(self, directory: Path) -> None:
        """Open `directory`, which holds either a cohort's scans or its results."""
        directory, cohorts = directory.resolve(), self._read_cohorts()
        if (directory / LAYERS_FILE).exists():
            raise InputError(f"{directory} is one study's result. Choose its parent folder, or open it under Study.")
        if (cohort := cohorts.get(str(directory))) and Path(cohort).exists():
            self._start_discovery(Path(cohort), directory)
        else:
            outputs = [Path(output) for output, cohort in cohorts.items() if cohort == str(directory)]
            self._start_discovery(directory, outputs[-1] if outputs else None)

    def cancel(self) -> None:
        """Ignore the outcome of the pending discovery."""
        self._discovery.cancel()
        self.pending_path = None

    def _start_discovery(self, path: Path, output_directory: Path | None) -> None:
        self._panel.ensure_packages()
        from ..review_queue import ReviewQueue

        self._step.close_item()
        self._step.close()
        create_worker = self._panel.logic.create_worker
        self.pending_path = path
        self._discovery.start(lambda: ReviewQueue(path, output_directory, create_worker))

    def _finish_discovery(self, future: "Future[ReviewQueue]") -> None:
        path, self.pending_path = self.pending_path, None
        assert path
        try:
            worklist = future.result()
        except PermissionError:  # as on a read-only share
            caption = "The results cannot be written beside the scans. Choose a folder for them"
            if not (directory := self._browse_directory(caption)):
                raise
            self._start_discovery(path, directory)
            return
        if worklist.cohort_path:
            pairs = [pair for pair in self._read_cohorts().items() if pair[0] != str(worklist.output_directory)]
            pairs.append((str(worklist.output_directory), str(worklist.cohort_path)))
            self._panel.settings.setValue(COHORTS_SETTING, json.dumps(pairs[-MAX_REMEMBERED_COHORTS:]))
        self._step.set_worklist(worklist)

    def _read_cohorts(self) -> dict[str, str]:
        return dict(json.loads(self._panel.settings.value(COHORTS_SETTING) or "[]"))

    def _browse_directory(self, caption: str) -> Path | None:
        latest_cohort = next(reversed(self._read_cohorts().values()), "")
        name = qt.QFileDialog.getExistingDirectory(self._panel.widget, caption, latest_cohort)
        return Path(name) if name else None

    def _browse_worklist(self) -> None:
        if directory := self._browse_directory("Choose a folder of studies, or of results"):
            self.open_directory(directory)

    def _browse_cohort(self) -> None:
        worklist = self._step.worklist
        if worklist and (directory := self._browse_directory("Choose the folder of the studies' scans")):
            self._start_discovery(directory, worklist.output_directory)

    def _browse_output(self) -> None:
        worklist = self._step.worklist
        if worklist and (directory := self._browse_directory("Choose the folder of the results")):
            self._start_discovery(worklist.cohort_path or directory, directory if worklist.cohort_path else None)
