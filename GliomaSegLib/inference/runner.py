"""Runs the selected method on the selected device, with a fallback to the CPU."""

from importlib import import_module

import numpy as np

from ..core.findings import Finding, FindingKind
from ..core.options import Options
from ..models.backend import Backend, DeviceError, NonFiniteOutputError
from ..models.config import ModelConfig
from ..models.devices import choose_device, get_backend, measure_speedup
from ..models.onnx_backend import OnnxBackend
from ..utils.progress import ProgressCallback
from .methods import METHODS
from .prediction import Prediction


def preload_networks(model: ModelConfig, options: Options) -> None:
    """Choose the device and load the method's networks, which a caller can do while another thread reads the scans."""
    backend, method = get_backend(model, choose_device(options.device)), METHODS[options.method]
    if isinstance(backend, OnnxBackend):
        for name in method.network_names:
            if name in model.networks:
                backend.get_network(name)
    if options.crf or method.always_uses_crf:
        import_module(".crf", __package__)


def run_inference(
    images: np.ndarray, model: ModelConfig, options: Options, progress: ProgressCallback
) -> tuple[Prediction, str, list[Finding]]:
    """Return the prediction, the device that computed it, and a finding if the CPU fallback ran."""
    device = choose_device(options.device)
    try:
        if device != "cpu" and not measure_speedup(device):
            raise DeviceError("The GPU failed a test with a known answer")
        return run_method(get_backend(model, device), images, options, progress), device, []
    except NonFiniteOutputError:
        message = "A network's output was not finite, so the run was repeated on the CPU in full precision."
    except DeviceError as error:
        message = f"{error}, so the run finished on the CPU."
    progress(message)
    return run_method(get_backend(model), images, options, progress), "cpu", [Finding(FindingKind.DEVICE, message)]


def run_method(backend: Backend, images: np.ndarray, options: Options, progress: ProgressCallback) -> Prediction:
    """Return the prediction of `options.method`, refined by the CRF if `options.crf` or the method requires it."""
    method = METHODS[options.method]
    prediction = method.predict(backend, images, options, progress)
    if options.crf or method.always_uses_crf:
        from .crf import apply_crf  # imports scipy

        progress("Refining with the CRF")
        prediction = apply_crf(prediction, images, backend.model.crf)
    return prediction
