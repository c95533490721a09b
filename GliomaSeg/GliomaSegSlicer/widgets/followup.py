"""The Follow-up step: one patient's visits, their changes, linked views of two of them, and the export."""

from pathlib import Path
from typing import Any

import qt
import slicer

from GliomaSegLib.analysis.followup import tables
from GliomaSegLib.analysis.followup.alignment import CHANGE_COLOURS
from GliomaSegLib.analysis.followup.assessment import assess_visits
from GliomaSegLib.analysis.followup.comparability import Comparability
from GliomaSegLib.analysis.followup.timeline import LIMITS_TEXT, FollowUp
from GliomaSegLib.core.labels import Region
from GliomaSegLib.utils.errors import InputError

from ..display.visit_views import CHANGE_NAMES, VisitViews
from ..mrml.nodes import get_nodes_by_class
from ..mrml.scene_format import RESULT_ATTRIBUTE
from ..mrml.scene_result import SceneResult
from ..mrml.visit_list import EARLIER_VISIT, IS_ASSESSED, LATER_VISIT, REGION, VisitList, get_visit_date, set_visit_date
from .section import Step, fill_combo_box, fill_table, format_colour, set_label_text

OPEN_DIRECTORY = "open"


class FollowUpStep(Step):
    title = "Follow-up"
    ui_file = "FollowUp.ui"
    message_name = "followupMessage"
    requires_result = False

    @property
    def shows_other_results(self) -> bool:
        return self.followup is not None

    def set_up(self) -> None:
        ui = self.ui
        self.visit_list, self.views = VisitList(self.logic.scene), VisitViews(self.logic.scene)
        self.followup: FollowUp | None = None
        self._inputs: object = None
        """What `followup` was last computed from, whether or not that succeeded."""
        self._selected_index, self._status = 0, ""
        self._had_visits = False
        self._dated_visit = ("", "")
        """The node ID and the date with which the date field was last filled."""
        self.connect_action(ui.addVisitInput, "activated(int)", self._add_visit)
        self.connect_action(ui.visitsTable, "cellClicked(int,int)", self._select_visit)
        self.connect_action(ui.visitDateInput, "editingFinished()", self._set_date)
        self.connect_action(ui.moveVisitButton, "clicked()", self._move_visit_up)
        self.connect_action(ui.removeVisitButton, "clicked()", self._remove_visit)
        self.connect_action(ui.assessButton, "clicked()", self._request_assessment)
        self.connect_action(ui.editVisitsButton, "clicked()", lambda: self.visit_list.set_parameter(IS_ASSESSED, ""))
        self.connect_action(ui.exportFollowupButton, "clicked()", self._export_followup)
        self.connect_action(ui.trackedLesionsTable, "cellClicked(int,int)", self._jump_to_lesion)
        self._view_inputs = {
            EARLIER_VISIT: ui.earlierVisitInput,
            LATER_VISIT: ui.laterVisitInput,
            REGION: ui.changeRegionInput,
        }
        for box in self._view_inputs.values():
            self.connect_action(box, "activated(int)", self._store_view_choice)

    def close(self) -> None:
        self.views.hide()

    def handle_edit(self, node: Any) -> None:
        if any(visit.node is node for visit in self.visit_list.visits):
            self.followup = self._inputs = None

    def update_widgets(self) -> None:
        visits = self.visit_list.visits
        inputs = [
            (visit.node.GetID(), visit.node.GetAttribute(RESULT_ATTRIBUTE), get_visit_date(visit)) for visit in visits
        ]
        if self._had_visits and not visits:  # as after closing the scene
            self.message.text = ""
        self._had_visits = bool(visits)
        is_requested = bool(self.visit_list.get_parameter(IS_ASSESSED))
        if not is_requested or inputs != self._inputs:
            self.followup, self._inputs, self._status = None, None, ""
        if not (self.is_active and self.followup):
            self.views.hide()
        if not self.is_active or self.logic.scene.IsImporting():
            return
        try:
            if is_requested and self._inputs is None and self.panel.has_packages:
                self._inputs = inputs
                self.followup = assess_visits(
                    [visit.to_result() for visit in visits], list(map(get_visit_date, visits))
                )
        finally:
            self.ui.visitsGroup.visible, self.ui.assessmentGroup.visible = not self.followup, bool(self.followup)
            if self.followup:
                self._show_followup(self.followup)
            else:
                self._show_visits(visits)

    def _show_visits(self, visits: list[SceneResult]) -> None:
        ui, nodes = self.ui, get_nodes_by_class(self.logic.scene, "vtkMRMLSegmentationNode")
        titles = {
            node.GetID(): node.GetName()
            for node in nodes
            if node.GetAttribute(RESULT_ATTRIBUTE) and all(visit.node is not node for visit in visits)
        }
        fill_combo_box(ui.addVisitInput, {"": "Add a visit...", **titles, OPEN_DIRECTORY: "Open a result folder..."})
        ui.addVisitInput.currentIndex = 0
        dates = [str(get_visit_date(visit) or "") for visit in visits]
        rows = [(f"{index + 1}: {visit.node.GetName()}", dates[index]) for index, visit in enumerate(visits)]
        fill_table(ui.visitsTable, ("Visit, the baseline first", "Date"), rows, max_visible_rows=5)
        self._selected_index = min(self._selected_index, max(0, len(visits) - 1))
        if visits:
            ui.visitsTable.selectRow(self._selected_index)
        dated_visit = (visits[self._selected_index].node.GetID(), dates[self._selected_index]) if visits else ("", "")
        if dated_visit != self._dated_visit:  # otherwise keep what the user is typing
            self._dated_visit, ui.visitDateInput.text = dated_visit, dated_visit[1]
        ui.visitDateInput.enabled = ui.removeVisitButton.enabled = bool(visits)
        ui.moveVisitButton.enabled = self._selected_index > 0 and not all(dates)
        ui.assessButton.enabled = len(visits) > 1

    def _show_followup(self, followup: FollowUp) -> None:
        ui, timepoints = self.ui, followup.timepoints
        visit_titles = {
            str(index): f"Visit {index + 1}: {visit.node.GetName()}"
            for index, visit in enumerate(self.visit_list.visits)
        }
        has_t1ce = all(timepoint.result.record.has_t1ce for timepoint in timepoints)
        regions = tables.REPORTED_REGIONS if has_t1ce else (Region.WT,)
        default_region = followup.kinds[0].region if followup.kinds else regions[0]
        choices = {
            EARLIER_VISIT: (visit_titles, len(timepoints) - 2),
            LATER_VISIT: (visit_titles, len(timepoints) - 1),
            REGION: ({region.value: region.display_name for region in regions}, default_region),
        }
        for name, (titles, default) in choices.items():
            box = self._view_inputs[name]
            fill_combo_box(box, titles)
            box.currentIndex = max(0, box.findData(self.visit_list.get_parameter(name) or str(default)))
        self._show_views(followup)
        lines = [f"Visit {visit.number} thresholds: {tables.describe_thresholds(visit)}." for visit in timepoints[1:]]
        ui.thresholdsLabel.text = "\n".join([*lines, *followup.notes])
        ui.followupLimitsLabel.text = LIMITS_TEXT
        set_label_text(ui.followupStatusLabel, self._status)
        for table, (header, rows) in (
            (ui.trackedLesionsTable, tables.create_lesion_table(followup)),
            (ui.changesTable, tables.create_visit_table(followup)),
        ):
            if table is ui.trackedLesionsTable:
                rows = [[cell.replace(", ", ",\n", 1) for cell in row] for row in rows]
            fill_table(table, [title.replace(", ", "\n") for title in header], rows, len(rows), stretch_column=-1)
            table.setFixedHeight(table.maximumHeight + table.horizontalScrollBar().sizeHint.height())

    def _show_views(self, followup: FollowUp) -> None:
        ui, timepoints = self.ui, followup.timepoints
        first, second = sorted(int(box.currentData) for box in (ui.earlierVisitInput, ui.laterVisitInput))
        region = Region(ui.changeRegionInput.currentData)
        comparability = Comparability([timepoint.result for timepoint in timepoints])
        has_change = first in comparability.list_comparable_visits(second, region)
        if self.views.scan_nodes:
            self.views.attach_views()
        else:
            self.views.show(followup, (timepoints[first], timepoints[second]), region, has_change=has_change)
        entries = (
            f'<span style="color: {format_colour(CHANGE_COLOURS[change])}">&#9632;</span> {name}'
            for change, name in CHANGE_NAMES.items()
        )
        cause = (
            "Choose two different visits." if first == second else "This region is not comparable, and only outlined."
        )
        ui.changeLegendLabel.text = " &nbsp; ".join(entries) if has_change else cause

    def _store_view_choice(self) -> None:
        for name, box in self._view_inputs.items():
            self.visit_list.set_parameter(name, box.currentData)
        self.views.remove_nodes()

    def _jump_to_lesion(self) -> None:
        assert self.followup
        table, timepoints = self.ui.trackedLesionsTable, self.followup.timepoints
        number = tables.list_lesions(self.followup)[table.currentRow()].number
        for timepoint in (timepoints[table.currentColumn() - 1], *reversed(timepoints)):
            for lesion in timepoint.lesions:
                if lesion.number == number and lesion.diameters:
                    self.views.jump_to_point(timepoint, lesion.diameters.centre_lps)
                    return

    def _add_visit(self) -> None:
        key, visits = self.ui.addVisitInput.currentData, self.visit_list.visits
        if key == OPEN_DIRECTORY:
            self.panel.ensure_packages()
            if not (
                directory := qt.QFileDialog.getExistingDirectory(self.panel.widget, "Choose a visit's result folder")
            ):
                return
            visit = self.panel.storage.open(Path(directory))
        elif key:
            visit = SceneResult(self.logic.scene.GetNodeByID(key))
        else:
            return
        if any(other.node is visit.node for other in visits):
            raise InputError(f"'{visit.node.GetName()}' is already a visit.")
        self._set_visits([*visits, visit], visit)

    def _set_visits(self, visits: list[SceneResult], selected: SceneResult) -> None:
        self.visit_list.set_visits(visits)
        self._selected_index = [visit.node for visit in self.visit_list.visits].index(selected.node)

    def _select_visit(self) -> None:
        self._selected_index = self.ui.visitsTable.currentRow()

    def _set_date(self) -> None:
        visits, text = self.visit_list.visits, self.ui.visitDateInput.text
        if visits and text != str(get_visit_date(visit := visits[self._selected_index]) or ""):
            set_visit_date(visit, text)
            self._set_visits(visits, visit)

    def _move_visit_up(self) -> None:
        visits = self.visit_list.visits
        visits.insert(self._selected_index - 1, visit := visits.pop(self._selected_index))
        self._set_visits(visits, visit)

    def _remove_visit(self) -> None:
        visits = self.visit_list.visits
        del visits[self._selected_index]
        self.visit_list.set_visits(visits)

    def _request_assessment(self) -> None:
        self.panel.ensure_packages()
        self._set_date()  # a button does not take the focus on macOS, so the date may still be pending
        self.visit_list.set_parameter(IS_ASSESSED, "yes")
        self._inputs = None
        self.refresh()  # under the wait cursor

    def _export_followup(self) -> None:
        from GliomaSegLib.export.followup.files import JSON_FILE, list_foreign_files, write_followup

        assert self.followup
        caption, start = (
            "Choose a folder for the follow-up",
            self.panel.get_export_path("").parent if self.logic.result else Path.home(),
        )
        if not (name := qt.QFileDialog.getExistingDirectory(self.panel.widget, caption, str(start))):
            return
        directory = Path(name)
        existing = list_foreign_files(directory) or [JSON_FILE] * (directory / JSON_FILE).exists()
        if existing and not slicer.util.confirmYesNoDisplay(f"This folder holds {existing[0]}. Replace it?"):
            raise InputError("Nothing was exported.")
        write_followup(self.followup, directory, overwrite=True)
        self._status = f"Wrote followup.html, .pdf, .csv and .json in {directory.name}."
