"""Operating the panel as a user does."""

import time

import numpy as np
import slicer
from GliomaSegSlicer.display import overlays
from GliomaSegSlicer.mrml.images import image_to_volume
from PySide6 import QtGui, QtWidgets

from GliomaSegLib.imaging.resampling import resample_volume
from Testing.support import pythonqt


def wait_until(condition):
    deadline = time.monotonic() + 100
    QtWidgets.QApplication.processEvents()
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
        QtWidgets.QApplication.processEvents()


def select_item(box, data):
    box.currentIndex = box.findData(data)
    pythonqt.unwrap_qobject(box).activated.emit(box.currentIndex)


def select_node(box, node):
    box.currentNodeID = node.GetID() if node else ""
    pythonqt.unwrap_qobject(box).nodeActivated.emit(node)


def get_cell_texts(table):
    return [[table.item(row, column).text() for column in range(table.columnCount)] for row in range(table.rowCount)]


def process_events():
    """Run the deferred callbacks, and those that they schedule."""
    for _ in range(3):
        QtWidgets.QApplication.processEvents()


def get_editor_logic(panel):
    return pythonqt.unwrap_qobject(panel.ui.editor).logic


def show_step(panel, title):
    """Click the tab `title`, and return its step."""
    index = [step.title for step in panel.steps].index(title)
    assert panel.ui.steps.isTabEnabled(index)
    panel.ui.steps.currentIndex = index
    return panel.current_step


def press_key(panel, keys):
    """Activate the shortcut for `keys`, and return whether one is enabled."""
    shortcuts = pythonqt.unwrap_qobject(panel.widget).findChildren(QtGui.QShortcut)
    matches = [
        shortcut for shortcut in shortcuts if shortcut.isEnabled() and shortcut.key() == QtGui.QKeySequence(keys)
    ]
    assert len(matches) <= 1, "Qt activates neither of two ambiguous shortcuts."
    for shortcut in matches:
        shortcut.activated.emit()
    process_events()
    return bool(matches)


def click_row(table, row):
    table.setCurrentCell(row, 0)
    pythonqt.unwrap_qobject(table).cellClicked.emit(row, 0)
    process_events()


def answer_file_dialogs(monkeypatch, path):
    """Make each file dialog return `path`. Return the list that receives the arguments of each call."""
    calls = []
    for name in vars(pythonqt.qt.QFileDialog):
        monkeypatch.setattr(pythonqt.qt.QFileDialog, name, lambda *arguments: calls.append(arguments) or str(path))
    return calls


def open_worklist(panel, directory, monkeypatch, button_name="openWorklistButton"):
    """Choose `directory` with a button of the Worklist step, await its discovery, and return the step."""
    step = show_step(panel, "Worklist")
    answer_file_dialogs(monkeypatch, directory)
    getattr(panel.ui, button_name).click()
    wait_until(lambda: not step.opener.pending_path)
    process_events()
    return step


def centre_red_view(world_ras):
    """Show the axial slice through `world_ras` at 1 mm per pixel, with that point at the pixel (100, 100)."""
    view = slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceNode")
    view.SetOrientationToAxial()
    view.SetDimensions(200, 200, 1)
    view.SetFieldOfView(200, 200, 1)
    view.JumpSliceByCentering(*world_ras)
    assert np.allclose(view.GetXYToRAS().MultiplyPoint((100, 100, 0, 1))[:3], world_ras)


def send_mouse_event(name, x=100, y=100, *, shift=False):
    """Send the VTK event `name` to the red view. Return whether it reached Slicer's own interaction."""
    interactor, received = pythonqt.unwrap_qobject(slicer.app.layoutManager()).interactor, []
    interactor.SetEventInformation(x, y, 0, int(shift))
    tag = interactor.AddObserver(f"{name}Event", lambda *_: received.append(name))
    interactor.InvokeEvent(f"{name}Event")
    interactor.RemoveObserver(tag)
    process_events()
    return bool(received)


def read_overlay_mask(result, role, segment_id=None):
    """Return a segment, by default the first, of the temporary node `role` on the grid of `result`."""
    segmentation = overlays.find_temporary_node(result, role).GetSegmentation()
    segment = segmentation.GetSegment(segment_id) if segment_id else segmentation.GetNthSegment(0)
    layer = image_to_volume(segment.GetRepresentation("Binary labelmap"))
    return resample_volume(layer, result.read_labels().grid, nearest=True) == segment.GetLabelValue()


def draw_edit(panel, slice_index=2):
    """Add a square of edema in a corner of the current result, and return its labels."""
    labels = panel.logic.result.read_labels()
    edited = labels.array.copy()
    edited[slice_index, 2:8, 2:8] = 2
    assert not np.array_equal(edited, labels.array)
    panel.editor.apply_labels(edited)
    process_events()
    return edited
