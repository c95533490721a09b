"""The interface through which inference runs a model's networks."""

from typing import Protocol

import numpy as np

from ..utils.errors import InputError
from .config import ModelConfig

NETWORK_STRIDE = 16
"""A UNet's total stride. A shift by less changes its output far more than cutting off distant context does."""


class Backend(Protocol):
    @property
    def model(self) -> ModelConfig: ...

    @property
    def device(self) -> str:
        """`"cpu"`, `"cuda"` or `"mps"`."""

    def compute_logits(self, network_name: str, batch: np.ndarray) -> np.ndarray:
        """Return the finite float32 output of the network `network_name` for the float32 `batch`.

        Raise `NonFiniteOutputError`, or `DeviceError` if a GPU fails.
        """


class DeviceError(Exception):
    """A GPU failed. The message is a clause for the user that says how."""


class NonFiniteOutputError(InputError):
    """A network's output holds NaN or infinity, which thresholding would read as healthy tissue."""


def require_finite(logits: np.ndarray, model: ModelConfig, network_name: str) -> np.ndarray:
    """Return `logits`, or raise `NonFiniteOutputError`."""
    if not np.isfinite(logits).all():
        raise NonFiniteOutputError(
            f"The network '{network_name}' of the model in {model.directory} gave values that are not finite, so there "
            "is no result. Use another model, or reinstall GliomaSeg."
        )
    return logits
