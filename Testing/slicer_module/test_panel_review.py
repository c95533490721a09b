"""The review views, the candidate corrections, and statements that must follow the mask."""

from dataclasses import replace
from threading import Event

import numpy as np
import pytest
from GliomaSegSlicer.display import overlays
from GliomaSegSlicer.display.layout import SEQUENCES_LAYOUT_ID, VERSIONS_LAYOUT_ID
from GliomaSegSlicer.mrml.images import read_node

from GliomaSegLib import InputError
from GliomaSegLib.core.findings import Finding, FindingKind
from GliomaSegLib.core.labels import LABEL_SCHEMA, Label, Region
from GliomaSegLib.core.mask_edit import MaskEdit
from GliomaSegLib.core.provenance import PreprocessingStep, StepKind
from GliomaSegLib.core.review_candidate import ReviewCandidate
from GliomaSegLib.core.review_region import ReviewRegion
from GliomaSegLib.core.sequences import SequenceName
from GliomaSegLib.imaging.resampling import resample_volume
from Testing.support.mrml import add_view, paint_segment
from Testing.support.panel import (
    click_row,
    draw_edit,
    get_cell_texts,
    get_editor_logic,
    press_key,
    process_events,
    read_overlay_mask,
    select_item,
    show_step,
    wait_until,
)
from Testing.support.studies import draw_spheres


def create_candidate(result, number, kind, mask, label):
    grid = result.labels.grid
    edit = MaskEdit.create(grid, tuple(slice(0, size) for size in grid.shape), mask, label)
    position = grid.index_to_lps(np.argwhere(mask)[0]).tolist()
    return ReviewCandidate(
        number, f"id{number}", kind, "Change", "left", "Why.", Label.ED, label, position, "flair", edit
    )


@pytest.fixture
def offer_candidates(panel, saved_result, monkeypatch):
    """Return a function that lists two readings of the core if `has_core`, then two additions of edema."""

    def offer(has_core=False):
        current = saved_result.to_result()
        spheres = (
            draw_spheres(current.labels.grid, (centre, 3, 1)).array > 0 for centre in ((46, 38, 20), (46, 38, 30))
        )
        proposals = [("ambiguous_core", current.automatic.array == Label.ED.value, Label.NCR)] * has_core
        proposals += [("ambiguous_core", current.automatic.array == Label.NCR.value, Label.ED)] * has_core
        proposals += [("disagreement", mask, Label.ED) for mask in spheres]
        candidates = [create_candidate(current, number, *values) for number, values in enumerate(proposals, 1)]
        monkeypatch.setattr("GliomaSegLib.analysis.review_candidates.find_review_candidates", lambda _: candidates)
        panel.current_step.handle_result_change()
        panel.refresh()
        wait_until(lambda: panel.current_step.candidates)
        return current, candidates

    return offer


def get_marks(panel):
    return [row[0].strip() for row in get_cell_texts(panel.ui.candidatesTable) if row[0] != "!"]


def test_one_key_accepts_or_rejects_the_outlined_candidate(panel, saved_result, offer_candidates):
    before, (first, second) = offer_candidates()
    assert get_cell_texts(panel.ui.candidatesTable)[0][1:] == ["Change, left", "0.12 mL"]
    assert not press_key(panel, "A")
    press_key(panel, "N")
    outlined = read_overlay_mask(saved_result, overlays.CANDIDATE)
    assert panel.ui.scanInput.currentData == "flair"
    press_key(panel, "A")
    accepted = saved_result.read_labels().array
    assert np.array_equal(accepted != before.labels.array, outlined)
    assert np.array_equal(accepted, first.edit.apply_to_labels(before.labels.array))
    press_key(panel, "X")
    assert np.array_equal(saved_result.read_labels().array, accepted)
    assert (get_marks(panel), saved_result.record.rejected_candidates) == (["1 ✓", "2 ✗"], [second.id])
    assert overlays.find_temporary_node(saved_result, overlays.CANDIDATE) is None
    press_key(panel, "Ctrl+Z")
    assert np.array_equal(saved_result.read_labels().array, before.labels.array)
    assert get_marks(panel) == ["1", "2 ✗"]


def test_rejecting_an_accepted_candidate_reverts_it(panel, saved_result, offer_candidates):
    before, _ = offer_candidates()
    for keys in "AX":
        click_row(panel.ui.candidatesTable, 1)
        press_key(panel, keys)
    assert np.array_equal(saved_result.read_labels().array, before.labels.array)
    show_step(panel, "Correct")
    assert (press_key(panel, "A"), overlays.find_temporary_node(saved_result, overlays.CANDIDATE)) == (False, None)


def test_note_is_listed_and_shown_but_cannot_be_accepted(panel, saved_result, offer_candidates):
    note = ReviewRegion("edge_of_brain", "At the edge.", 2.0, [32, 24, 20], 69, "t2")
    saved_result.set_record(replace(saved_result.record, review_regions=[note]))
    offer_candidates()
    assert get_cell_texts(panel.ui.candidatesTable)[2] == ["!", "At the edge.", "2.00 mL"]
    click_row(panel.ui.candidatesTable, 2)
    assert (panel.ui.scanInput.currentData, press_key(panel, "A")) == ("t2", False)


def test_one_click_switches_between_the_readings_of_a_core(panel, saved_result, offer_candidates):
    ui, (before, _) = panel.ui, offer_candidates(has_core=True)
    assert (ui.coreFrame.visible, ui.candidatesTable.currentRow()) == (True, 0)
    for button, expected_text in (
        (ui.wideCoreButton, "12.9 mL"),
        (ui.narrowCoreButton, "4.0 mL"),
        (ui.segmentedCoreButton, "4.2 mL"),
    ):
        assert (button.text, button.checked) == (f"Core of {expected_text}", False)
        button.click()
        process_events()
        assert (get_cell_texts(ui.volumesTable)[3][1], button.checked) == (expected_text, True)
    assert np.array_equal(saved_result.read_labels().array, before.labels.array)


def test_members_have_their_own_views_colours_and_volumes(panel, saved_result):
    ui, scene, before = panel.ui, panel.logic.scene, saved_result.to_result()
    view_ids = [add_view(scene, "vtkMRMLSliceNode", f"GliomaSeg{letter}").GetID() for letter in "ABC"]
    ui.membersButton.click()
    assert scene.GetFirstNodeByClass("vtkMRMLLayoutNode").GetViewArrangement() == VERSIONS_LAYOUT_ID
    colours, is_edited = {row.colour for row in LABEL_SCHEMA.rows}, before.labels.array != before.automatic.array
    for row, name in enumerate(("unet3d", "miunet3d")):
        node = overlays.find_temporary_node(saved_result, name)
        labels = resample_volume(before.layers[name], before.labels.grid, nearest=True)
        assert np.array_equal(read_overlay_mask(saved_result, name, "WT"), labels > 0)
        assert node.GetDisplayNode().GetViewNodeIDs() == (view_ids[row],)
        assert not saved_result.node.GetDisplayNode().IsDisplayableInView(view_ids[row])
        assert get_cell_texts(ui.membersTable)[row][1] == f"{np.count_nonzero(labels) / 1000:.1f} mL"
        colours.add(node.GetSegmentation().GetSegment("WT").GetColor())
        click_row(ui.membersTable, row)
        ui.takeButton.click()
        assert np.array_equal(saved_result.read_labels().array, np.where(is_edited, before.labels.array, labels))
    assert len(colours) == len(LABEL_SCHEMA.rows) + 2
    show_step(panel, "Correct")
    assert saved_result.node.GetDisplayNode().GetNumberOfViewNodeIDs() == 0
    assert overlays.find_temporary_node(saved_result, "unet3d") is None


def test_version_replaces_an_earlier_one_after_undo_and_keeps_edits(panel, saved_result):
    automatic = saved_result.layers["automatic"].array
    panel.editor.apply_labels(automatic)
    first, second, third = (np.roll(automatic, shift, axis=1) for shift in (2, 4, -2))
    panel.editor.apply_version(first)
    is_restored = (first != automatic) & (np.indices(first.shape)[0] < 20)  # an edit back to the automatic label
    panel.editor.apply_labels(np.where(is_restored, automatic, first))
    panel.editor.apply_version(second)
    press_key(panel, "Ctrl+Z")
    panel.editor.apply_version(third)
    assert (third != automatic)[is_restored].any()
    assert np.array_equal(saved_result.read_labels().array, np.where(is_restored, automatic, third))


def test_scan_overlay_and_layout_controls(panel, saved_result):
    ui, scene, layers = panel.ui, panel.logic.scene, saved_result.layers
    view = scene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode")
    select_item(ui.scanInput, "t2")
    press_key(panel, "Q")
    assert (view.GetBackgroundVolumeID(), ui.scanInput.currentData) == (
        panel.logic.parameter_node["flair"].GetID(),
        "flair",
    )

    select_item(ui.overlayInput, "outlines")
    paint_segment(get_editor_logic(panel), "ET", draw_spheres(layers["automatic"].grid, ((44, 36, 20), 3, 1)))
    process_events()
    expected = LABEL_SCHEMA.compute_mask(saved_result.read_labels().array, Region.TC)
    assert np.array_equal(read_overlay_mask(saved_result, overlays.OVERLAY, "TC"), expected)
    assert "Tumour&nbsp;core" in ui.legendLabel.text

    select_item(ui.overlayInput, "disagreement")
    new_view = add_view(scene, "vtkMRMLSliceCompositeNode", "GliomaSegT1")
    layout = scene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    for expected_id in (SEQUENCES_LAYOUT_ID, layout.SlicerLayoutFourUpView):
        ui.layoutButton.click()
        assert layout.GetViewArrangement() == expected_id
    foreground = scene.GetNodeByID(new_view.GetForegroundVolumeID())
    assert np.array_equal(read_node(foreground, foreground).array, layers["disagreement"].array)


@pytest.mark.parametrize("step", ["Review", "Correct"])
def test_one_key_hides_the_mask_and_its_overlays(panel, saved_result, step):
    show_step(panel, step)
    select_item(panel.ui.overlayInput, "automatic")
    nodes = saved_result.node, overlays.find_temporary_node(saved_result, overlays.OVERLAY)
    for expected in (False, True):
        press_key(panel, "H")
        assert [*(node.GetDisplayVisibility() for node in nodes), panel.ui.maskVisibleInput.checked] == [expected] * 3
    panel.exit()
    assert not press_key(panel, "H")


def test_registered_scan_is_shown_with_its_own_voxels(panel, saved_result):
    transform, original = np.eye(4), panel.logic.parameter_node["t2"]
    transform[:3, 3] = 4, -2, 1
    step = PreprocessingStep(StepKind.REGISTRATION, ("t2",), 4.6, transform.tolist())
    saved_result.set_record(replace(saved_result.record, preprocessing_steps=[step]))
    node = overlays.get_scan_node(saved_result, SequenceName.T2)
    assert node.GetImageData() is original.GetImageData()
    assert np.subtract(node.GetOrigin(), original.GetOrigin()) == pytest.approx([-4, 2, 1])


def test_finding_follows_the_mask(panel, saved_result):
    labels = saved_result.read_labels().array
    assert "separate lesion" in panel.ui.findingsText.plainText
    labels[..., 45:] = 0
    panel.editor.apply_labels(labels)
    process_events()
    assert "separate lesion" not in panel.ui.findingsText.plainText
    press_key(panel, "Ctrl+Z")
    assert "separate lesion" in panel.ui.findingsText.plainText


def test_lower_bound_is_retracted_with_the_truncated_tumour(panel, saved_result):
    labels = saved_result.read_labels()
    island = np.argwhere(labels.array[..., 45:]) + np.array([0, 0, 45])
    finding = Finding.from_voxels(FindingKind.END_OF_SCANS, "Cut off.", island, labels.grid)
    saved_result.set_record(replace(saved_result.record, findings=[finding], at_least=list(Region)))
    draw_edit(panel)
    assert get_cell_texts(panel.ui.volumesTable)[-1][1].startswith("at least")
    labels.array[..., 45:] = 0
    panel.editor.apply_labels(labels.array)
    process_events()
    assert not get_cell_texts(panel.ui.volumesTable)[-1][1].startswith("at least")


def test_renamed_segment_clears_the_volumes(panel, saved_result):
    ui, segment = panel.ui, saved_result.node.GetSegmentation().GetSegment("NCR")
    select_item(ui.overlayInput, "outlines")
    show_step(panel, "Export")
    volumes, name = get_cell_texts(ui.volumesTable), segment.GetName()
    segment.SetName("Cavity")
    process_events()
    assert "'Cavity'" in ui.summaryMessage.text
    assert (get_cell_texts(ui.volumesTable), ui.reviewedInput.checked) == ([], False)
    segment.SetName(name)
    process_events()
    assert (get_cell_texts(ui.volumesTable), ui.reviewedInput.checked, ui.summaryMessage.text) == (volumes, True, "")


def test_scene_close_clears_statements(panel, saved_result):
    show_step(panel, "Correct").show_error(InputError("Stale."))
    panel.logic.scene.Clear(0)
    process_events()
    assert (panel.ui.correctMessage.text, panel.ui.findingsText.plainText, panel.current_step.title) == (
        "",
        "",
        "Study",
    )


def test_window_responds_during_search_and_ignores_a_superseded_one(panel, saved_result, offer_candidates, monkeypatch):
    has_started, can_finish = Event(), Event()

    def block_search(_):
        has_started.set()
        can_finish.wait(100)
        return []

    monkeypatch.setattr("GliomaSegLib.analysis.review_candidates.find_review_candidates", block_search)
    panel.current_step.handle_result_change()
    panel.refresh()
    wait_until(has_started.is_set)
    assert (press_key(panel, "H"), saved_result.node.GetDisplayVisibility()) == (True, False)
    _, candidates = offer_candidates()
    can_finish.set()
    process_events()
    assert panel.current_step.candidates == candidates
