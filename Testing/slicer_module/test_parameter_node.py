import numpy as np
import slicer
import vtk
from GliomaSegSlicer.mrml.images import read_node

from GliomaSegLib.imaging.grid import LPS_TO_RAS, Grid
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.image_files import read_volume, write_volume
from Testing.support.mrml import add_dicom_hierarchy, add_volumes, save_and_reopen
from Testing.support.studies import sample_grid, sample_rigid_transform

SMALL_VOLUME = Volume(np.arange(12**3, dtype=np.int16).reshape(12, 12, 12), Grid.create_canonical((12, 12, 12)))


def get_volume_names(parameter_node):
    return {sequence: node.GetName() for sequence, node in parameter_node.volumes.items()}


def add_dicom_study(scene, uid, sequences):
    return add_dicom_hierarchy(scene, add_volumes(scene, dict.fromkeys(sequences, SMALL_VOLUME), f"{uid}: "), uid)


def test_infer_inputs_skips_ambiguous_names(logic):
    add_volumes(logic.scene, dict.fromkeys(["T1", "T1_POST", "ax FLAIR", "cor FLAIR", "seg"], SMALL_VOLUME), "")
    logic.parameter_node.infer_inputs()
    assert get_volume_names(logic.parameter_node) == {"t1": "T1", "t1ce": "T1_POST"}
    assert "neither FLAIR nor T2" in logic.parameter_node.get_validation_error()


def test_infer_inputs_single_study(logic):
    add_dicom_study(logic.scene, "1", ["t1", "t2"])
    second = add_dicom_study(logic.scene, "2", ["t1ce", "flair"])
    logic.parameter_node.infer_inputs()
    assert get_volume_names(logic.parameter_node) == {}
    logic.parameter_node["flair"] = second["flair"]
    logic.parameter_node.infer_inputs()
    assert get_volume_names(logic.parameter_node) == {"t1ce": "2: t1ce", "flair": "2: flair"}
    assert logic.parameter_node.read_study().scans["t1ce"].identity.study == "2"


def test_parameters_round_trip(logic, tmp_path):
    add_volumes(logic.scene, dict.fromkeys(["t1ce", "flair"], SMALL_VOLUME))
    logic.parameter_node.infer_inputs()
    logic.parameter_node.set_option("method", "fast")
    logic.parameter_node.set_option("models", 'C:\\my "models"; 100%')
    save_and_reopen(logic.scene, tmp_path / "scene.mrb")
    assert get_volume_names(logic.parameter_node) == {"t1ce": "scan_t1ce", "flair": "scan_flair"}
    assert (logic.parameter_node.options["method"], logic.parameter_node.options["models"]) == (
        "fast",
        'C:\\my "models"; 100%',
    )


def test_loaded_node_geometry_matches_library(scene, tmp_path):
    grid = sample_grid(np.random.default_rng(2)).crop((slice(0, 12),) * 3).change_spacing(2.0)
    write_volume(Volume(np.random.default_rng(0).random(grid.shape), grid), tmp_path / "t1.nii.gz")
    node = slicer.modules.volumes.AddArchetypeVolume(str(tmp_path / "t1.nii.gz"), "t1")
    expected, actual = read_volume(tmp_path / "t1.nii.gz"), read_node(node, node)
    assert np.array_equal(resample_volume(actual, expected.grid), expected.array)


def test_read_node_applies_linear_transform(scene):
    nodes, rigid_transform = (
        add_volumes(scene, {"a": SMALL_VOLUME, "b": SMALL_VOLUME}),
        sample_rigid_transform(np.random.default_rng(0), np.zeros(3)),
    )
    transform, matrix = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode"), vtk.vtkMatrix4x4()
    matrix.DeepCopy((LPS_TO_RAS @ rigid_transform @ LPS_TO_RAS).ravel())
    transform.SetMatrixTransformToParent(matrix)
    nodes["b"].SetAndObserveTransformNodeID(transform.GetID())
    assert read_node(nodes["b"], nodes["a"]).grid.matches(SMALL_VOLUME.grid.apply_transform(rigid_transform))
    assert read_node(nodes["b"], nodes["b"]).grid.matches(SMALL_VOLUME.grid)


def test_read_node_warps_a_copy(scene):
    nodes, warp, corners = (
        add_volumes(scene, {"a": SMALL_VOLUME, "b": SMALL_VOLUME}),
        vtk.vtkThinPlateSplineTransform(),
        SMALL_VOLUME.grid.get_corners(),
    )
    for shift, set_landmarks in ((0, warp.SetSourceLandmarks), (3, warp.SetTargetLandmarks)):
        points = vtk.vtkPoints()
        for corner in corners:
            points.InsertNextPoint(corner + np.array([0, 0, shift]))
        set_landmarks(points)
    warp.SetBasisToR()
    transform = scene.AddNewNodeByClass("vtkMRMLTransformNode")
    transform.SetAndObserveTransformToParent(warp)
    nodes["b"].SetAndObserveTransformNodeID(transform.GetID())
    assert (
        abs(
            resample_volume(read_node(nodes["b"], nodes["a"]), SMALL_VOLUME.grid)[8, 5, 5] - SMALL_VOLUME.array[5, 5, 5]
        )
        <= 1
    )
    assert np.array_equal(read_node(nodes["b"], nodes["b"]).array, SMALL_VOLUME.array)
