"""The Correct step: a label and a tool. No tool is active outside this step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from GliomaSegLib.core.labels import CAVITY_SEGMENT, LABEL_SCHEMA, Label, SegmentDefinition, get_segment_definitions
from GliomaSegLib.core.sequences import SEQUENCES, SequenceName

from ..display import overlays, views
from .click_tool import MAX_EXTENT, MIN_EXTENT, ClickTool
from .section import Step, create_swatch, format_ml, set_label_text

LABEL_BUTTONS = {
    Label.NCR: ("coreButton", "1"),
    Label.ED: ("edemaButton", "2"),
    Label.ET: ("enhancingButton", "3"),
    Label.CAVITY: ("cavityButton", "4"),
    Label.BACKGROUND: ("backgroundButton", "0"),
}
"""The object name and the key of each label."""
Effect = tuple[str, dict[str, str | int]]
"""The name of a Segment Editor effect, and its parameters."""


@dataclass(frozen=True)
class Tool:
    key: str
    hint: str
    effect: Effect | None = None
    """None for the click tool."""
    background_effect: Effect | None = None
    """Used for the background label. A tool that has only `effect` cannot draw that label."""
    has_brush: bool = False


def _define_scissors(operation: str, cut_mode: str, *, all_segments: bool = False) -> Effect:
    return "Scissors", {
        "Operation": operation,
        "SliceCutMode": cut_mode,
        "ApplyToAllVisibleSegments": int(all_segments),
    }


_ERASE_ALL: Effect = "Erase", {"EraseAllSegments": 1}
_EXTENT_HINT = "Enter or the next click applies it, and Esc cancels."
TOOLS = {
    "click": Tool(
        "C", f"Click where the label belongs. The wheel, or a drag right or left, sets the extent. {_EXTENT_HINT}"
    ),
    "scribble": Tool("S", f"Draw a line where the label belongs. The wheel sets the extent. {_EXTENT_HINT}"),
    "brush": Tool("B", "Drag to paint.", ("Paint", {}), _ERASE_ALL, has_brush=True),
    "outline": Tool(
        "O",
        "Drag around an area of this slice. Correct every few slices, then fill between them.",
        _define_scissors("FillInside", "Symmetric"),
        _define_scissors("EraseInside", "Symmetric", all_segments=True),
    ),
    "erase": Tool("E", "Drag to erase the label.", ("Erase", {"EraseAllSegments": 0}), _ERASE_ALL, has_brush=True),
    "scissors": Tool(
        "",
        "Drag around an area, also in the 3D view, to erase the label through all slices.",
        _define_scissors("EraseInside", "Unlimited"),
        _define_scissors("EraseInside", "Unlimited", all_segments=True),
    ),
    "level": Tool("", "Point at an edge, and click to fill the contour.", ("Level tracing", {})),
    "smooth": Tool("", "Drag along the label's border.", ("Smoothing", {}), has_brush=True),
}
"""Keyed by the object name of the tool's button, without `Button`."""


class CorrectStep(Step):
    title = "Correct"
    ui_file = "Correct.ui"
    message_name = "correctMessage"

    def set_up(self) -> None:
        ui = self.ui
        self.label, self.tool_name = Label.ED, "click"
        self.click_tool = click_tool = ClickTool(self)
        self._editor_state: object = None
        for label, (name, key) in LABEL_BUTTONS.items():
            self._bind_button(name, key, partial(self._select_label, label))
        for row in LABEL_SCHEMA.rows:
            getattr(ui, LABEL_BUTTONS[row.label][0]).setIcon(create_swatch(row.colour))
        for name, tool in TOOLS.items():
            self._bind_button(f"{name}Button", tool.key, partial(self._select_tool, name))
        self._bind_button("fillButton", "F", self._fill_between_slices)
        self._bind_button("correctUndoButton", "Ctrl+Z", self._undo_edit)
        self._bind_button("redoButton", "Ctrl+Y", self._redo_edit)
        self._bind_button("applyButton", "Return", click_tool.apply)
        self._bind_button("cancelButton", "Esc", click_tool.cancel)
        self.add_shortcut("Enter", click_tool.apply, lambda: click_tool.has_preview)
        ui.extentInput.minimum, ui.extentInput.maximum, ui.extentInput.pageStep = MIN_EXTENT, MAX_EXTENT, 1
        self.connect_action(ui.extentInput, "valueChanged(int)", lambda: click_tool.set_extent(ui.extentInput.value))
        self.connect_action(ui.brushInput, "valueChanged(int)", lambda: None)
        self.connect_action(ui.sphereInput, "clicked()", lambda: None)
        self.connect_action(ui.protectInput, "clicked()", lambda: None)

    def close(self) -> None:
        self.click_tool.close()

    def handle_result_change(self) -> None:
        self.click_tool.cancel()
        self._editor_state = None
        if self.logic.result and not self._is_label_available(self.label):
            self.label = Label.ED

    def update_widgets(self) -> None:
        ui, editor, tool = self.ui, self.panel.editor, TOOLS[self.tool_name]
        is_active = self.is_active and bool(editor.result)
        self.click_tool.label, editor.protect_inner = self.label, ui.protectInput.checked
        editor.fill_removed_core = self.label != Label.BACKGROUND
        self.click_tool.set_enabled(is_active and not tool.effect, is_scribble=self.tool_name == "scribble")
        self._update_effect(tool if is_active else None)
        if not is_active:
            return
        for label, (name, _) in LABEL_BUTTONS.items():
            getattr(ui, name).checked, getattr(ui, name).enabled = label == self.label, self._is_label_available(label)
        ui.edemaButton.text = "Edema (2)" if self.result.record.has_t1ce else "Tumour (2)"
        ui.edemaButton.setIcon(create_swatch(self._get_segment(Label.ED).colour))
        for name in TOOLS:
            button = getattr(ui, f"{name}Button")
            button.checked, button.enabled = name == self.tool_name, self._is_tool_available(name)
        ui.toolLabel.text, ui.brushLabel.text = tool.hint, f"{ui.brushInput.value} mm"
        ui.extentFrame.visible, ui.brushFrame.visible, ui.protectInput.visible = (
            not tool.effect,
            tool.has_brush,
            bool(tool.effect),
        )
        ui.extentInput.value = self.click_tool.extent
        ui.extentInput.enabled = ui.applyButton.enabled = ui.cancelButton.enabled = self.click_tool.has_preview
        protected = f"Protected {format_ml(editor.protected_ml)} of inner labels." if editor.protected_ml else ""
        set_label_text(ui.editLabel, protected if tool.effect else self.click_tool.status)

    def _bind_button(self, name: str, keys: str, action: Callable[[], object]) -> None:
        button = getattr(self.ui, name)
        self.connect_action(button, "clicked()", action)
        if keys:
            self.add_shortcut(keys, action, lambda: button.enabled)

    def _is_label_available(self, label: Label) -> bool:
        return self.result.record.has_t1ce or label not in (Label.NCR, Label.ET)

    def _is_tool_available(self, name: str) -> bool:
        return self.label != Label.BACKGROUND or not TOOLS[name].effect or bool(TOOLS[name].background_effect)

    def _get_segment(self, label: Label) -> SegmentDefinition:
        rows = (*get_segment_definitions(self.result.record.has_t1ce), CAVITY_SEGMENT)
        return next((row for row in rows if row.label == label), rows[0])

    def _select_label(self, label: Label) -> None:
        self.click_tool.apply()
        self.label = label
        if not self._is_tool_available(self.tool_name):
            self.tool_name = "click"

    def _select_tool(self, name: str) -> None:
        self.click_tool.apply()
        self.tool_name = name

    def _update_effect(self, tool: Tool | None) -> None:
        """Configure the Segment Editor for `tool` and the label, unless it already is."""
        ui, widget = self.ui, self.panel.editor.widget
        effect = tool and (tool.background_effect if self.label == Label.BACKGROUND else tool.effect)
        if not effect:
            widget.setActiveEffect(None)
            return
        scan_name = views.get_shown_scan(self.result)
        state = effect, self.label, scan_name, ui.brushInput.value, ui.sphereInput.checked
        if state == self._editor_state and widget.activeEffect():
            return
        self._editor_state, segment = state, self._get_segment(self.label)
        self.result.add_segment(segment)
        if scan_name in SEQUENCES:
            widget.setSourceVolumeNode(overlays.get_scan_node(self.result, SequenceName(scan_name)))
        widget.setCurrentSegmentID(segment.id)
        settings, (name, parameters) = widget.mrmlSegmentEditorNode(), effect
        widget.setActiveEffectByName(name)
        brush = {
            "BrushDiameterIsRelative": 0,
            "BrushAbsoluteDiameter": ui.brushInput.value,
            "BrushSphere": int(ui.sphereInput.checked),
        }
        for key, value in ({f"{name}.{key}": value for key, value in parameters.items()} | brush).items():
            settings.SetAttribute(key, str(value))

    def _undo_edit(self) -> None:
        if self.click_tool.has_preview:
            self.click_tool.cancel()
        else:
            self.click_tool.status = ""
            self.panel.editor.undo()

    def _redo_edit(self) -> None:
        self.click_tool.cancel()
        self.panel.editor.redo()

    def _fill_between_slices(self) -> None:
        self.panel.ensure_packages()
        from GliomaSegLib.analysis.slice_filling import fill_between_slices

        self.click_tool.apply()
        current = self.result.to_result()
        edit = fill_between_slices(current, self.panel.editor.get_slice_baseline())
        self.panel.editor.apply_labels(edit.apply_to_labels(current.labels.array))
