"""The base classes of the panel's sections and steps, and widget helpers."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import qt
import slicer

from GliomaSegLib.utils.errors import InputError, describe_error

from ..mrml.scene_result import SceneResult

if TYPE_CHECKING:
    from .panel import Panel

NODE_ACTIVATED = "nodeActivated(vtkMRMLNode*)"
"""Emitted for user selections only, not when a selector moves to another node because its node was deleted."""
Colour = tuple[float, float, float]


class Section:
    """A group of the panel's widgets, with one label for its errors."""

    message_name: str
    """The object name of that label."""

    def __init__(self, panel: "Panel") -> None:
        self.panel = panel
        self.ui = panel.ui
        self.logic = panel.logic
        self.message = getattr(self.ui, self.message_name)
        self.is_updating = False
        """True while the section writes to its widgets, whose signals are then ignored."""
        self._shortcuts: list[tuple[Any, Callable[[], object]]] = []

    @property
    def is_active(self) -> bool:
        """Whether the user sees this section."""
        return self.panel.is_entered

    @property
    def result(self) -> SceneResult:
        result = self.logic.result
        if not result:
            raise InputError("Segment a study first.")
        return result

    def set_up(self) -> None:
        raise NotImplementedError

    def update_widgets(self) -> None:
        """Called after every action and every change of the scene."""
        raise NotImplementedError

    def handle_edit(self, node: Any) -> None:
        """Called when the segments of the result `node` have changed."""

    def handle_result_change(self) -> None:
        """Called before `update_widgets` when another result, or none, has been selected."""

    def close(self) -> None:
        """Stop timers and remove observers."""

    def connect_action(self, widget: Any, signal: str, action: Callable[[], object]) -> None:
        widget.connect(signal, lambda *_: self.run_user_action(action))

    def add_shortcut(
        self, keys: str, action: Callable[[], object], is_enabled: Callable[[], object] = lambda: True
    ) -> None:
        """Bind `keys` to `action` in the whole window, while this section is active and `is_enabled` returns true."""
        shortcut = qt.QShortcut(self.panel.widget)
        shortcut.setKey(qt.QKeySequence(keys))
        shortcut.autoRepeat = False
        self.connect_action(shortcut, "activated()", action)
        self._shortcuts.append((shortcut, is_enabled))

    def run_user_action(self, action: Callable[[], object]) -> None:
        if self.is_updating or self.logic.scene.IsBatchProcessing():
            return
        self.message.text = ""
        # Slicer's WaitCursor handles pending events first, and a refresh among them would undo the click.
        qt.QApplication.setOverrideCursor(qt.Qt.WaitCursor)
        with slicer.util.RenderBlocker():  # otherwise the views draw intermediate states
            self.run_action(action)
        qt.QApplication.restoreOverrideCursor()
        self.panel.refresh()

    def run_action(self, action: Callable[[], object]) -> None:
        try:
            action()
        except Exception as error:
            if not isinstance(error, InputError):
                logging.exception("GliomaSeg")
            self.show_error(error)

    def show_error(self, error: Exception) -> None:
        self.message.text = describe_error(error)
        self.message.visible = True

    def refresh(self) -> None:
        was_updating, self.is_updating = self.is_updating, True
        try:
            self.run_action(self.update_widgets)
        finally:
            self.is_updating = was_updating
        self.message.visible = bool(self.message.text)
        for shortcut, is_enabled in self._shortcuts:
            shortcut.enabled = self.is_active and bool(is_enabled())


class Step(Section):
    """A section that is one tab of the panel."""

    title: str
    ui_file: str
    """The file in `Resources/UI`. Its object names must be unique in the panel."""
    requires_result = True
    """Whether the tab is disabled until there is a result."""

    @property
    def shows_other_results(self) -> bool:
        """Whether this step fills the views with results other than the current one."""
        return False

    @property
    def is_active(self) -> bool:
        return self.panel.is_entered and self.panel.current_step is self


def fill_combo_box(box: Any, titles: Mapping[Any, str]) -> None:
    """Fill `box` with `titles`, whose keys become the item data. Keep the selection if it is still listed."""
    if [(box.itemData(index), box.itemText(index)) for index in range(box.count)] != list(titles.items()):
        selected_data = box.currentData
        box.clear()
        for key, title in titles.items():
            box.addItem(title, str(key))  # PythonQt does not convert enum members
        box.currentIndex = max(0, box.findData(selected_data))


def fill_table(
    table: Any,
    titles: Sequence[str],
    rows: Iterable[Sequence[str]],
    max_visible_rows: int = 6,
    *,
    colours: Sequence[Colour | None] = (),
    stretch_column: int = 0,
) -> None:
    """Fill `table` and fit its height to at most `max_visible_rows`. `colours` has each row's swatch."""
    rows = list(rows)
    header, row_header = table.horizontalHeader(), table.verticalHeader()
    header.setSectionResizeMode(qt.QHeaderView.Fixed)  # else each new item measures its whole column again
    header.minimumSectionSize = 20
    table.columnCount, table.rowCount = len(titles), len(rows)
    table.setHorizontalHeaderLabels(list(titles))
    line_count = max((cell.count("\n") + 1 for cells in rows for cell in cells), default=1)
    row_header.minimumSectionSize = 0
    row_header.defaultSectionSize = row_height = line_count * table.fontMetrics().lineSpacing() + 5
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            item = qt.QTableWidgetItem(cell)
            item.setToolTip(format_tooltip(cell))
            if not column and colours:
                item.setIcon(create_swatch(colours[row]))
            table.setItem(row, column, item)
    for column in range(len(titles)):
        mode = qt.QHeaderView.Stretch if column == stretch_column else qt.QHeaderView.ResizeToContents
        header.setSectionResizeMode(column, mode)
    table.setFixedHeight(header.sizeHint.height() + row_height * min(len(rows), max_visible_rows) + 4)
    table.visible = bool(rows)


def format_tooltip(text: str) -> str:
    """Return `text` escaped: Qt interprets a tooltip that contains a tag as HTML."""
    return f"<p>{escape(text)}</p>" if text else ""


def set_label_text(label: Any, text: str) -> None:
    label.text, label.visible = text, bool(text)


def create_swatch(colour: Colour | None) -> Any:
    """Return a square icon of `colour`, which is transparent for None."""
    pixmap = qt.QPixmap(12, 12)
    pixmap.fill(qt.QColor(format_colour(colour)) if colour else qt.QColor(0, 0, 0, 0))
    return qt.QIcon(pixmap)


def format_colour(colour: Colour) -> str:
    return "#" + "".join(f"{round(channel * 255):02x}" for channel in colour)


def format_ml(ml: float) -> str:
    return f"{ml:.2f} mL" if ml >= 0.005 else "under 0.01 mL"
