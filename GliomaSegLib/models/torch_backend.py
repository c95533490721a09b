"""Builds and loads a model's networks, and runs them with torch: on a GPU, and in training."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from ..utils.errors import InputError, is_out_of_memory
from .architectures.classifier import SlabClassifier
from .architectures.dense import DenseNetwork
from .architectures.unet import UNet
from .backend import DeviceError, require_finite
from .config import NETWORK_CHANNELS, ModelConfig
from .network_files import load_weights

ARCHITECTURES: dict[str, Callable[..., nn.Module]] = {"unet": UNet, "dense": DenseNetwork, "classifier": SlabClassifier}


def build_network(name: str, architecture: dict[str, Any]) -> nn.Module:
    inputs, outputs = NETWORK_CHANNELS[name]
    parameters = {key: value for key, value in architecture.items() if key != "kind"}
    return ARCHITECTURES[architecture["kind"]](in_channels=len(inputs), out_channels=len(outputs), **parameters)


def load_network(model: ModelConfig, name: str) -> nn.Module:
    weights = load_weights(model, name)
    network = build_network(name, model.networks[name]["architecture"])
    network.load_state_dict({key: torch.tensor(array) for key, array in weights.items()})
    return network.eval()


def serialize_network(network: nn.Module) -> bytes:
    """Return the weights of `network` as a safetensors file, in float16."""
    state = {key: value.half() if value.is_floating_point() else value for key, value in network.state_dict().items()}
    return safetensors.torch.save({key: value.cpu().contiguous() for key, value in state.items()})


def has_fast_bfloat16(device: torch.device) -> bool:
    """Return whether `device` has native bfloat16. Emulated bfloat16 is slower than float32."""
    if device.type == "cpu":
        return torch.cpu._is_avx512_bf16_supported()
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


class TorchBackend:
    """The `Backend` that runs on torch. Each network is loaded on first use and then cached."""

    def __init__(self, model: ModelConfig, device: torch.device | str, *, mixed_precision: bool = True) -> None:
        """With `mixed_precision`, CUDA runs in float16, and a CPU that has instructions for it in bfloat16."""
        self.model = model
        self.torch_device = torch.device(device)
        self.device = self.torch_device.type
        self._is_mixed_precision = mixed_precision and (self.device == "cuda" or has_fast_bfloat16(self.torch_device))
        self._networks: dict[str, nn.Module] = {}

    def compute_logits(self, network_name: str, batch: np.ndarray) -> np.ndarray:
        try:
            logits = self.run_network(network_name, torch.from_numpy(np.ascontiguousarray(batch))).cpu().numpy()
        except Exception as error:  # drivers and torch builds raise several types, some only when the output is read
            if self.device == "cpu" or isinstance(error, InputError):
                raise
            self._networks.clear()
            with suppress(Exception):  # after some errors, every call to the device fails
                getattr(torch, self.device).empty_cache()
            cause = "ran out of memory" if is_out_of_memory(error) else f"failed ({type(error).__name__})"
            raise DeviceError(f"The GPU {cause}") from error
        return require_finite(logits, self.model, network_name)

    @torch.no_grad()
    def run_network(self, name: str, batch: Tensor) -> Tensor:
        """Return the float32 logits on the device, unchecked, so that training does not wait for a GPU."""
        if name not in self._networks:
            network = load_network(self.model, name)
            if isinstance(network, UNet):
                network.fold_batch_norm()
            self._networks[name] = network.to(self.torch_device)
        with torch.autocast(self.device, enabled=self._is_mixed_precision):
            return self._networks[name](batch.to(self.torch_device)).float()
