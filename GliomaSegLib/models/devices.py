"""Chooses the device, and caches its backend. torch is imported only if there is a GPU that it could use."""

import ctypes
import platform
import sys
import time
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ..utils.errors import InputError
from .backend import Backend
from .config import ModelConfig
from .onnx_backend import OnnxBackend

TEST_SHAPES = {"unet3d": (1, 4, 64, 96, 72), "miunet2d": (4, 8, 64, 56)}
MAX_RELATIVE_ERROR = 0.05
"""The root mean square error in the known-answer test, relative to the standard deviation of the logits."""


def choose_device(name: str, *, min_speedup: float = 1) -> str:
    """Return the device for the option `name`.

    `"auto"` gives a GPU that passes the known-answer test over `min_speedup` times as fast as the CPU, or else the CPU.
    Raise `InputError` if `name` is a GPU that is not available.
    """
    if name == "auto":
        gpu = find_gpu()
        return gpu if gpu and measure_speedup(gpu) > min_speedup else "cpu"
    if name not in ("cpu", find_gpu()):
        cause = f"This installation of torch finds no {name.upper()} device"
        if not find_spec("torch"):
            cause = f"The device '{name}' needs torch, which is not installed"
        raise InputError(f"{cause}. Choose the device 'auto'.")
    return name


def get_backend(model: ModelConfig, device: str = "cpu") -> Backend:
    """Return the same backend for the same arguments, until `model.version` changes."""
    return _create_backend(model.directory, model.version, device)


@cache
def find_gpu() -> str | None:
    """Return `"cuda"` or `"mps"` if torch is installed and finds such a device."""
    if "torch" not in sys.modules and not _may_have_gpu():
        return None
    try:
        import torch
    except (ImportError, OSError):  # a broken installation must not stop the CPU, which does not need it
        return None
    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None


def _may_have_gpu() -> bool:
    """Return, without importing torch, whether the computer has a GPU that the installed torch is built for."""
    spec = find_spec("torch")
    if not spec or not spec.origin:
        return False
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    library_directory = Path(spec.origin).with_name("lib")
    is_rocm_build, is_cuda_build = (any(library_directory.glob(f"*torch_{name}*")) for name in ("hip", "cuda"))
    return is_rocm_build or (is_cuda_build and count_cuda_devices() > 0)


def count_cuda_devices() -> int:
    """Return the number of visible devices, from NVIDIA's driver."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


@cache
def measure_speedup(device: str) -> float:
    """Return how many times as fast as the CPU the GPU `device` is, or 0 if it fails the known-answer test.

    The known answer is the CPU's output of two shipped networks for seeded noise.
    """
    model = ModelConfig.open()
    expected, cpu_seconds = _run_test_networks(get_backend(model))
    try:
        actual, gpu_seconds = _run_test_networks(get_backend(model, device))
        errors = [np.sqrt(np.square(a - b).mean()) / b.std() for a, b in zip(actual, expected, strict=True)]
    except Exception:  # whatever fails here, from importing torch to a missing kernel, would fail every run
        return 0
    return cpu_seconds / gpu_seconds if np.max(errors) < MAX_RELATIVE_ERROR else 0


def _run_test_networks(backend: Backend) -> tuple[list[np.ndarray], float]:
    """Return the logits, and the seconds of a second pass. The first loads the networks and compiles kernels."""
    rng = np.random.default_rng(0)
    batches = {name: rng.standard_normal(shape, np.float32) for name, shape in TEST_SHAPES.items()}
    for _ in range(2):
        start = time.perf_counter()
        logits = [backend.compute_logits(name, batch) for name, batch in batches.items()]
    return logits, time.perf_counter() - start


@lru_cache(maxsize=4)
def _create_backend(directory: Path, _version: str, device: str) -> Backend:
    if device == "cpu":
        return OnnxBackend(ModelConfig.open(directory))
    from .torch_backend import TorchBackend

    return TorchBackend(ModelConfig.open(directory), device)
