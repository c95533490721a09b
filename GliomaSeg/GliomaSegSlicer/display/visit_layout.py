"""The layout of two visits side by side."""

from typing import Any

LAYOUT_ID = 7243
VIEW_TAGS = ("GliomaSegEarlier", "GliomaSegLater")
_VIEW = (
    '<item><view class="vtkMRMLSliceNode" singletontag="{}">'
    '<property name="orientation" action="default">Axial</property>'
    '<property name="viewlabel" action="default">{}</property>'
    '<property name="viewcolor" action="default">#8c9bab</property></view></item>'
)
LAYOUT = f'<layout type="horizontal">{"".join(map(_VIEW.format, VIEW_TAGS, ("Earlier", "Later")))}</layout>'


def register_visit_layout(scene: Any) -> Any:
    """Return the scene's layout node, with `LAYOUT` added."""
    layout = scene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    if not layout.IsLayoutDescription(LAYOUT_ID):
        layout.AddLayoutDescription(LAYOUT_ID, LAYOUT)
    return layout
