"""The ensemble members' versions, side by side in the Review step."""

import numpy as np

from GliomaSegLib.core.display_text import MEMBER_DISPLAY_NAMES
from GliomaSegLib.core.labels import NESTED_REGIONS, WHOLE_TUMOUR_SEGMENT
from GliomaSegLib.core.volumes import compute_volumes_ml, format_volumes
from GliomaSegLib.imaging.resampling import resample_volume

from ..display import members, views
from ..display.layout import VERSIONS_LAYOUT_ID
from .section import Section, fill_table, format_tooltip


class VersionsView:
    def __init__(self, section: Section) -> None:
        self._section, self.ui = section, section.ui
        self.is_shown = False
        section.connect_action(self.ui.membersButton, "clicked()", self._toggle_members)
        section.connect_action(self.ui.membersTable, "itemSelectionChanged()", lambda: None)
        section.connect_action(self.ui.takeButton, "clicked()", self._copy_member)

    def reset(self) -> None:
        """Show the current result without its members."""
        self.is_shown = False
        if result := self._section.logic.result:
            members.hide_members(result)

    def _toggle_members(self) -> None:
        self._section.panel.summary.set_layout(VERSIONS_LAYOUT_ID if self.ui.membersButton.checked else None)

    def update_widgets(self) -> None:
        """Show the members while their layout is, which the user can also leave through Slicer's toolbar."""
        ui, result = self.ui, self._section.result
        member_list = members.list_members(result)
        is_shown = views.get_layout_id(result.scene) == VERSIONS_LAYOUT_ID
        if is_shown and not (self._section.is_active and member_list):
            views.set_layout(result, None)
            is_shown = False
        if is_shown and not self.is_shown:
            members.show_members(result)
            self._list_members(member_list)
        elif self.is_shown and not is_shown:
            members.hide_members(result)
        self.is_shown = ui.membersButton.checked = ui.membersFrame.visible = is_shown
        ui.membersButton.enabled = len(member_list) > 1
        ui.takeButton.enabled = is_shown and bool(ui.membersTable.selectedItems())

    def _list_members(self, member_list: list[members.Member]) -> None:
        rows = []
        for member in member_list:
            layer = self._section.result.layers[member.layer_name]
            texts = format_volumes(
                compute_volumes_ml(layer.array, layer.grid.voxel_ml, self._section.result.record.has_t1ce)
            )
            rows.append([f"Network {member.letter}", *(texts[region] for region in NESTED_REGIONS)])
        table = self.ui.membersTable
        fill_table(
            table, ("Version", "Whole", "Core", "Enhancing"), rows, colours=[member.colour for member in member_list]
        )
        table.clearSelection()
        for row, member in enumerate(member_list):
            table.item(row, 0).setToolTip(format_tooltip(MEMBER_DISPLAY_NAMES[member.layer_name]))

    def _copy_member(self) -> None:
        member, current = (
            members.list_members(self._section.result)[self.ui.membersTable.currentRow()],
            self._section.result.to_result(),
        )
        version = resample_volume(current.layers[member.layer_name], current.labels.grid, nearest=True)
        if not current.record.has_t1ce:
            version = (version > 0) * np.uint8(WHOLE_TUMOUR_SEGMENT.label)
        self._section.panel.editor.apply_version(version)
