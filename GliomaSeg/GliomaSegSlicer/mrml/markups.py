"""Each lesion's diameters as lines that the user can drag. They are never saved: the result's record holds them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from GliomaSegLib.analysis.lesions import Lesion

from .scene_result import SceneResult
from .unsaved_nodes import UnsavedNodes

COMPUTED_COLOUR, DRAWN_COLOUR = (0.0, 1.0, 1.0), (1.0, 0.4, 1.0)


def migrate_saved_lines(result: SceneResult) -> None:
    """Move the dragged lines of a scene of release 0.1 into the record, and remove its line nodes."""
    if pairs := result.list_line_pairs():
        result.set_record(result.to_result().record)
        for line in (line for pair in pairs for line in pair):
            result.scene.RemoveNode(line)


class DiameterLines:
    """The line nodes of one result. `pairs` holds the longest and the perpendicular line by lesion index."""

    def __init__(self, result: SceneResult, lesions: Sequence[Lesion], handle_drag: Callable[[int], None]) -> None:
        """`handle_drag` is called with the lesion's index when a drag of one of its lines ends."""
        self.result, self._nodes = result, UnsavedNodes(result.scene)
        self.pairs: dict[int, list[Any]] = {}
        for index, lesion in enumerate(lesions):
            if pair := lesion.diameters:
                colour = DRAWN_COLOUR if lesion.is_drawn else COMPUTED_COLOUR
                self.pairs[index] = [
                    _add_line(self._nodes, result, f"{prefix}{index + 1}", colour, ends)
                    for prefix, ends in (("L", pair.longest_lps), ("P", pair.perpendicular_lps))
                ]
                for line in self.pairs[index]:
                    self._nodes.observe(line, line.PointEndInteractionEvent, partial(handle_drag, index))

    def read_ends(self, index: int) -> np.ndarray:
        return _read_ends(self.result, self.pairs[index])

    def remove(self) -> None:
        self._nodes.remove()


class PairPlacement:
    """Lets the user place the two lines of a new pair, with two clicks each."""

    def __init__(self, result: SceneResult, handle_change: Callable[[], None]) -> None:
        """`handle_change` must lead to a deferred call of `advance`: a view is still handling the click."""
        self.result, self._nodes, self._handle_change = result, UnsavedNodes(result.scene), handle_change
        self.lines: list[Any] = []
        self._interaction = result.scene.GetNodeByID("vtkMRMLInteractionNodeSingleton")
        self._start_line()
        self._nodes.observe(self._interaction, self._interaction.InteractionModeChangedEvent, handle_change)

    @property
    def is_placing(self) -> bool:
        return bool(self._interaction.GetCurrentInteractionMode() == self._interaction.Place)

    def advance(self) -> np.ndarray | None:
        """Start the second line once the first is placed. Return the LPS end points once both are."""
        if self.lines[-1].GetNumberOfDefinedControlPoints() < 2:
            return None
        if len(self.lines) == 2:
            return _read_ends(self.result, self.lines)
        self._start_line()
        return None

    def remove(self) -> None:
        self._nodes.remove()
        self._interaction.SetCurrentInteractionMode(self._interaction.ViewTransform)

    def _start_line(self) -> None:
        line = _add_line(self._nodes, self.result, "Diameter", DRAWN_COLOUR, ())
        line.GetDisplayNode().SetPropertiesLabelVisibility(True)
        self.lines.append(line)
        self._nodes.observe(line, line.PointPositionDefinedEvent, self._handle_change)
        selection = self.result.scene.GetNodeByID("vtkMRMLSelectionNodeSingleton")
        selection.SetReferenceActivePlaceNodeClassName(line.GetClassName())
        selection.SetActivePlaceNodeID(line.GetID())
        self._interaction.SetPlaceModePersistence(0)
        self._interaction.SetCurrentInteractionMode(self._interaction.Place)


def _add_line(
    nodes: UnsavedNodes, result: SceneResult, name: str, colour: Sequence[float], ends_lps: Sequence[Sequence[float]]
) -> Any:
    line = nodes.add("vtkMRMLMarkupsLineNode", name)
    for point in ends_lps:
        line.AddControlPoint(result.to_ras(point).tolist())
    if len(ends_lps):
        line.SetFixedNumberOfControlPoints(True)
    line.SetAndObserveTransformNodeID(result.node.GetTransformNodeID())
    display = line.GetDisplayNode()
    display.SetSelectedColor(*colour)
    display.SetGlyphScale(2)
    display.SetPropertiesLabelVisibility(False)  # a pair's labels would cover each other and the lesion
    return line


def _read_ends(result: SceneResult, lines: Sequence[Any]) -> np.ndarray:
    return np.array(
        [[result.world_to_lps(line.GetNthControlPointPositionWorld(index)) for index in (0, 1)] for line in lines]
    )
