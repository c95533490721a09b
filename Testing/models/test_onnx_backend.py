"""These tests need no torch, so they also run in Slicer's environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from GliomaSegLib import InputError
from GliomaSegLib.models import deepbet
from GliomaSegLib.models.config import ModelConfig
from GliomaSegLib.models.network_files import get_graph_path, load_weights
from GliomaSegLib.models.onnx_backend import OnnxBackend

ROOT = Path(__file__).parents[2]
MODEL_V2 = ROOT / "Testing/fixtures/model_v2"
IMAGE = np.linspace(-2, 2, 8**3, dtype=np.float32).reshape(1, 1, 8, 8, 8)


def test_new_weights_of_shipped_architecture_need_no_graph(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    shipped, model = ModelConfig.open(), ModelConfig(tmp_path)
    weights = load_weights(shipped, "parcellation")
    weights["head.bias"] = weights["head.bias"] + 1
    architecture = shipped.networks["parcellation"]["architecture"]
    model.add_network("parcellation", safetensors.numpy.save(weights), architecture, {})
    actual, original = (OnnxBackend(config).compute_logits("parcellation", IMAGE) for config in (model, shipped))
    assert np.allclose(actual, original + 1, atol=2e-3)


def test_network_without_graph_or_torch_raises(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"'parcellation'.*needs torch"):
        OnnxBackend(ModelConfig.open(MODEL_V2)).compute_logits("parcellation", IMAGE)


def test_damaged_graph_raises(tmp_path):
    model = ModelConfig.open(shutil.copytree(MODEL_V2, tmp_path / "model"))
    file = model.directory / get_graph_path(model, "parcellation")
    file.parent.mkdir()
    file.write_bytes(b"not a graph")
    with pytest.raises(InputError, match=r"\.onnx is damaged"):
        OnnxBackend(model).compute_logits("parcellation", IMAGE)


def test_runtime_stores_no_telemetry(tmp_path):
    """With telemetry, the runtime writes a device identifier and a queue of events under the home directory."""
    code = "from GliomaSegLib.models.deepbet import load_deepbet_network; load_deepbet_network('model.pt')"
    environment = {name: value for name, value in os.environ.items() if name in ("PATH", "SYSTEMROOT")}
    subprocess.run([sys.executable, "-c", code], env=environment | {"HOME": str(tmp_path)}, cwd=ROOT, check=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("content", "message"), [(b"other", "checksum"), (None, "missing")])
def test_unusable_deepbet_file_raises(content, message, tmp_path, monkeypatch):
    if content:
        (tmp_path / "model.pt").write_bytes(content)
    monkeypatch.setattr(deepbet, "get_deepbet_path", tmp_path.joinpath)
    with pytest.raises(InputError, match=f"{message}.*pip install"):
        deepbet.read_deepbet_weights("model.pt")


def test_quantized_graph_runs():
    """It uses operators of the runtime's own, which the oldest supported release must have."""
    logits = OnnxBackend(ModelConfig.open()).compute_logits("axial", np.zeros((1, 4, 34, 35), np.float32))
    assert (logits.shape, logits.argmax(axis=1).any()) == ((1, 4, 2, 3), False)
