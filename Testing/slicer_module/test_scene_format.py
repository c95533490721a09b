import json

import numpy as np
import pytest
from GliomaSegSlicer.mrml.markups import migrate_saved_lines
from GliomaSegSlicer.mrml.scene_result import SceneResult
from GliomaSegSlicer.parameter_node import MASK

from GliomaSegLib import InputError
from GliomaSegLib.analysis.lesions import measure_lesions
from Testing.support.mrml import open_scene_v1, save_and_reopen

SEQUENCES = ("t1", "t1ce", "t2", "flair")
OPTIONS = {
    "method": "ensemble",
    "device": "cpu",
    "fusion": "paper",
    "small_enhancing": "keep",
    "crf": True,
    "bias_correction": True,
}


def count_labels(volume):
    return np.bincount(volume.array.ravel()).tolist()[1:]


def get_reference_roles(node):
    roles = (node.GetNthNodeReferenceRole(index) for index in range(node.GetNumberOfNodeReferenceRoles()))
    return {role for role in roles if node.GetNodeReference(role)}


@pytest.mark.parametrize("saved_again", [False, True])
def test_scene_v1_loads_completely(logic, tmp_path, saved_again):
    open_scene_v1(logic.scene)
    if saved_again:
        logic.result.set_reviewed(True)  # rewrites the record
        save_and_reopen(logic.scene, tmp_path / "scene.mrb")
    parameter_node, result = logic.parameter_node, logic.result.to_result()
    assert {name: node.GetName() for name, node in parameter_node.volumes.items()} == {
        s: f"synthetic_{s}" for s in SEQUENCES
    }
    assert parameter_node[MASK].GetName() == "synthetic_brain"
    assert OPTIONS.items() <= parameter_node.options.items()

    assert count_labels(result.labels) == [224, 8688, 3987, 0, 33]
    assert count_labels(result.automatic) == [257, 8763, 3912]
    assert (result.edited, result.reviewed) == (True, True)
    assert [finding.kind for finding in result.findings] == ["separate_lesion", "dropped_island"]
    assert (len(result.record.review_regions), len(result.record.overridden_checks)) == (12, 1)
    assert set(result.layers) == {
        *SEQUENCES,
        "brain",
        "disagreement",
        "parcellation",
        "unet3d",
        "miunet3d",
        "unprocessed",
    }
    assert logic.result.reference is parameter_node["t1ce"]
    assert logic.result.get_table_rows()[2] == ["ET", "Enhancing tumour", "3.987", "+0.075", "4.0 mL"]
    assert len(logic.result.list_owned_nodes()) == 4
    migrate_saved_lines(logic.result)
    assert logic.result.list_line_pairs() == []
    diameters = measure_lesions(logic.result.to_result())[0].diameters
    assert (diameters.longest_mm, diameters.perpendicular_mm) == pytest.approx((16.5, 18.25), abs=0.01)

    without_t1ce = SceneResult(logic.scene.GetFirstNode("GliomaSeg", "vtkMRMLSegmentationNode"))
    assert without_t1ce.to_result().volumes_ml == {"WT": 13.053, "TC": None, "ET": None, "ED": None, "NCR": None}
    assert (without_t1ce.to_result().edited, without_t1ce.reference) == (True, parameter_node["flair"])


def test_new_scene_stores_the_keys_of_format_1(logic, add_result, synthetic_result):
    def collect_keys():
        node = logic.result.node
        return [
            set(json.loads(node.GetAttribute("GliomaSeg.Record"))),
            {role for role in get_reference_roles(node) if role.startswith("GliomaSeg")} - {"GliomaSegDiameter"},
            get_reference_roles(logic.parameter_node.node),
            set(logic.parameter_node.node.GetParameterNames()),
        ]

    logic.select_result(add_result(synthetic_result).node)
    logic.parameter_node[MASK] = logic.parameter_node["t1"]
    for name, value in OPTIONS.items():
        logic.parameter_node.set_option(name, value)
    written = collect_keys()
    open_scene_v1(logic.scene)
    for expected, actual in zip(collect_keys(), written, strict=True):
        assert expected <= actual


def test_scene_of_a_later_format_is_refused(logic):
    open_scene_v1(logic.scene)
    logic.result.node.SetAttribute("GliomaSeg.Record", '{"format_version": 2}')
    with pytest.raises(InputError, match="later release"):
        logic.result.to_result()
