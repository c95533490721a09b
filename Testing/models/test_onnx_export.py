import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from torch.jit._serialization import load as load_torchscript

from GliomaSegLib.core.sequences import SequenceName
from GliomaSegLib.imaging.intensity import normalize_intensity
from GliomaSegLib.imaging.overlap import compute_dice
from GliomaSegLib.inference.multiview import compute_view_inputs
from GliomaSegLib.models.config import NETWORK_CHANNELS, SHIPPED_MODEL_DIRECTORY, VIEW_NAMES, ModelConfig
from GliomaSegLib.models.deepbet import CHECKSUMS, get_deepbet_path, load_deepbet_network
from GliomaSegLib.models.network_files import load_weights
from GliomaSegLib.models.onnx_backend import OnnxBackend
from GliomaSegLib.models.onnx_export.model_graphs import export_model_graphs, save_model_graphs
from GliomaSegLib.models.torch_backend import TorchBackend

FIXTURES = Path(__file__).parents[1] / "fixtures"


def sample_batch(model, name, rng):
    channel_count, dims = len(NETWORK_CHANNELS[name][0]), model.networks[name]["architecture"].get("dims")
    if name == "sequences":
        return rng.standard_normal((2, 3, channel_count, *rng.integers(9, 40, 2)), np.float32)
    return rng.standard_normal((2, channel_count, *rng.integers(1, 36, dims)), np.float32)


def test_shipped_graphs_are_current():
    """After a change, run: python -m GliomaSegLib.models.onnx_export"""
    files = {file: file.read_bytes() for file in SHIPPED_MODEL_DIRECTORY.rglob("*.onnx")}
    assert files == export_model_graphs(ModelConfig.open())


@pytest.mark.parametrize(("seed", "name"), list(enumerate(sorted(set(ModelConfig.open().networks) - set(VIEW_NAMES)))))
def test_onnx_matches_torch_at_any_size(seed, name):
    model, rng = ModelConfig.open(), np.random.default_rng(seed)
    backend, reference = OnnxBackend(model), TorchBackend(model, "cpu", mixed_precision=False)
    for _ in range(2):
        batch = sample_batch(model, name, rng)
        actual, expected = backend.compute_logits(name, batch), reference.compute_logits(name, batch)
        np.testing.assert_allclose(actual, expected, atol=1e-3, rtol=1e-4, strict=True)


@pytest.mark.parametrize("name", VIEW_NAMES)
def test_quantized_view_matches_torch(name, synthetic):
    model, (volumes, labels) = ModelConfig.open(), synthetic
    index = (labels.array > 0).sum(axis=(1, 2)).argmax()
    images = np.stack([normalize_intensity(volume.array, volume.array != 0)[index] for volume in volumes.values()])
    batch = compute_view_inputs(images)[None]
    actual = OnnxBackend(model).compute_logits(name, batch)
    expected = TorchBackend(model, "cpu", mixed_precision=False).compute_logits(name, batch)
    assert np.sqrt(np.square(actual - expected).mean()) < 0.03 * expected.std()
    assert expected.argmax(axis=1).any()
    assert compute_dice(actual.argmax(axis=1) > 0, expected.argmax(axis=1) > 0) > 0.99


def test_quantized_view_handles_negative_and_zero_gains(tmp_path):
    shipped, model = ModelConfig.open(), ModelConfig(tmp_path)
    weights = load_weights(shipped, "axial")
    weights["join.0.weight"] = weights["join.0.weight"] * np.resize(np.float16([1, -1, 0]), 328)
    model.add_network("axial", safetensors.numpy.save(weights), shipped.networks["axial"]["architecture"], {})
    batch = 0.3 * np.random.default_rng(0).standard_normal((2, 4, 37, 50), np.float32)
    expected = TorchBackend(model, "cpu", mixed_precision=False).compute_logits("axial", batch)
    np.testing.assert_allclose(OnnxBackend(model).compute_logits("axial", batch), expected, atol=0.15, strict=True)


@pytest.mark.parametrize("fixture", ["model_v1", "model_v2"])
def test_released_model_runs_through_torch_and_with_graphs_without(fixture, tmp_path, monkeypatch):
    model = ModelConfig.open(shutil.copytree(FIXTURES / fixture, tmp_path / "model"))
    batch = sample_batch(model, "unet3d", np.random.default_rng(0))
    expected = OnnxBackend(model).compute_logits("unet3d", batch)
    save_model_graphs(model)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert expected.shape[1] == 4
    assert np.allclose(OnnxBackend(model).compute_logits("unet3d", batch), expected, atol=1e-4)
    assert ModelConfig.open(model.directory).version == model.version


@pytest.mark.filterwarnings("ignore:.*torch.jit.load")
@pytest.mark.parametrize("file_name", CHECKSUMS)
@torch.no_grad()
def test_linknet_matches_torchscript(file_name, synthetic):
    image = torch.tensor(synthetic[0][SequenceName.T1].array, dtype=torch.float32)[None, None]
    image = torch.nn.functional.interpolate(image / image.max(), (64, 96, 64))
    actual = torch.from_numpy(load_deepbet_network(file_name)(image.numpy())).softmax(dim=1)
    expected = load_torchscript(get_deepbet_path(file_name))(image)
    assert expected[0, 1].std() > 0.1
    assert torch.allclose(actual, expected, atol=2e-3)
