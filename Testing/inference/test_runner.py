from unittest.mock import Mock

import numpy as np
import pytest

from GliomaSegLib import InputError
from GliomaSegLib.core.findings import FindingKind
from GliomaSegLib.core.options import Options
from GliomaSegLib.inference import runner
from GliomaSegLib.models.backend import DeviceError, NonFiniteOutputError
from GliomaSegLib.models.config import ModelConfig
from GliomaSegLib.models.devices import get_backend
from GliomaSegLib.models.onnx_backend import OnnxNetwork
from GliomaSegLib.utils.progress import ignore_progress


def run_default_inference():
    images = np.ones((4, 16, 16, 16), np.float32)
    return runner.run_inference(images, ModelConfig.open(), Options(device="cpu"), ignore_progress)


def inject_nan_outputs(monkeypatch, call_count):
    run, factors = OnnxNetwork.__call__, iter([np.nan] * call_count)
    monkeypatch.setattr(OnnxNetwork, "__call__", lambda *arguments: run(*arguments) * next(factors, 1))


@pytest.mark.parametrize(
    ("speedup", "error", "message"),
    [
        (9, DeviceError("The GPU ran out of memory"), "The GPU ran out of memory, so the run finished on the CPU."),
        (9, NonFiniteOutputError(), "not finite"),
        (0, AssertionError(), "known answer"),
    ],
)
def test_gpu_failure_finishes_on_cpu(speedup, error, message, monkeypatch):
    gpu = Mock(model=ModelConfig.open(), compute_logits=Mock(side_effect=error))
    monkeypatch.setattr(runner, "choose_device", lambda _name: "cuda")
    monkeypatch.setattr(runner, "measure_speedup", lambda _device: speedup)
    monkeypatch.setattr(runner, "get_backend", lambda model, device=None: gpu if device else get_backend(model))
    prediction, device, (finding,) = run_default_inference()
    assert (device, len(prediction.members), finding.kind) == ("cpu", 3, FindingKind.DEVICE)
    assert message in finding.message


def test_non_finite_logits_retried_on_cpu(monkeypatch):
    inject_nan_outputs(monkeypatch, 1)
    prediction, device, findings = run_default_inference()
    assert np.isfinite(prediction.regions).all()
    assert (device, [finding.kind for finding in findings]) == ("cpu", [FindingKind.DEVICE])


def test_non_finite_logits_twice_raise(monkeypatch):
    inject_nan_outputs(monkeypatch, 2)
    with pytest.raises(InputError, match="not finite"):
        run_default_inference()
