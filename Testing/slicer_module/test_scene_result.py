import json

import numpy as np
import pytest
import slicer
import vtk
from GliomaSegSlicer.display import overlays, views
from GliomaSegSlicer.display.layout import SEQUENCES_LAYOUT_ID
from GliomaSegSlicer.mrml.segments import read_labels
from GliomaSegSlicer.paths import RESOURCES
from GliomaSegSlicer.result_observer import ResultObserver

from GliomaSegLib.core.labels import CAVITY_SEGMENT, TUMOUR_SEGMENTS, WHOLE_TUMOUR_SEGMENT, Label
from GliomaSegLib.export.exporters import export_result
from GliomaSegLib.io.label_maps import read_label_map, read_segmentation
from Testing.support.mrml import add_view, create_editor, paint_segment, save_and_reopen
from Testing.support.studies import draw_spheres

ISLAND = ((30, 100, 60), 5, 1)


@pytest.fixture
def result(add_result, logic, synthetic_result):
    added = add_result(synthetic_result)
    logic.select_result(added.node)
    return added


@pytest.fixture
def editor(result, inputs):
    return create_editor(result.scene, result.node, inputs["t1ce"])


@pytest.fixture
def run_deferred(scene):
    """Return a function that runs the observer's deferred callbacks, as Qt's event loop would."""
    pending = []
    result_observer = ResultObserver(scene, pending.append)
    yield lambda: [pending.pop()() for _ in range(len(pending))]
    result_observer.close()


def get_column(result, column=2):
    return {row[0]: float(row[column]) for row in result.get_table_rows()}


def test_edits_survive_undo_save_and_export(logic, result, editor, run_deferred, tmp_path):
    automatic = result.read_labels()
    grid, stroke = automatic.grid, draw_spheres(automatic.grid, ((92, 75, 70), 9, 1))
    paint_segment(editor, "NCR", draw_spheres(grid, ISLAND))
    editor.Undo()
    assert np.array_equal(result.read_labels().array, automatic.array)

    paint_segment(editor, "ET", stroke)
    result.add_segment(CAVITY_SEGMENT)
    cavity = draw_spheres(grid, ((92, 60, 70), 4, 1))
    paint_segment(editor, "Cavity", cavity)
    expected = np.where(
        cavity.array,
        Label.CAVITY.value,
        np.where(stroke.array, Label.ET.value, automatic.array),
    )
    result.set_reviewed(True)
    run_deferred()
    volumes, changes = get_column(result), get_column(result, 3)
    assert volumes["ET"] == (expected == Label.ET.value).sum() / 1000
    assert changes["ED"] == pytest.approx(
        ((expected == Label.ED.value).sum() - (automatic.array == Label.ED.value).sum()) / 1000
    )

    overlays.show_overlay(result, "automatic")
    save_and_reopen(logic.scene, tmp_path / "scene.mrb")
    reopened = logic.result.to_result()
    assert np.array_equal(reopened.labels.array, expected)
    assert np.array_equal(reopened.automatic.array, automatic.array)
    assert (get_column(logic.result), reopened.edited, reopened.reviewed) == (volumes, True, True)
    assert logic.scene.GetNumberOfNodesByClass("vtkMRMLSegmentationNode") == 1

    export_result(reopened, tmp_path / "mask.nii.gz")
    assert np.array_equal(read_label_map(tmp_path / "mask.nii.gz").array, expected * (expected != Label.CAVITY.value))
    export_result(reopened, tmp_path / "mask.seg.nrrd")
    loaded = slicer.modules.segmentations.LoadSegmentationFromFile(str(tmp_path / "mask.seg.nrrd"))
    assert np.array_equal(read_labels(loaded, grid), expected)

    logic.result.set_labels(automatic.array)
    run_deferred()
    assert get_column(logic.result, 3)["ET"] == 0


def test_library_reads_slicer_segmentation(result, editor, tmp_path):
    grid = result.read_labels().grid
    editor.GetSegmentEditorNode().SetOverwriteMode(slicer.vtkMRMLSegmentEditorNode.OverwriteNone)
    paint_segment(editor, "ET", draw_spheres(grid, ((92, 75, 70), 9, 1)))
    storage = result.scene.AddNewNodeByClass("vtkMRMLSegmentationStorageNode")
    storage.SetFileName(str(tmp_path / "saved.seg.nrrd"))
    storage.CropToMinimumExtentOn()
    assert storage.WriteData(result.node)
    assert result.node.GetSegmentation().GetNumberOfLayers() == 2
    assert np.array_equal(read_segmentation(tmp_path / "saved.seg.nrrd", grid).array, result.read_labels().array)


def test_relabelling_between_segments_loses_no_voxel(result):
    swapped = np.array([0, 3, 1, 2], np.uint8)[result.read_labels().array]
    result.set_labels(swapped)
    assert np.array_equal(result.read_labels().array, swapped)
    assert result.node.GetSegmentation().GetNumberOfLayers() == 1


def test_result_follows_transform_and_hardening(add_result, synthetic_result, inputs, scene):
    transform, shift = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode"), vtk.vtkTransform()
    shift.Translate(10.3, 0, 0)
    shift.RotateZ(20)
    transform.SetMatrixTransformToParent(shift.GetMatrix())
    inputs["t1ce"].SetAndObserveTransformNodeID(transform.GetID())
    result = add_result(synthetic_result)
    centre, off_centre = synthetic_result.labels.grid.index_to_lps(np.array([[30, 40, 50], [30.4, 39.6, 50.4]]))
    expected = shift.TransformPoint(centre * (-1, -1, 1))
    for _ in ("under the transform", "hardened"):
        views.jump_to_point(result, off_centre)
        view = scene.GetFirstNodeByClass("vtkMRMLSliceNode").GetSliceToRAS()
        assert [view.GetElement(n, 3) for n in range(3)] == pytest.approx(expected, abs=0.01)
        assert np.array_equal(result.read_labels().array, synthetic_result.labels.array)
        result.node.HardenTransform()


def test_layers_display_without_leaking_nodes(result):
    before = result.scene.GetNumberOfNodes()
    for name in overlays.get_scan_titles(result):
        views.show_scan(result, name)
        assert views.get_shown_scan(result) == name
    assert "Brain tissues" in overlays.get_overlay_titles(result).values()
    for name in overlays.get_overlay_titles(result):
        assert overlays.show_overlay(result, name)
        assert bool(overlays.find_temporary_node(result, overlays.OVERLAY)) == (name != overlays.UNCERTAINTY)
    overlays.remove_temporary_nodes(result)
    assert result.scene.GetNumberOfNodes() == before


def test_side_by_side_links_a_view_to_each_sequence(result, inputs):
    composites = [add_view(result.scene, "vtkMRMLSliceCompositeNode", tag) for tag in views.SEQUENCE_VIEWS]
    views.set_layout(result, SEQUENCES_LAYOUT_ID)
    views.set_background(result.scene, inputs["flair"])
    assert [view.GetBackgroundVolumeID() for view in composites] == [node.GetID() for node in inputs.values()]
    assert all(view.GetLinkedControl() for view in composites)
    assert 'singletontag="GliomaSegFLAIR"' in views.register_layouts(result.scene).GetCurrentLayoutDescription()


def test_terminology_file_covers_all_segments(scene):
    file, terminologies = RESOURCES / "Terminology" / "GliomaSeg.term.json", slicer.modules.terminologies
    assert terminologies.LoadTerminologyFromFile(str(file)) == "GliomaSeg"
    (category,) = json.loads(file.read_bytes())["SegmentationCodes"]["Category"]
    for segment, code in zip((*TUMOUR_SEGMENTS, WHOLE_TUMOUR_SEGMENT, CAVITY_SEGMENT), category["Type"], strict=True):
        entry = slicer.vtkSlicerTerminologyEntry()
        assert terminologies.DeserializeTerminologyEntry(segment.terminology, entry)
        assert entry.GetTypeObject().GetCodeMeaning() == code["CodeMeaning"] == segment.code.meaning


def test_views_rotate_to_oblique_scan(result, inputs):
    view = add_view(result.scene, "vtkMRMLSliceNode", "Red")
    inputs["t1ce"].SetIJKToRASDirections(1, 0, 0, 0, 0.96, -0.28, 0, 0.28, 0.96)
    views.show_result(result)
    assert np.abs([view.GetSliceToRAS().GetElement(row, 2) for row in range(3)]) == pytest.approx([0, 0.28, 0.96])
