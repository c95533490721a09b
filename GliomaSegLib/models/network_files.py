"""Reads a network's weights, and finds its ONNX graph."""

import hashlib
import json
from pathlib import Path

import numpy as np

from .config import NETWORK_CHANNELS, NON_ENHANCING_CORE_OUTPUT, SHIPPED_MODEL_DIRECTORY, ModelConfig

GRAPH_DIRECTORY_NAME = "graphs"
LINKNET_GRAPH_PATH = SHIPPED_MODEL_DIRECTORY / GRAPH_DIRECTORY_NAME / "linknet.onnx"


def load_weights(model: ModelConfig, name: str) -> dict[str, np.ndarray]:
    """Return the `state_dict` of the network `name`, with the outputs of the current format."""
    import safetensors.numpy  # Slicer does not bundle it, and its panel must open before anything is installed

    weights = safetensors.numpy.load(model.read_weights(name))
    if NON_ENHANCING_CORE_OUTPUT in set(NETWORK_CHANNELS[name][1]) - set(model.networks[name]["outputs"]):
        # Format 1 has one output for the core, which is duplicated for both definitions of the core.
        for key in ("head.weight", "head.bias"):
            wt, tc, et = np.split(weights[key], 3)
            weights[key] = np.concatenate([wt, tc, et, tc])
    return weights


def get_graph_path(model: ModelConfig, name: str) -> Path:
    """Return the graph's path within a model directory. It names the architecture, so new weights need no new graph."""
    architecture = model.networks[name]["architecture"]
    identity = json.dumps([architecture, *map(len, NETWORK_CHANNELS[name])], sort_keys=True)
    return Path(GRAPH_DIRECTORY_NAME, f"{hashlib.sha256(identity.encode()).hexdigest()[:12]}.onnx")


def find_graph_file(model: ModelConfig, name: str) -> Path | None:
    """Return the shipped graph of the network's architecture, or else the model's own, or None."""
    files = (directory / get_graph_path(model, name) for directory in (SHIPPED_MODEL_DIRECTORY, model.directory))
    return next(filter(Path.is_file, files), None)
