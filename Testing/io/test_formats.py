"""Files written by earlier releases load without loss, and are written back with the same keys and values."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from GliomaSegLib import open_result
from GliomaSegLib.analysis.lesions import measure_lesions
from GliomaSegLib.core.options import Options
from GliomaSegLib.core.serialization import serialize_provenance
from GliomaSegLib.io.result_directory import has_user_edits, save_result
from GliomaSegLib.models.config import CrfSettings, ModelConfig, Thresholds
from GliomaSegLib.models.torch_backend import load_network
from GliomaSegLib.pipeline import create_provenance

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"
RESULTS_DIRECTORY = FIXTURE_DIRECTORY / "results_v1"
VOXEL_COUNTS = {
    "plain": [100110, 257, 4339, 2814],
    "reviewed": [100064, 224, 4385, 2814, 0, 33],
    "without_t1ce": [100110, 0, 7410],
}


def read_json(path):
    return json.loads(path.read_bytes())


@pytest.mark.parametrize("name", VOXEL_COUNTS)
def test_result_v1_loads(name):
    result, stored = open_result(RESULTS_DIRECTORY / name), read_json(RESULTS_DIRECTORY / name / "measurements.json")
    assert np.bincount(result.labels.array.ravel()).tolist() == VOXEL_COUNTS[name]
    assert result.labels.grid.index_to_lps(np.array([1, 2, 3])).tolist() == [-21, -28, 11]
    assert result.volumes_ml == stored["volumes_ml"]
    assert result.automatic_volumes_ml == stored["automatic_volumes_ml"]
    assert result.edited == result.reviewed == has_user_edits(RESULTS_DIRECTORY / name) == (name == "reviewed")
    assert [finding.message for finding in result.findings] == [finding["message"] for finding in stored["findings"]]
    assert [region.reason for region in result.record.review_regions] == [
        region["reason"] for region in stored["places"]
    ]
    with np.load(RESULTS_DIRECTORY / name / "review.npz") as archive:
        assert set(result.layers) == {key for key in archive if "." not in key} - {"automatic"}
        assert all(np.array_equal(layer.array, archive[key]) for key, layer in result.layers.items())


def test_result_v1_manual_diameters():
    diameters = measure_lesions(open_result(RESULTS_DIRECTORY / "reviewed"))[0].diameters
    assert (diameters.longest_mm, diameters.perpendicular_mm, diameters.measurable) == (14, 12, True)


@pytest.mark.parametrize("name", VOXEL_COUNTS)
def test_result_v1_round_trip(name, tmp_path):
    save_result(open_result(RESULTS_DIRECTORY / name), tmp_path)
    stored, written = (
        read_json(RESULTS_DIRECTORY / name / "measurements.json"),
        read_json(tmp_path / "measurements.json"),
    )
    assert {key: written[key] for key in stored} == stored
    assert np.bincount(open_result(tmp_path).labels.array.ravel()).tolist() == VOXEL_COUNTS[name]


def test_option_keys_are_stable():
    stored = read_json(RESULTS_DIRECTORY / "reviewed/measurements.json")["produced_by"]["options"]
    options = Options(bias_correction=False, override_checks=True, enhancing_label=4)
    serialized = serialize_provenance(create_provenance(ModelConfig.open(), options, "cpu"))
    assert stored.items() <= serialized["options"].items()


@pytest.mark.parametrize(
    ("name", "version", "expected_logits"),
    [
        ("model_v1", "8f2b496e3059", [-0.089301, -0.034146, 0.131340, -0.034146]),
        ("model_v2", "ee1f34ed1128", [-0.063711, 0.121349, -0.175099, -0.187006]),
    ],
)
@torch.no_grad()
def test_model_loads(name, version, expected_logits, tmp_path):
    model = ModelConfig.open(FIXTURE_DIRECTORY / name)
    assert model.version == version
    assert (model.thresholds, model.view_thresholds) == (Thresholds(0.8, 0.2, 0.75), Thresholds(0.7, 0.3, 0.65))
    assert model.crf == CrfSettings(0.5, 2.0, 1.5, 3.0, 0.6, 4)
    networks = {network_name: load_network(model, network_name) for network_name in model.networks}
    assert list(networks) == ["parcellation", "unet3d", "miunet3d", "miunet2d"]
    logits = networks["unet3d"](torch.linspace(-2, 2, 4 * 8**3).view(1, 4, 8, 8, 8))
    assert logits.mean((0, 2, 3, 4)).tolist() == pytest.approx(expected_logits, abs=1e-5)
    replace(model, directory=tmp_path).save()
    assert read_json(tmp_path / "model.json") == read_json(FIXTURE_DIRECTORY / name / "model.json")
