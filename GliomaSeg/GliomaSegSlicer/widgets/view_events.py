"""Mouse events of the slice views, for a tool that takes priority over Slicer's own interaction."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import qt
import slicer
import vtk

OBSERVER_PRIORITY = 1.0


@dataclass(frozen=True)
class ViewEvent:
    view: Any
    pixel: tuple[int, int]
    """From the view's lower left corner."""
    world_ras: tuple[float, float, float]
    has_modifier: bool
    """Whether Shift or Ctrl is held, with which Slicer pans, zooms or moves the crosshair."""


EventHandler = Callable[[ViewEvent], bool]
"""Returns whether it has consumed the event."""


class SliceViewObserver:
    def __init__(self, handlers: Mapping[str, EventHandler]) -> None:
        """`handlers` is keyed by the name of a VTK interactor event."""
        self._handlers = handlers
        self._tags: dict[str, list[tuple[Any, int]]] = {}
        self._is_enabled = False
        self._stroke_actor: tuple[Any, Any] | None = None
        """The view that shows a stroke, and the actor in it."""
        slicer.app.layoutManager().connect("layoutChanged(int)", self._observe_views)

    def set_enabled(self, is_enabled: bool) -> None:
        if is_enabled != self._is_enabled:
            self._is_enabled = is_enabled
            self._observe_views()

    def close(self) -> None:
        self.set_enabled(False)
        slicer.app.layoutManager().disconnect("layoutChanged(int)", self._observe_views)

    def draw_stroke(self, events: Sequence[ViewEvent]) -> None:
        """Replace the line that is drawn over a view by one through `events`, which may be empty."""
        if self._stroke_actor:
            view, actor = self._stroke_actor
            view.renderWindow().GetRenderers().GetFirstRenderer().RemoveViewProp(actor)
            view.scheduleRender()
        self._stroke_actor = None
        if len(events) < 2:
            return
        line, mapper, actor, view = vtk.vtkPolyLineSource(), vtk.vtkPolyDataMapper2D(), vtk.vtkActor2D(), events[0].view
        line.SetNumberOfPoints(len(events))
        for index, event in enumerate(events):
            line.SetPoint(index, *event.pixel, 0)
        mapper.SetInputConnection(line.GetOutputPort())
        actor.SetMapper(mapper)
        actor.GetProperty().SetLineWidth(3)
        view.renderWindow().GetRenderers().GetFirstRenderer().AddViewProp(actor)
        view.scheduleRender()
        self._stroke_actor = view, actor

    def _observe_views(self, *_: object) -> None:
        layout_manager = slicer.app.layoutManager()
        for name in layout_manager.sliceViewNames():
            widget = layout_manager.sliceWidget(name)
            view = widget.sliceView()
            if self._is_enabled and name not in self._tags:
                view.setViewCursor(qt.QCursor(qt.Qt.CrossCursor))
                self._tags[name] = [self._add_observer(widget, event_name) for event_name in self._handlers]
            elif not self._is_enabled and name in self._tags:
                view.unsetViewCursor()
                for interactor, tag in self._tags.pop(name):
                    interactor.RemoveObserver(tag)

    def _add_observer(self, widget: Any, event_name: str) -> tuple[Any, int]:
        interactor, slice_node = widget.sliceView().interactor(), widget.mrmlSliceNode()

        def handle_event(*_: object) -> None:
            x, y = interactor.GetEventPosition()
            world_ras = slice_node.GetXYToRAS().MultiplyPoint((x, y, 0, 1))[:3]
            event = ViewEvent(
                widget.sliceView(), (x, y), world_ras, bool(interactor.GetShiftKey() or interactor.GetControlKey())
            )
            if self._handlers[event_name](event) and (command := interactor.GetCommand(tag)):
                command.AbortFlagOn()

        tag = interactor.AddObserver(event_name, handle_event, OBSERVER_PRIORITY)
        return interactor, tag
