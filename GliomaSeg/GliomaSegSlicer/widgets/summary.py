"""What every step shows: the result's selector, its volumes and colours, and the views' controls."""

from collections.abc import Mapping
from contextlib import suppress
from html import escape
from typing import Any

import qt

from GliomaSegLib.core.labels import CAVITY_SEGMENT, Region, get_segment_definitions
from GliomaSegLib.core.study import get_reference_sequence
from GliomaSegLib.utils.errors import InputError

from ..display import overlays, views
from ..display.layout import SEQUENCES_LAYOUT_ID
from ..mask_files import MaskFile
from ..mrml.scene_format import RESULT_ATTRIBUTE
from ..mrml.segments import show_surfaces
from .section import NODE_ACTIVATED, Colour, Section, fill_combo_box, fill_table, format_colour, set_label_text

SURFACE_DELAY_MS = 300
"""The slice views are drawn before the 3-D surfaces are computed."""


class SummarySection(Section):
    message_name = "summaryMessage"

    def set_up(self) -> None:
        ui = self.ui
        self.reference: MaskFile | None = None
        self._dice: dict[str, float] = {}
        self._overlay_legend: dict[str, Colour] = {}
        self._listed_cells: list[list[str]] = []
        self._surface_timer = qt.QTimer(ui.volumesTable)
        self._surface_timer.setSingleShot(True)
        self._surface_timer.connect("timeout()", self._show_surfaces)
        ui.resultInput.addAttribute("vtkMRMLSegmentationNode", RESULT_ATTRIBUTE)
        self.connect_action(ui.resultInput, NODE_ACTIVATED, self._select_result)
        self.connect_action(ui.scanInput, "activated(int)", lambda: self.show_scan(ui.scanInput.currentData))
        self.connect_action(ui.overlayInput, "activated(int)", self._show_overlay)
        self.connect_action(
            ui.layoutButton,
            "clicked()",
            lambda: self.set_layout(SEQUENCES_LAYOUT_ID if ui.layoutButton.checked else None),
        )
        self.connect_action(ui.maskVisibleInput, "clicked()", self._toggle_masks)
        self.add_shortcut("H", self._toggle_masks, lambda: self.logic.result)
        self.add_shortcut("Q", self._show_next_scan, lambda: self.logic.result)

    def close(self) -> None:
        self._surface_timer.stop()

    def handle_result_change(self) -> None:
        self.reference, self._dice, self._overlay_legend, self.message.text = None, {}, {}, ""
        if result := self.logic.result:
            fill_combo_box(self.ui.scanInput, overlays.get_scan_titles(result))
            fill_combo_box(self.ui.overlayInput, {"": "No overlay", **overlays.get_overlay_titles(result)})
            self.ui.overlayInput.currentIndex = 0
            self._surface_timer.start(SURFACE_DELAY_MS)

    def handle_edit(self, node: Any) -> None:
        if self.logic.result and node is self.result.node:
            self.message.text = ""
            self._update_dice()
            if self.ui.overlayInput.currentData == overlays.OUTLINES:
                self._show_overlay()

    def update_widgets(self) -> None:
        ui, result = self.ui, self.logic.result
        ui.resultInput.currentNodeID = result.node.GetID() if result else ""
        ui.summaryFrame.visible = bool(result) and not self.panel.current_step.shows_other_results
        self._show_volumes(result.get_table_rows() if result else [])
        if not result:
            return
        ui.scanInput.currentIndex = ui.scanInput.findData(views.get_shown_scan(result) or "")
        ui.layoutButton.checked = views.get_layout_id(result.scene) == SEQUENCES_LAYOUT_ID
        ui.maskVisibleInput.checked = bool(result.node.GetDisplayVisibility())
        legend = dict(self._overlay_legend)
        if cavity := result.node.GetSegmentation().GetSegment(CAVITY_SEGMENT.id):
            legend[cavity.GetName()] = cavity.GetColor()
        legend |= {f"Reference {region}": colour for region, colour in self._get_reference_colours().items()}
        set_label_text(ui.legendLabel, _format_legend(legend))

    def set_reference(self, reference: MaskFile | None) -> None:
        self.reference = reference
        self._update_dice()
        if reference:
            overlays.show_regions(self.result, overlays.REFERENCE, reference.labels, self._get_reference_colours())
        else:
            overlays.remove_temporary_node(self.result, overlays.REFERENCE)

    def show_scan(self, name: str) -> None:
        views.show_scan(self.result, name)

    def set_layout(self, layout_id: int | None) -> None:
        """See `views.set_layout`."""
        scan_name = views.get_shown_scan(self.result)
        views.set_layout(self.result, layout_id)
        self._show_overlay()  # in the views that the layout has just created, too
        self.show_scan(scan_name or get_reference_sequence(self.result.record.sequences))
        # A new view's slider has queued a move to zero, which must come first.
        qt.QTimer.singleShot(0, lambda: views.align_linked_views(self.logic.scene))

    def _show_surfaces(self) -> None:
        if result := self.logic.result:
            with self.panel.result_observer.ignore_edits():
                show_surfaces(result.node)

    def _select_result(self) -> None:
        self.logic.select_result(self.ui.resultInput.currentNode())

    def _show_next_scan(self) -> None:
        self.show_scan(self.ui.scanInput.itemData((self.ui.scanInput.currentIndex + 1) % self.ui.scanInput.count))

    def _show_overlay(self) -> None:
        self._overlay_legend = overlays.show_overlay(self.result, self.ui.overlayInput.currentData)

    def _toggle_masks(self) -> None:
        overlays.set_masks_visible(self.result, not self.result.node.GetDisplayVisibility())

    def _get_reference_colours(self) -> dict[Region, Colour]:
        regions = self.reference.regions if self.reference else ()
        return {region: colour for region, colour in overlays.REFERENCE_COLOURS.items() if region in regions}

    def _update_dice(self) -> None:
        self._dice = {}
        if self.reference:
            with suppress(InputError):  # `_show_volumes` shows the reason
                self._dice = self.reference.compute_dice(self.result.read_labels().array)

    def _show_volumes(self, rows: list[list[str]]) -> None:
        """Fill the volumes table. A row with an empty region key holds an error message instead."""
        if error := "".join(row[-1] for row in rows if not row[0]):
            self.message.text, rows = error, []
        cells = [
            [name, volume_text, f"{float(change):+.2f} mL" if change and float(change) else ""]
            + ([f"{self._dice[key]:.3f}" if key in self._dice else ""] if self._dice else [])
            for key, name, _, change, volume_text in rows
        ]
        if cells == self._listed_cells and cells:
            return
        self._listed_cells = cells
        colours = {}
        if rows:
            segmentation = self.result.node.GetSegmentation()
            segments = {
                row.id: segmentation.GetSegment(row.id) for row in get_segment_definitions(self.result.record.has_t1ce)
            }
            colours = {key: segment.GetColor() for key, segment in segments.items() if segment}
        titles = ("Region", "Volume", "Edits", *(["Dice"] if self._dice else []))
        fill_table(self.ui.volumesTable, titles, cells, colours=[colours.get(row[0]) for row in rows])


def _format_legend(legend: Mapping[str, Colour]) -> str:
    return " ".join(
        f'<font color="{format_colour(colour)}">&#9632;</font>&nbsp;{escape(name).replace(" ", "&nbsp;")}'
        for name, colour in legend.items()
    )
