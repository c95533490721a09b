import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from GliomaSegLib import InputError
from GliomaSegLib.inference.tumour_core import blend_core_logits
from GliomaSegLib.models.architectures.unet import UNet
from GliomaSegLib.models.config import NETWORK_CHANNELS, SHIPPED_MODEL_DIRECTORY, ModelConfig
from GliomaSegLib.models.torch_backend import load_network, serialize_network

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def model_directory(tmp_path):
    return shutil.copytree(SHIPPED_MODEL_DIRECTORY, tmp_path / "model")


def test_shipped_weights_float16_under_25_mb():
    model = ModelConfig.open()
    assert model.networks.keys() == NETWORK_CHANNELS.keys()
    assert sum(len(model.read_weights(name)) for name in NETWORK_CHANNELS) < 25e6
    assert all(b'"F32"' not in model.read_weights(name)[:50_000] for name in NETWORK_CHANNELS)


def test_checksum_mismatch_raises(model_directory):
    file = model_directory / "unet3d.safetensors"
    file.write_bytes(file.read_bytes()[:-1] + b"x")
    with pytest.raises(InputError, match="checksum"):
        load_network(ModelConfig.open(model_directory), "unet3d")


def test_newer_format_raises(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="later release"):
        ModelConfig.open(tmp_path)


@pytest.mark.parametrize(
    ("name", "outputs"),
    [
        ("unet3d", ["ET", "TC", "WT"]),
        ("miunet3d", ["WT", "TC"]),
        ("miunet2d", ["WT", "TC", "ET", "Cavity"]),
        ("axial", ["healthy", "ED", "NCR", "ET"]),
    ],
)
def test_outputs_not_in_label_schema_raise(tmp_path, name, outputs):
    model = replace(ModelConfig.open(), directory=tmp_path)
    model.networks[name]["outputs"] = outputs
    model.save()
    with pytest.raises(InputError, match=f"'{name}'.*{', '.join(outputs)}, but"):
        ModelConfig.open(tmp_path)


def test_format_1_network_opens_in_format_2_model(tmp_path):
    ModelConfig(tmp_path).copy_network("unet3d", ModelConfig.open(FIXTURES / "model_v1"))
    model = ModelConfig.open(tmp_path)
    assert (model.format, model.networks["unet3d"]["outputs"]) == (2, ["WT", "TC", "ET"])


@torch.no_grad()
def test_format_1_keeps_logits_and_version(model_directory):
    config = json.loads((model_directory / "model.json").read_text()) | {"format": 1}
    entry = config["networks"]["unet3d"]
    network = UNet(3, 4, 3, widths=[8, 16], depths=[1, 1]).half().float().eval()
    (model_directory / "unet3d.safetensors").write_bytes(weights := serialize_network(network))
    entry["architecture"] |= {"widths": [8, 16], "depths": [1, 1]}
    entry |= {"outputs": ["WT", "TC", "ET"], "sha256": hashlib.sha256(weights).hexdigest()}
    (model_directory / "model.json").write_text(json.dumps(config))
    model, image = ModelConfig.open(model_directory), torch.randn(1, 4, 8, 8, 8)
    for weight in (0, 1):
        logits = blend_core_logits(load_network(model, "unet3d")(image), weight)
        assert torch.allclose(logits, network(image), atol=1e-5)
    assert model.version != replace(model, format=2).version
