"""Click and scribble correction in the slice views."""

from typing import TYPE_CHECKING

import numpy as np

from GliomaSegLib.core.labels import CAVITY_SEGMENT, Label, SegmentDefinition, get_segment_definitions

from ..display import overlays
from ..mrml.scene_result import SceneResult
from .section import Section, format_ml
from .view_events import SliceViewObserver, ViewEvent

if TYPE_CHECKING:
    from GliomaSegLib.analysis.click_correction import ClickPreview

MIN_EXTENT, DEFAULT_EXTENT, MAX_EXTENT = 1, 3, 6
PIXELS_PER_EXTENT = 20
REMOVAL_COLOUR = (1.0, 1.0, 1.0)


class ClickTool:
    """A press shows a preview, whose extent a drag or the wheel sets. It is applied unless the user cancels it."""

    def __init__(self, section: Section) -> None:
        self._section = section
        self.label = Label.ED
        self.extent = DEFAULT_EXTENT
        self.status = ""
        """Describes the preview, or the last click."""
        self._is_scribble = False
        self._preview: tuple[SceneResult, ClickPreview] | None = None
        self._press: ViewEvent | None = None
        self._press_extent = self.extent
        self._was_dragged = False
        self._stroke: list[ViewEvent] = []
        self._observer = SliceViewObserver(
            {
                "LeftButtonPressEvent": self._handle_press,
                "LeftButtonDoubleClickEvent": lambda event: not event.has_modifier,
                "MouseMoveEvent": self._handle_move,
                "LeftButtonReleaseEvent": self._handle_release,
                "MouseWheelForwardEvent": lambda event: self._handle_wheel(event, 1),
                "MouseWheelBackwardEvent": lambda event: self._handle_wheel(event, -1),
            }
        )

    @property
    def has_preview(self) -> bool:
        return self._preview is not None

    def set_enabled(self, is_enabled: bool, *, is_scribble: bool = False) -> None:
        if not is_enabled:
            self.apply()
            self._press = None
            self._observer.draw_stroke([])
        self._is_scribble = is_scribble
        self._observer.set_enabled(is_enabled)

    def close(self) -> None:
        self._observer.close()

    def set_extent(self, extent: int) -> None:
        self.extent = min(max(extent, MIN_EXTENT), MAX_EXTENT)
        if self._preview:
            result, preview = self._preview
            edit = preview.get_edit(self.extent)
            colour = next(
                (row.colour for row in _get_rows(result) if row.label == preview.target_label), REMOVAL_COLOUR
            )
            overlays.show_preview(result, edit.region, colour)
            source, target = (_get_label_name(result, label) for label in (preview.source_label, preview.target_label))
            self.status = f"{format_ml(edit.volume_ml)}: {source} to {target}."

    def apply(self) -> None:
        """Apply the preview, if there is one, as one undo step."""
        if not self._preview:
            return
        (result, preview), editor, status = self._preview, self._section.panel.editor, self.status
        self.cancel()
        if editor.result and editor.result.node is result.node and result.scene.IsNodePresent(result.node):
            editor.apply_labels(preview.get_edit(self.extent).apply_to_labels(result.read_labels().array))
            self.status = f"Changed {status}"

    def cancel(self) -> None:
        if self._preview:
            overlays.remove_temporary_node(self._preview[0], overlays.PREVIEW)
        self._preview, self.status = None, ""

    def _create_preview(self, events: list[ViewEvent]) -> None:
        self._section.panel.ensure_packages()
        from GliomaSegLib.analysis.click_correction import preview_click

        result = self._section.result
        self.apply()
        points_lps = np.array([result.world_to_lps(event.world_ras) for event in events])
        current = result.to_result()
        if not current.labels.sample_nearest(points_lps).size:
            self.status = "That is outside the scan."
            return
        preview = preview_click(current, points_lps, self.label.name)
        if preview.source_label == preview.target_label:
            self.status = f"That is already {_get_label_name(result, preview.target_label)}."
            return
        self._preview = result, preview
        self.set_extent(DEFAULT_EXTENT)

    def _handle_press(self, event: ViewEvent) -> bool:
        interaction = self._section.logic.scene.GetFirstNodeByClass("vtkMRMLInteractionNode")
        if event.has_modifier or (interaction and interaction.GetCurrentInteractionMode() != interaction.ViewTransform):
            return False
        self._press, self._was_dragged, self._stroke = event, False, [event]
        if not self._is_scribble:
            self._section.run_user_action(lambda: self._create_preview([event]))
        self._press_extent = self.extent
        return True

    def _handle_move(self, event: ViewEvent) -> bool:
        if not self._press:
            return False
        if self._is_scribble:
            self._stroke.append(event)
            self._observer.draw_stroke(self._stroke)
        elif self._preview:
            step_count = int(np.subtract(event.pixel, self._press.pixel).sum() / PIXELS_PER_EXTENT)
            self._was_dragged |= bool(step_count)
            self._change_extent(self._press_extent + step_count, event)
        return True

    def _handle_release(self, _: ViewEvent) -> bool:
        if not self._press:
            return False
        self._press = None
        if self._is_scribble:
            self._observer.draw_stroke([])
            self._section.run_user_action(lambda: self._create_preview(self._stroke))
        elif self._was_dragged:
            self._section.run_user_action(self.apply)
        return True

    def _handle_wheel(self, event: ViewEvent, step: int) -> bool:
        if not self._preview or event.has_modifier:
            return False
        self._press_extent += step
        self._change_extent(self.extent + step, event)
        return True

    def _change_extent(self, extent: int, event: ViewEvent) -> None:
        """Update only the preview and its section, since this runs for every mouse event."""
        if min(max(extent, MIN_EXTENT), MAX_EXTENT) != self.extent:
            self._section.run_action(lambda: self.set_extent(extent))
            event.view.forceRender()  # before the 3D view, which is slow without a GPU
            self._section.refresh()


def _get_rows(result: SceneResult) -> tuple[SegmentDefinition, ...]:
    return (*get_segment_definitions(result.record.has_t1ce), CAVITY_SEGMENT)


def _get_label_name(result: SceneResult, label: Label) -> str:
    return next((row.name.lower() for row in _get_rows(result) if row.label == label), "not tumour")
