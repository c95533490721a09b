"""The Measure step: the lesions, their diameters, and the choice of targets."""

from dataclasses import replace
from typing import Any

import numpy as np
import qt

from GliomaSegLib.analysis import lesion_edits
from GliomaSegLib.analysis.lesion_masks import compute_mask_ml
from GliomaSegLib.analysis.lesions import Lesion, measure_lesions, sum_target_products
from GliomaSegLib.core.diameters import LesionKind
from GliomaSegLib.core.display_text import MEASURING_RULES
from GliomaSegLib.core.record import RunRecord
from GliomaSegLib.core.sequences import FLUID_PREFERENCE, select_sequence
from GliomaSegLib.core.volumes import format_volumes
from GliomaSegLib.utils.errors import InputError

from ..display import views
from ..display.plane_views import PlaneViews
from ..mrml.markups import DiameterLines, PairPlacement, migrate_saved_lines
from .section import Step, fill_table, format_tooltip, set_label_text


class MeasureStep(Step):
    title = "Measure"
    ui_file = "Measure.ui"
    message_name = "measureMessage"

    def set_up(self) -> None:
        ui = self.ui
        self.lesions: list[Lesion] = []
        self.lines: DiameterLines | None = None
        self.placement: PairPlacement | None = None
        self._is_measured, self._needs_jump = False, True
        self._selected_index, self._dragged_index = 0, 0
        self._plane_views = PlaneViews()
        # Both are deferred, because they remove the line whose event a view is still handling.
        self._drag_timer, self._placement_timer = qt.QTimer(ui.lesionsTable), qt.QTimer(ui.lesionsTable)
        for timer, action in ((self._drag_timer, self._apply_drag), (self._placement_timer, self._advance_placement)):
            timer.setSingleShot(True)
            self.connect_action(timer, "timeout()", action)
        ui.sumLabel.toolTip = format_tooltip(MEASURING_RULES)
        self.connect_action(ui.measureButton, "clicked()", self.panel.ensure_packages)
        self.connect_action(ui.lesionsTable, "cellClicked(int,int)", self._select_lesion)
        self.connect_action(ui.targetInput, "clicked()", self._set_target)
        self.connect_action(ui.drawPairButton, "clicked()", self._toggle_placement)
        self.connect_action(ui.deletePairButton, "clicked()", self._delete_pair)
        self.connect_action(ui.resetPairButton, "clicked()", self._reset_pair)
        self.connect_action(ui.resetTargetsButton, "clicked()", self._reset_targets)
        self.add_shortcut("Delete", self._delete_pair, lambda: ui.deletePairButton.enabled)
        self.add_shortcut("Escape", self._stop_placement, lambda: self.placement)

    def close(self) -> None:
        self._discard_measurements()
        self._plane_views.restore()

    def handle_edit(self, node: Any) -> None:
        self._discard_measurements()

    def handle_result_change(self) -> None:
        self.close()
        self._selected_index, self._needs_jump = 0, True

    def update_widgets(self) -> None:
        ui = self.ui
        if not (self.is_active and self.logic.result):
            self.close()
            self._needs_jump = True
            return
        is_installed = self.panel.has_packages
        ui.measureButton.visible, ui.drawPairButton.enabled = not is_installed, is_installed
        try:
            if is_installed and not self._is_measured:
                self._measure_lesions()
        finally:
            self._update_controls()

    @property
    def selected_lesion(self) -> Lesion:
        if not self.lesions:
            raise InputError("The mask has no lesion.")
        return self.lesions[self._selected_index]

    def _measure_lesions(self) -> None:
        self._is_measured = True  # also after a failure, which would otherwise repeat at every refresh
        migrate_saved_lines(self.result)
        current = self.result.to_result()
        self.lesions, self._lower_bounds = measure_lesions(current), current.at_least
        self._selected_index = min(self._selected_index, max(0, len(self.lesions) - 1))
        self.lines = DiameterLines(self.result, self.lesions, self._handle_drag)
        if self.lesions and self._needs_jump:
            self._show_lesion()
        self._needs_jump = False

    def _update_controls(self) -> None:
        ui, record = self.ui, self.result.record
        rows = []
        for number, lesion in enumerate(self.lesions, 1):
            region = lesion.kind.region
            volume = format_volumes({region: compute_mask_ml(lesion.measured_mask)}, self._lower_bounds)[region]
            status = lesion.measurability + ", target" * lesion.is_target
            name = f"{number}: {lesion.side}, {lesion.description}"
            rows.append((f"{name}\n{volume}", f"{lesion.size_text or 'no diameters'}\n{status}"))
        fill_table(ui.lesionsTable, ("Lesion", "Diameters"), rows, max_visible_rows=4, stretch_column=1)
        selected = self.selected_lesion if self.lesions else None
        if selected:
            ui.lesionsTable.selectRow(self._selected_index)
        ui.targetInput.enabled, ui.targetInput.checked = bool(selected), bool(selected and selected.is_target)
        ui.deletePairButton.enabled = bool(selected and selected.diameters)
        ui.resetPairButton.enabled = bool(selected and (selected.is_drawn or not selected.diameters))
        ui.resetTargetsButton.enabled = record.target_lesions is not None
        ui.drawPairButton.checked = bool(self.placement)
        set_label_text(ui.sumLabel, self._describe_state(record) if self.lines else "")

    def _describe_state(self, record: RunRecord) -> str:
        if self.placement:
            line_name = "longest" if len(self.placement.lines) == 1 else "perpendicular"
            return f"Click both ends of the {line_name} diameter. On FLAIR or T2, this measures non-enhancing disease."
        if not self.lesions:
            return "The mask has no lesion."
        text = "No lesion is a target."
        if any(lesion.is_target for lesion in self.lesions):
            text = f"Sum of the targets' products: {sum_target_products(self.lesions):.0f} mm²."
        if len(record.drawn_diameters) > sum(lesion.is_drawn for lesion in self.lesions):
            text += " A pair that you set no longer fits the edited mask, and is not used."
        return text

    def _select_lesion(self) -> None:
        self._selected_index = self.ui.lesionsTable.currentRow()
        self._show_lesion()

    def _show_lesion(self) -> None:
        lesion = self.selected_lesion
        sequence = select_sequence(lesion.kind.sequence_preference, self.result.record.sequences)
        views.show_point(self.result, sequence, lesion.centre_lps)
        if lesion.diameters:
            self._plane_views.show_pair(self.result, lesion.diameters)

    def _discard_measurements(self) -> None:
        self._stop_placement()
        self._drag_timer.stop()
        if self.lines:
            self.lines.remove()
        self.lesions, self.lines, self._is_measured = [], None, False

    def _store_record(self, record: RunRecord) -> None:
        self.result.set_record(record)
        self._discard_measurements()

    def _set_target(self) -> None:
        is_target = self.ui.targetInput.checked
        self._store_record(lesion_edits.set_target(self.result.record, self.lesions, self.selected_lesion, is_target))

    def _reset_targets(self) -> None:
        self._store_record(replace(self.result.record, target_lesions=None))

    def _delete_pair(self) -> None:
        self._store_record(lesion_edits.delete_diameters(self.result.record, self.selected_lesion))

    def _reset_pair(self) -> None:
        self._store_record(lesion_edits.reset_diameters(self.result.record, self.selected_lesion))
        self._needs_jump = True

    def _handle_drag(self, index: int) -> None:
        self._dragged_index = index
        self._drag_timer.start()

    def _apply_drag(self) -> None:
        assert self.lines
        self._selected_index = self._dragged_index
        lesion, ends = self.selected_lesion, self.lines.read_ends(self._dragged_index)
        assert lesion.diameters
        if np.allclose(ends, (lesion.diameters.longest_lps, lesion.diameters.perpendicular_lps), rtol=0, atol=0.05):
            return
        self._discard_measurements()  # so that a refused drag is undone
        self._store_record(lesion_edits.set_diameters(self.result.to_result(), ends, [lesion.kind]))

    def _toggle_placement(self) -> None:
        if self.placement:
            self._stop_placement()
        else:
            self.placement = PairPlacement(self.result, lambda: self._placement_timer.start())

    def _stop_placement(self) -> None:
        if self.placement:
            self.placement.remove()
        self._placement_timer.stop()
        self.placement = None

    def _advance_placement(self) -> None:
        assert self.placement
        if (ends := self.placement.advance()) is None:
            if not self.placement.is_placing:  # the user has left the mode, as by a right click
                self._stop_placement()
            return
        self._stop_placement()
        kinds = [LesionKind.ENHANCING]
        if views.get_shown_scan(self.result) in FLUID_PREFERENCE:
            kinds = [LesionKind.NON_ENHANCING]
        elif any(lesion.kind is LesionKind.NON_ENHANCING for lesion in self.lesions):
            kinds.append(LesionKind.NON_ENHANCING)
        record = lesion_edits.set_diameters(self.result.to_result(), ends, kinds)
        self._store_record(record)
        self._measure_lesions()
        pairs = [lesion.diameters for lesion in self.lesions]
        self._selected_index = pairs.index(record.drawn_diameters[-1]) if record.drawn_diameters[-1] in pairs else 0
