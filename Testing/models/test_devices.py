import os
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from GliomaSegLib import InputError
from GliomaSegLib.models import devices
from GliomaSegLib.models.backend import DeviceError


def install_fake_gpu(monkeypatch, transform_output, gpu_seconds):
    """Both devices return their input, and advance a fake clock. The CPU takes one second."""
    clock = [0.0]

    def get_backend(_model, device="cpu"):
        def compute_logits(_name, batch):
            clock[0] += 1 if device == "cpu" else gpu_seconds
            return batch if device == "cpu" else transform_output(batch)

        return SimpleNamespace(compute_logits=compute_logits)

    monkeypatch.setattr(devices, "get_backend", get_backend)
    monkeypatch.setattr(devices, "find_gpu", lambda: "cuda")
    monkeypatch.setattr(devices, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    monkeypatch.setattr(devices, "measure_speedup", devices.measure_speedup.__wrapped__)


def raise_device_error(_batch):
    raise DeviceError("The GPU failed")


@pytest.mark.parametrize(
    ("transform_output", "gpu_seconds", "expected"),
    [
        (np.float16, 0.1, "cuda"),
        (np.float32, 3, "cpu"),
        (lambda batch: batch[..., ::-1], 0.1, "cpu"),
        (lambda batch: batch[:, :1, :3], 0.1, "cpu"),
        (lambda batch: batch * np.nan, 0.1, "cpu"),
        (raise_device_error, 0.1, "cpu"),
    ],
    ids=["rounded", "slow", "wrong layout", "wrong shape", "not finite", "no kernel"],
)
def test_auto_takes_gpu_only_if_correct_and_faster(transform_output, gpu_seconds, expected, monkeypatch):
    install_fake_gpu(monkeypatch, transform_output, gpu_seconds)
    assert devices.choose_device("auto") == expected


@pytest.mark.parametrize(("name", "gpu"), [("cuda", None), ("mps", "cuda")])
def test_unavailable_device_raises(name, gpu, monkeypatch):
    monkeypatch.setattr(devices, "find_gpu", lambda: gpu)
    with pytest.raises(InputError, match=f"(?i){name}.*'auto'"):
        devices.choose_device(name)


@pytest.mark.parametrize(("status", "expected"), [(0, 2), (100, 0)])
def test_cuda_devices_counted_by_driver(status, expected, monkeypatch):
    def get_count(pointer):
        pointer._obj.value = 2
        return 0

    driver = SimpleNamespace(cuInit=lambda _flags: status, cuDeviceGetCount=get_count)
    monkeypatch.setattr(devices.ctypes, "CDLL", lambda _name: driver)
    assert devices.count_cuda_devices() == expected


@pytest.mark.parametrize(
    ("system", "machine", "library", "device_count", "expected"),
    [
        ("linux", "x86_64", "libtorch_cuda.so", 1, "cuda"),
        ("linux", "x86_64", "libtorch_cuda.so", 0, None),
        ("linux", "x86_64", "libtorch_cpu.so", 1, None),
        ("linux", "x86_64", "libtorch_hip.so", 0, "cuda"),
        ("win32", "AMD64", "torch_cuda.dll", 1, "cuda"),
        ("darwin", "arm64", "libtorch_cpu.dylib", 0, "cuda"),
        ("darwin", "x86_64", "libtorch_cpu.dylib", 0, None),
    ],
)
def test_torch_is_asked_only_if_it_may_have_gpu(
    system, machine, library, device_count, expected, tmp_path, monkeypatch
):
    """The mock of torch always answers that it has CUDA."""
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / library).touch()
    monkeypatch.setitem(sys.modules, "torch", Mock())
    monkeypatch.setattr(devices, "sys", SimpleNamespace(platform=system, modules={}))
    monkeypatch.setattr(devices, "platform", SimpleNamespace(machine=lambda: machine))
    monkeypatch.setattr(devices, "find_spec", lambda _name: SimpleNamespace(origin=tmp_path / "__init__.py"))
    monkeypatch.setattr(devices, "count_cuda_devices", lambda: device_count)
    assert devices.find_gpu.__wrapped__() == expected


def test_auto_without_gpu_does_not_import_torch():
    code = (
        "import sys, GliomaSegLib.pipeline, GliomaSegLib.inference.crf, GliomaSegLib.models.devices as devices;"
        "print(devices.choose_device('auto'), 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert output.split() == [b"cpu", b"False"]
