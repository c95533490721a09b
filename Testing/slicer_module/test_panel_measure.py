import numpy as np
import pytest
from GliomaSegSlicer.display import views
from GliomaSegSlicer.mrml.scene_result import SceneResult

from GliomaSegLib.core.labels import Label
from GliomaSegLib.io.result_directory import pack_result_layers
from Testing.support.lesions import CENTRE, draw_labels, draw_result
from Testing.support.mrml import save_and_reopen
from Testing.support.panel import click_row, get_cell_texts, press_key, process_events, show_step, wait_until

EDEMA = (CENTRE, (70, 40, 36), Label.ED)


@pytest.fixture
def step(panel, monkeypatch):
    monkeypatch.setattr("GliomaSegSlicer.widgets.summary.SURFACE_DELAY_MS", 0)
    result = draw_result(EDEMA, ((62, 47, 31), (24, 12, 20), Label.ET), ((25, 47, 31), 12, Label.ET))
    layers = pack_result_layers(result)
    panel.logic.select_result(SceneResult.add(panel.logic.scene, result, layers=layers, inputs={}, name="Study").node)
    panel.refresh()
    step = show_step(panel, "Measure")
    wait_until(lambda: step.result.node.GetSegmentation().ContainsRepresentation("Closed surface"))
    process_events()  # building the surfaces is reported as an edit
    yield step
    panel.exit()


def count_lines(step):
    return step.logic.scene.GetNumberOfNodesByClass("vtkMRMLMarkupsLineNode")


def drag_end(step, index, position_lps):
    line = step.lines.pairs[index][0]
    line.SetNthControlPointPosition(1, *step.result.to_ras(position_lps))
    line.InvokeEvent(line.PointEndInteractionEvent)
    process_events()


def place_pair(step, points_lps):
    step.ui.drawPairButton.click()
    for point in points_lps:
        step.placement.lines[-1].AddControlPoint(step.result.to_ras(point).tolist())
        process_events()


def test_lines_and_rotated_view_last_only_while_the_tab_is_open(panel, step):
    view = step.logic.scene.GetSingletonNode("Red", "vtkMRMLSliceNode")

    def get_normal():
        return np.abs(np.reshape(view.GetSliceToRAS().GetData(), (4, 4))[:3, 2])

    assert "coronal\nmeasurable, target" in get_cell_texts(step.ui.lesionsTable)[0][1]
    assert (count_lines(step), get_normal()) == (4, pytest.approx([0, 1, 0], abs=1e-3))
    show_step(panel, "Correct")
    assert (count_lines(step), get_normal()) == (0, pytest.approx([0, 0, 1], abs=1e-3))


def test_dragged_pair_survives_saving_and_is_dropped_with_its_lesion(panel, step, tmp_path):
    start, end = np.array(step.lesions[0].diameters.longest_lps)
    drag_end(step, 0, start + 0.9 * (end - start))
    save_and_reopen(step.logic.scene, tmp_path / "scene.mrb")
    process_events()
    show_step(panel, "Measure")
    assert step.lesions[0].diameters.longest_mm == pytest.approx(0.9 * np.linalg.norm(end - start), abs=0.02)
    assert count_lines(step) == 4
    panel.editor.apply_labels(draw_labels(EDEMA, ((25, 47, 31), 12, Label.ET)).array)
    process_events()
    assert [lesion.is_drawn for lesion in step.lesions] == [False]
    assert "no longer fits" in step.ui.sumLabel.text


def test_refused_drag_is_undone(step):
    ends = step.lines.read_ends(1)
    drag_end(step, 1, ends[0, 0])
    assert "shorter than" in step.message.text
    assert step.lines.read_ends(1) == pytest.approx(ends)


def test_delete_reset_and_targets(panel, step):
    click_row(step.ui.lesionsTable, 1)
    step.ui.targetInput.click()
    assert [lesion.is_target for lesion in step.lesions] == [True, False]
    assert press_key(panel, "Delete")
    assert (get_cell_texts(step.ui.lesionsTable)[1][1], count_lines(step)) == ("no diameters\nnot measurable", 2)
    step.ui.resetPairButton.click()
    step.ui.resetTargetsButton.click()
    assert [lesion.is_target for lesion in step.lesions] == [True, True]


def test_pair_drawn_on_flair_measures_non_enhancing_disease(step):
    views.show_scan(step.result, "flair")
    place_pair(step, [(14, 47, 31), (80, 47, 31), (47, 28, 31), (47, 66, 31)])
    assert (step.placement, step.selected_lesion.description) == (None, "non-enhancing")
    assert step.selected_lesion.diameters.product_mm2 == pytest.approx(66 * 38)


def test_escape_cancels_a_half_drawn_pair(panel, step):
    place_pair(step, [(14, 47, 31), (80, 47, 31), (47, 28, 31)])
    assert press_key(panel, "Escape")
    assert (count_lines(step), step.result.record.drawn_diameters, step.ui.drawPairButton.checked) == (4, [], False)
