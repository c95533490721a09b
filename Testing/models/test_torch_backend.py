from unittest.mock import Mock

import numpy as np
import pytest
import torch

from GliomaSegLib.models.backend import DeviceError, NonFiniteOutputError
from GliomaSegLib.models.config import ModelConfig
from GliomaSegLib.models.torch_backend import TorchBackend


@pytest.mark.parametrize(
    ("device", "outcome", "error_type", "message"),
    [
        ("cuda", torch.OutOfMemoryError("CUDA out of memory."), DeviceError, "ran out of memory"),
        ("cuda", RuntimeError("no kernel image is available"), DeviceError, r"failed \(RuntimeError\)"),
        ("mps", NotImplementedError("Conv3D is not supported on MPS"), DeviceError, "failed"),
        ("cuda", torch.tensor([0, np.inf]), NonFiniteOutputError, "'unet3d'"),
        ("cpu", RuntimeError("a defect"), RuntimeError, "a defect"),
    ],
)
def test_failure_raises_by_kind(device, outcome, error_type, message):
    backend = TorchBackend(ModelConfig.open(), device)
    backend.run_network = Mock(side_effect=[outcome])
    with pytest.raises(error_type, match=message):
        backend.compute_logits("unet3d", np.zeros(1, np.float32))
