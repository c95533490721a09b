"""The layouts of four linked views: one for each sequence, or one for each version of the mask."""

from typing import Any

from GliomaSegLib.core.sequences import SEQUENCES

SEQUENCES_LAYOUT_ID, VERSIONS_LAYOUT_ID = 7241, 7242
SEQUENCE_VIEWS = {f"GliomaSeg{sequence.display_name}": sequence for sequence in SEQUENCES}
MEMBER_COLOURS = {"A": "#4db8ff", "B": "#ff73e6", "C": "#ff9933"}
"""Keyed by the letter of an ensemble member, which also labels its view."""
_GREY = "#8c9bab"
_VIEW_COLOURS = {
    SEQUENCES_LAYOUT_ID: {sequence.display_name: _GREY for sequence in SEQUENCES},
    VERSIONS_LAYOUT_ID: {"Mask": _GREY, **MEMBER_COLOURS},
}
VIEW_GROUPS = {f"GliomaSeg{label}": layout_id for layout_id, views in _VIEW_COLOURS.items() for label in views}
"""The layout ID of each view's singleton tag."""
_VIEW = (
    '<item><view class="vtkMRMLSliceNode" singletontag="GliomaSeg{0}">'
    '<property name="orientation" action="default">Axial</property>'
    '<property name="viewlabel" action="default">{0}</property>'
    '<property name="viewcolor" action="default">{1}</property></view></item>'
)
_ROW = '<item><layout type="horizontal">{}{}</layout></item>'
LAYOUTS = {
    layout_id: f'<layout type="vertical">{_ROW}{_ROW}</layout>'.format(*(_VIEW.format(*view) for view in views.items()))
    for layout_id, views in _VIEW_COLOURS.items()
}


def register_layouts(scene: Any) -> Any:
    """Return the scene's layout node, with `LAYOUTS` added."""
    layout = scene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    for layout_id, description in LAYOUTS.items():
        if not layout.IsLayoutDescription(layout_id):
            layout.AddLayoutDescription(layout_id, description)
    return layout
