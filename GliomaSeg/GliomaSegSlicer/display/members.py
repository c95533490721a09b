"""The ensemble members' own results, each in its colour and its view."""

from dataclasses import dataclass

from GliomaSegLib.core.display_text import MEMBER_DISPLAY_NAMES
from GliomaSegLib.core.labels import NESTED_REGIONS, Region

from ..mrml.nodes import get_nodes_by_class
from ..mrml.scene_result import SceneResult
from . import overlays
from .layout import MEMBER_COLOURS

FILL_OPACITIES = {Region.WT: 0.0, Region.TC: 0.25, Region.ET: 0.7}


@dataclass(frozen=True)
class Member:
    layer_name: str
    letter: str

    @property
    def colour(self) -> overlays.Colour:
        red, green, blue = bytes.fromhex(MEMBER_COLOURS[self.letter][1:])
        return red / 255, green / 255, blue / 255


def list_members(result: SceneResult) -> list[Member]:
    names = [name for name in MEMBER_DISPLAY_NAMES if name in result.layers and name not in overlays.OVERLAY_TITLES]
    return [Member(name, letter) for name, letter in zip(names, MEMBER_COLOURS, strict=False)]


def show_members(result: SceneResult) -> None:
    """Show each member alone in its view of the versions layout, which must have been created."""
    view_ids = {
        view.GetSingletonTag(): view.GetID() for view in get_nodes_by_class(result.scene, "vtkMRMLAbstractViewNode")
    }
    member_view_ids = {letter: view_ids.pop(f"GliomaSeg{letter}") for letter in MEMBER_COLOURS}
    for view_id in view_ids.values():
        result.node.GetDisplayNode().AddViewNodeID(view_id)
    regions = NESTED_REGIONS if result.record.has_t1ce else (Region.WT,)
    for member in list_members(result):
        colours = dict.fromkeys(regions, member.colour)
        node = overlays.show_regions(result, member.layer_name, result.layers[member.layer_name], colours)
        display = node.GetDisplayNode()
        display.AddViewNodeID(member_view_ids[member.letter])
        display.SetVisibility2DFill(True)
        display.SetOpacity2DFill(1)
        for region in regions:
            display.SetSegmentOpacity2DFill(region.value, FILL_OPACITIES[region])


def hide_members(result: SceneResult) -> None:
    if (display := result.node.GetDisplayNode()).GetNumberOfViewNodeIDs():  # the call always updates every view
        display.RemoveAllViewNodeIDs()
    for member in list_members(result):
        overlays.remove_temporary_node(result, member.layer_name)
