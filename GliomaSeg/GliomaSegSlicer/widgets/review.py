"""The Review step: the findings, the candidate corrections, and the ensemble members' versions."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from GliomaSegLib.core.findings import FindingKind, summarize_findings
from GliomaSegLib.core.labels import Label, Region
from GliomaSegLib.core.result import Result
from GliomaSegLib.core.review_candidate import CandidateStatus, ReviewCandidate
from GliomaSegLib.core.review_region import ReviewRegion
from GliomaSegLib.utils.errors import InputError

from ..display import overlays, views
from .background_task import BackgroundTask
from .section import Step, fill_table, format_ml, set_label_text
from .versions_view import VersionsView

NOT_INSTALLED = "Findings are not listed, since GliomaSeg's packages are not installed. Click Segment to install them."
STATUS_MARKS = {
    CandidateStatus.OPEN: "",
    CandidateStatus.ACCEPTED: "\N{CHECK MARK}",
    CandidateStatus.REJECTED: "\N{BALLOT X}",
    CandidateStatus.EDITED: "\N{LOWER RIGHT PENCIL}",
}
CANDIDATE_COLOUR = (1.0, 1.0, 1.0)
FINDINGS_LINE_COUNT = 3


class ReviewStep(Step):
    title = "Review"
    ui_file = "Review.ui"
    message_name = "reviewMessage"

    def set_up(self) -> None:
        ui = self.ui
        self.candidates: list[ReviewCandidate] | None = None
        """None until the search for the current result's has started."""
        self._selected: ReviewCandidate | None = None
        self._outlined: ReviewCandidate | None = None
        self._notes: list[ReviewRegion] = []
        """Listed after the candidates: regions to look at, for which no edit is proposed."""
        self._statuses: list[CandidateStatus] = []
        self._is_stale = False
        self._search: BackgroundTask[list[ReviewCandidate]] = BackgroundTask(ui.candidatesTable, self._finish_search)
        self._versions = VersionsView(self)
        self.connect_action(ui.candidatesTable, "itemSelectionChanged()", self._select_row)
        self.connect_action(ui.candidatesTable, "cellClicked(int,int)", self._select_row)
        self.connect_action(ui.acceptButton, "clicked()", self._accept_selected)
        self.connect_action(ui.rejectButton, "clicked()", self._reject_selected)
        self._core_buttons = {Label.ED: ui.narrowCoreButton, None: ui.segmentedCoreButton, Label.NCR: ui.wideCoreButton}
        """Keyed by the target label of the reading's candidate."""
        for label, button in self._core_buttons.items():
            self.connect_action(button, "clicked()", partial(self._choose_core, label))
        self.connect_action(ui.undoButton, "clicked()", self.panel.editor.undo)
        self.add_shortcut("A", self._accept_selected, lambda: ui.acceptButton.enabled)
        self.add_shortcut("X", self._reject_selected, lambda: ui.rejectButton.enabled)
        self.add_shortcut("N", self._select_next)
        self.add_shortcut("Ctrl+Z", self.panel.editor.undo)
        self.add_shortcut("Ctrl+Y", self.panel.editor.redo)

    def close(self) -> None:
        self._search.cancel()

    def handle_result_change(self) -> None:
        self.candidates, self._selected, self._outlined, self._statuses = None, None, None, []
        self._is_stale = True
        self._search.cancel()
        self.ui.findingsText.setPlainText("")
        self._versions.reset()

    def handle_edit(self, node: Any) -> None:
        self._is_stale = True

    def update_widgets(self) -> None:
        ui, result = self.ui, self.logic.result
        if not result:
            return
        self._versions.update_widgets()
        if self.is_active and self.candidates is None and self.panel.has_packages:
            self._start_search()
        if self.is_active and self._is_stale:
            self._is_stale = False
            self._list_statements()
        candidates, selected = self.candidates or [], self._selected
        ui.candidatesFrame.visible = ui.acceptButton.visible = ui.rejectButton.visible = not self._versions.is_shown
        ui.acceptButton.enabled = ui.rejectButton.enabled = bool(selected) and not self._versions.is_shown
        ui.coreFrame.visible = bool(self._get_core_candidates()) and not self._versions.is_shown
        if selected:
            ui.candidatesTable.selectRow(candidates.index(selected))
        else:
            ui.candidatesTable.clearSelection()
        set_label_text(
            ui.candidateLabel,
            f"White outline: {selected.location}. {selected.reason}" if selected else self._describe_progress(),
        )
        self._show_outline(selected if self.is_active and not self._versions.is_shown else None)

    def set_candidates(self, candidates: list[ReviewCandidate], *, select_core: bool = True) -> None:
        """List the current result's `candidates`. With `select_core`, move the views to a doubtful core."""
        self._search.cancel()
        self.candidates, self._is_stale = candidates, True
        if select_core and self._get_core_candidates():
            self._select_candidate(candidates[0])

    def _describe_progress(self) -> str:
        if not self.candidates:
            return "" if self.candidates is None or self._search.is_running else "No corrections are suggested."
        open_count = self._statuses.count(CandidateStatus.OPEN)
        return "Press N, or click a row, to see a suggestion." if open_count else "Every suggestion is settled."

    def _start_search(self) -> None:
        from GliomaSegLib.analysis.review_candidates import find_review_candidates

        self.candidates, layers = [], dict(self.result.layers)  # after an error, the search is not repeated
        automatic = layers.pop("automatic")
        self._search.start(partial(find_review_candidates, Result(automatic, automatic, self.result.record, layers)))

    def _finish_search(self, future: Future[list[ReviewCandidate]]) -> None:
        self.run_action(lambda: self.set_candidates(future.result(), select_core=self.is_active))
        self.refresh()

    def _list_statements(self) -> None:
        """Show the findings and the candidates' marks that hold for the current mask."""
        ui, candidates = self.ui, self.candidates or []
        try:
            current = self.result.to_result()
        except InputError:  # the summary shows the reason
            ui.findingsText.setPlainText("")
            return
        lines = [f"Overridden: {text}" for text in current.record.overridden_checks]
        # A saved scene can open before the packages are installed.
        lines += summarize_findings(current.findings) if self.panel.has_packages else [NOT_INSTALLED]
        ui.findingsText.setPlainText("\n".join(lines))
        ui.findingsText.visible = bool(lines)
        ui.findingsText.setFixedHeight(FINDINGS_LINE_COUNT * ui.findingsText.fontMetrics().lineSpacing() + 8)
        self._statuses = [candidate.get_status(current) for candidate in candidates]
        rows = [
            (
                f"{candidate.number} {STATUS_MARKS[status]}",
                f"{candidate.title}, {candidate.location}",
                format_ml(candidate.volume_ml),
            )
            for candidate, status in zip(candidates, self._statuses, strict=True)
        ]
        self._notes = _find_notes(current) if self.panel.has_packages else []
        rows += [("!", note.reason, format_ml(note.volume_ml)) for note in self._notes]
        cores = self._get_core_candidates()
        fill_table(ui.candidatesTable, ("", "Suggestion", "Size"), rows, 6 if cores else 7, stretch_column=1)
        if cores:
            self._describe_core_readings(current)

    def _describe_core_readings(self, current: Result) -> None:
        cores = self._get_core_candidates()
        accepted = [label for label, core in cores.items() if core.get_status(current) == CandidateStatus.ACCEPTED]
        for label, button in self._core_buttons.items():
            button.visible, button.checked = label in (None, *cores), label in accepted or not (label or accepted)
            button.text = f"Core of {self._apply_core_reading(label, current).volume_texts[Region.TC]}"

    def _get_core_candidates(self) -> dict[Label, ReviewCandidate]:
        return {item.target_label: item for item in self.candidates or () if item.kind == FindingKind.AMBIGUOUS_CORE}

    def _apply_core_reading(self, label: Label | None, result: Result) -> Result:
        """Return `result` with the reading whose target is `label` accepted, and every other one rejected."""
        for target_label, core in self._get_core_candidates().items():
            result = core.accept(result) if target_label == label else _revert_and_reject(core, result)
        return result

    def _show_outline(self, candidate: ReviewCandidate | None) -> None:
        if candidate is not self._outlined:
            self._outlined = candidate
            overlays.remove_temporary_node(self.result, overlays.CANDIDATE)
            if candidate:
                overlays.show_masks(
                    self.result, overlays.CANDIDATE, candidate.edit.region, {"Suggestion": CANDIDATE_COLOUR}
                )

    def _select_row(self) -> None:
        if not self.ui.candidatesTable.selectedItems():
            return
        item = [*(self.candidates or ()), *self._notes][self.ui.candidatesTable.currentRow()]
        self._selected = item if isinstance(item, ReviewCandidate) else None
        views.show_point(self.result, item.sequence, item.position_lps)

    def _select_candidate(self, candidate: ReviewCandidate | None) -> None:
        self._selected = candidate
        if candidate:
            views.show_point(self.result, candidate.sequence, candidate.position_lps)

    def _select_next(self) -> None:
        """Select the next open candidate, continuing from the first after the last."""
        candidates, current = self.candidates or [], self.result.to_result()
        start = candidates.index(self._selected) + 1 if self._selected else 0
        following = candidates[start:] + candidates[:start]
        self._select_candidate(
            next((item for item in following if item.get_status(current) == CandidateStatus.OPEN), None)
        )

    def _accept_selected(self) -> None:
        assert self._selected
        if self._selected.kind == FindingKind.AMBIGUOUS_CORE:
            self._choose_core(self._selected.target_label)
        else:
            self._apply_decision(self._selected.accept)
        self._select_next()

    def _reject_selected(self) -> None:
        assert self._selected
        self._apply_decision(partial(_revert_and_reject, self._selected))
        self._select_next()

    def _choose_core(self, label: Label | None) -> None:
        self._apply_decision(partial(self._apply_core_reading, label))

    def _apply_decision(self, decide: Callable[[Result], Result]) -> None:
        decided = decide(self.result.to_result())
        self.result.set_record(decided.record)
        self.panel.editor.apply_labels(decided.labels.array)
        self._is_stale = True


def _find_notes(result: Result) -> list[ReviewRegion]:
    from GliomaSegLib.analysis.review_candidates import find_review_notes

    return find_review_notes(result)


def _revert_and_reject(candidate: ReviewCandidate, result: Result) -> Result:
    return candidate.reject(candidate.revert(result))
