import json

import pytest
from GliomaSegSlicer.display.views import get_layout_id
from GliomaSegSlicer.display.visit_layout import LAYOUT_ID, VIEW_TAGS
from GliomaSegSlicer.mrml.visit_list import DATE_ATTRIBUTE, get_visit_date

from GliomaSegLib.core.labels import Label
from GliomaSegLib.core.sequences import SEQUENCES
from GliomaSegLib.io.result_directory import save_result
from Testing.support import pythonqt
from Testing.support.lesions import CENTRE, draw_result
from Testing.support.mrml import add_dicom_hierarchy, add_view, add_volumes, save_and_reopen
from Testing.support.panel import answer_file_dialogs, draw_edit, get_cell_texts, process_events, select_item, show_step


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("visits")
    for name, size_mm, sequences in (("first", 24, SEQUENCES), ("second", 14, SEQUENCES), ("third", 18, SEQUENCES[:3])):
        save_result(draw_result((CENTRE, size_mm, Label.ET), sequences=sequences), root / name)
    return root


@pytest.fixture
def step(panel, root, monkeypatch):
    """The step with three dated visits, which were added out of order, and compared."""
    for tag in VIEW_TAGS:  # the application's layout manager creates these
        for class_name in ("vtkMRMLSliceNode", "vtkMRMLSliceCompositeNode"):
            add_view(panel.logic.scene, class_name, tag)
    step = show_step(panel, "Follow-up")
    for name, date in (("third", "2026-03-02"), ("first", "2026-01-01"), ("second", "2026-01-31")):
        answer_file_dialogs(monkeypatch, root / name)
        select_item(step.ui.addVisitInput, "open")
        assert step.ui.visitDateInput.text == ""
        step.ui.visitDateInput.text = date
        pythonqt.unwrap_qobject(step.ui.visitDateInput).editingFinished.emit()
    step.ui.assessButton.click()
    yield step
    panel.exit()


def list_segments(step):
    return [list(node.GetSegmentation().GetSegmentIDs()) for node in step.views.mask_nodes]


def test_followup_survives_saving_and_exports(panel, step, tmp_path, monkeypatch):
    cells, scene = get_cell_texts(step.ui.changesTable), step.logic.scene
    assert [float(cell.split()[0]) for cell in cells[0][1:]] == pytest.approx([24**2, 14**2, 18**2], rel=0.05)
    assert list_segments(step) == [["UNCHANGED"], ["UNCHANGED", "GROWTH", "SHRINKAGE"]]
    select_item(step.ui.changeRegionInput, "WT")
    assert list_segments(step) == [["UNCHANGED"], ["UNCHANGED"]]
    assert "not comparable" in step.ui.changeLegendLabel.text
    save_and_reopen(scene, tmp_path / "scene.mrb")
    process_events()
    show_step(panel, "Follow-up")
    assert (get_cell_texts(step.ui.changesTable), step.ui.changeRegionInput.currentData) == (cells, "WT")
    backgrounds = [
        scene.GetSingletonNode(tag, "vtkMRMLSliceCompositeNode").GetBackgroundVolumeID() for tag in VIEW_TAGS
    ]
    assert [scene.GetNodeByID(node_id).GetName() for node_id in backgrounds] == ["Visit 2 FLAIR", "Visit 3 T2"]
    answer_file_dialogs(monkeypatch, tmp_path)
    step.ui.exportFollowupButton.click()
    assert [visit["day"] for visit in json.loads((tmp_path / "followup.json").read_text())["timepoints"]] == [0, 30, 60]


def test_edit_of_a_visit_withdraws_the_followup(panel, step):
    scene = step.logic.scene
    assert get_layout_id(scene) == LAYOUT_ID
    panel.logic.select_result(step.visit_list.visits[1].node)
    panel.refresh()
    assert get_layout_id(scene) != LAYOUT_ID
    assert step.views.scan_nodes == []
    show_step(panel, "Follow-up")
    assert not panel.ui.summaryFrame.visible  # its volumes would read as those of the views
    show_step(panel, "Correct")
    assert panel.ui.summaryFrame.visible
    draw_edit(panel)
    show_step(panel, "Follow-up")
    assert "visit 2 is not marked as reviewed" in step.message.text
    assert (step.ui.assessmentGroup.visible, step.ui.visitsGroup.visible) == (False, True)


def test_dicom_date_is_read_and_not_stored(panel, root):
    visit = panel.storage.open(root / "first")
    nodes = add_volumes(panel.logic.scene, {"t1ce": visit.layers["t1ce"]})
    visit.set_inputs(add_dicom_hierarchy(panel.logic.scene, nodes, "1.2.3", "2026-05-06"))
    assert (str(get_visit_date(visit)), visit.node.GetAttribute(DATE_ATTRIBUTE)) == ("2026-05-06", None)


def test_views_are_fitted_to_each_new_followup(step):
    view = step.logic.scene.GetSingletonNode(VIEW_TAGS[0], "vtkMRMLSliceNode")
    fitted = view.GetFieldOfView()
    view.SetFieldOfView(50, 50, 1)
    select_item(step.ui.changeRegionInput, "WT")
    assert view.GetFieldOfView() == (50, 50, 1)
    step.ui.editVisitsButton.click()
    step.ui.assessButton.click()
    assert view.GetFieldOfView() == fitted
