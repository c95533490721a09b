"""Loads deepbet's networks from the data files of its wheel. None of its code is imported or unpickled."""

import hashlib
import io
import zipfile
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np

from ..utils.errors import InputError
from .network_files import LINKNET_GRAPH_PATH
from .onnx_backend import OnnxNetwork

DEEPBET_VERSION = "1.0.2"
CHECKSUMS = {
    "bbox_model.pt": "39a7b2b5f799faa1391ea97bfcdc0b9299f20d84f2316a4ff8918dc4685e40aa",
    "model.pt": "de8ee7c69654d0dd3935dc4a5d84571d8ecf4637a6bfc01df399c4c2bc86e0fd",
}


def get_deepbet_path(file_name: str) -> Path:
    return Path(str(metadata.distribution("deepbet").locate_file(f"data/models/{file_name}")))


def read_deepbet_weights(file_name: str) -> dict[str, np.ndarray]:
    """Return the flat tensors of a TorchScript archive, by their index among the parameters of `LinkNet`."""
    remedy = f"Supply a brain mask, or run: pip install --no-deps --force-reinstall deepbet=={DEEPBET_VERSION}"
    try:
        content = get_deepbet_path(file_name).read_bytes()
    except (metadata.PackageNotFoundError, OSError) as error:
        raise InputError(f"Removing the skull needs the weights of deepbet, which are missing. {remedy}") from error
    if hashlib.sha256(content).hexdigest() != CHECKSUMS[file_name]:
        raise InputError(f"deepbet's {file_name} does not match the checksum of release {DEEPBET_VERSION}. {remedy}")
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        entries = {name.rpartition("/")[2]: name for name in archive.namelist()}
        return {key: np.frombuffer(archive.read(name), "<f4") for key, name in entries.items() if key.isdecimal()}


@cache
def load_deepbet_network(file_name: str) -> OnnxNetwork:
    return OnnxNetwork(LINKNET_GRAPH_PATH, read_deepbet_weights(file_name))
