"""Runs networks on the CPU with ONNX Runtime."""

import os
from collections.abc import Callable, Mapping
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from ..utils.errors import InputError, is_out_of_memory
from ..utils.process import is_heap_retained
from ..utils.threads import get_thread_count
from .backend import require_finite
from .config import ModelConfig
from .network_files import find_graph_file, load_weights

_IMPORT_LOCK = Lock()


class OnnxNetwork:
    """A graph of `onnx_export` with its weights."""

    def __init__(self, graph_file: Path, weights: Mapping[str, np.ndarray]) -> None:
        with _IMPORT_LOCK:
            runtime = _import_runtime()
        options = runtime.SessionOptions()
        options.log_severity_level = 4  # errors are raised as well as logged
        options.intra_op_num_threads = get_thread_count()
        options.enable_mem_pattern = False  # it would allocate one more block for each input shape
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_cpu_mem_arena = False
        options.add_session_config_entry("session.use_env_allocators", "0" if is_heap_retained() else "1")
        arrays = {key: np.float32(array).ravel() for key, array in weights.items() if array.dtype.kind == "f"}
        self._weights = [runtime.OrtValue.ortvalue_from_numpy(array) for array in arrays.values()]
        options.add_external_initializers(list(arrays), self._weights)
        try:
            self._session = runtime.InferenceSession(graph_file.read_bytes(), options, ["CPUExecutionProvider"])
        except Exception as error:  # the runtime's exceptions have no common base class
            if is_out_of_memory(error):
                raise
            raise InputError(f"{graph_file} is damaged. Copy the model again, or reinstall GliomaSeg.") from error

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        """The graphs of 5-D input take one sample at a time."""
        if batch.ndim == 5 and len(batch) > 1:
            return np.concatenate([self(sample[None]) for sample in batch])
        return self._session.run(None, {"input": np.ascontiguousarray(batch, np.float32)})[0]


class OnnxBackend:
    """The `Backend` of the CPU. Each network is loaded on first use and then cached. Threads may share it."""

    device = "cpu"

    def __init__(self, model: ModelConfig) -> None:
        self.model = model
        self._networks: dict[str, Callable[[np.ndarray], np.ndarray]] = {}
        self._locks: dict[str, Lock] = {}

    def compute_logits(self, network_name: str, batch: np.ndarray) -> np.ndarray:
        return require_finite(self.get_network(network_name)(batch), self.model, network_name)

    def get_network(self, name: str) -> Callable[[np.ndarray], np.ndarray]:
        with self._locks.setdefault(name, Lock()):
            if name not in self._networks:
                self._networks[name] = self._load_network(name)
        return self._networks[name]

    def _load_network(self, name: str) -> Callable[[np.ndarray], np.ndarray]:
        weights = load_weights(self.model, name)
        if graph_file := find_graph_file(self.model, name):
            return OnnxNetwork(graph_file, weights)
        if not find_spec("torch"):
            raise InputError(
                f"The network '{name}' of the model in {self.model.directory} has no graph, so it needs torch. Install "
                "torch or, on a computer that has it, run: python -m GliomaSegLib.models.onnx_export MODEL_DIRECTORY"
            )
        from .torch_backend import TorchBackend

        return partial(TorchBackend(self.model, self.device, mixed_precision=False).compute_logits, name)


@cache
def _import_runtime() -> Any:
    """Return the module `onnxruntime`, with one memory arena for all networks, and without telemetry."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # by default, recent releases upload events from the moment of import
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for the Windows builds that ignore the variable
    memory = onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    )
    onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg({}))
    return onnxruntime
