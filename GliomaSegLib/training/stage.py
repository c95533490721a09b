"""Training one network into a model directory. It reads cached arrays, and needs no imaging library."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import distributed, nn

from ..models.config import UNET_NAMES, VIEW_NAMES, ModelConfig
from ..models.onnx_export.model_graphs import save_model_graphs
from ..models.torch_backend import TorchBackend, build_network, load_network, serialize_network
from ..utils.errors import InputError
from .cases import TrainingCase
from .localizer_task import LocalizerTask, downsample_case
from .location_task import LocationTask
from .loop import Task, fit_network
from .pose_task import PoseTask
from .presets import TrainingPlan
from .slice_tasks import SequenceTask, ViewTask
from .unet_tasks import MIUNet2DTask, MIUNet3DTask, ParcellationTask, UNetTask

TASKS: dict[str, type[Task]] = {
    "sequences": SequenceTask,
    "pose": PoseTask,
    "parcellation": ParcellationTask,
    "location": LocationTask,
    "localizer": LocalizerTask,
    "unet3d": UNetTask,
    **dict.fromkeys(VIEW_NAMES, ViewTask),
}
PATCH_NETWORK_NAMES = ("localizer", *UNET_NAMES)
"""The networks that learn tumour from 3D patches."""
BYTES_PER_VOXEL = 9
"""Four float16 sequences and a label."""


@dataclass
class TrainingRun:
    """What all stages of a run share."""

    output_directory: Path
    work_directory: Path
    training_cases: Sequence[TrainingCase]
    tuning_cases: Sequence[TrainingCase]
    seed: int
    device: torch.device
    initial_model: ModelConfig | None = None


def get_rank() -> int:
    """Return this process's rank under torchrun. Only rank 0 writes."""
    return distributed.get_rank() if distributed.is_initialized() else 0


@contextmanager
def synchronize_ranks() -> Iterator[None]:
    """End the block with a barrier."""
    yield
    if distributed.is_initialized():
        distributed.barrier()


def train_network(run: TrainingRun, name: str, plan: TrainingPlan) -> None:
    """Train or resume the network `name`, unless the output model already holds the result of an identical run."""
    model = ModelConfig.open(run.output_directory)
    initial_model, initial_name = model if plan.continues else run.initial_model, plan.continues or name
    initial_entry = initial_model.networks.get(initial_name) if initial_model else None
    if plan.continues and not initial_entry:
        raise InputError(f"The stage '{name}' starts from '{plan.continues}'. Train that first.")
    architecture = initial_entry["architecture"] if initial_entry else plan.architecture
    recipe = {key: value for key, value in asdict(plan).items() if key != "architecture"} | {
        "seed": run.seed,
        "cases": len(run.training_cases),
        "model_labelled_cases": sum(case.is_model_labelled for case in run.training_cases),
        "started_from": initial_entry and initial_entry["sha256"],
    }
    identity = [recipe, plan.architecture, [case.fingerprint for case in run.training_cases]]
    recipe["run"] = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:12]
    if model.networks.get(name, {}).get("training", {}).get("run") == recipe["run"]:
        return
    torch.manual_seed(run.seed + len(name))
    network = (
        load_network(initial_model, initial_name)
        if initial_model and initial_entry
        else _create_network(name, architecture)
    )
    task = _create_task(run, name, plan, model)
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        losses = fit_network(network.to(run.device), task, run.work_directory / f"{name}-{recipe['run']}.pt")
    with synchronize_ranks():
        if get_rank() == 0:
            np.savetxt(run.work_directory / f"{name}.loss", losses, fmt="%.4f")
            model = ModelConfig.open(run.output_directory)
            model.add_network(name, serialize_network(network), architecture, recipe | {"steps": len(losses)})
            save_model_graphs(model)


def _create_network(name: str, architecture: dict[str, Any]) -> nn.Module:
    network = build_network(name, architecture)
    if name in PATCH_NETWORK_NAMES:
        nn.init.constant_(network.get_parameter("head.bias"), -3)  # tumour voxels are rare
    return network


def _move_to_gpu(cases: Sequence[TrainingCase], device: torch.device) -> Sequence[TrainingCase]:
    """A CPU extracts 3D patches slower than a GPU consumes them, so cases that fit a third of its memory go there."""
    byte_count = BYTES_PER_VOXEL * sum(int(case.shape.prod()) for case in cases)
    if device.type == "cuda" and byte_count < torch.cuda.get_device_properties(device).total_memory / 3:
        return [case.to_device(device) for case in cases]
    return cases


def _create_task(run: TrainingRun, name: str, plan: TrainingPlan, model: ModelConfig) -> Task:
    cases = run.training_cases
    if name == "localizer":
        with synchronize_ranks():
            if get_rank() == 0:
                for case in cases:
                    downsample_case(case)
        cases = [downsample_case(case) for case in cases]
    if name in PATCH_NETWORK_NAMES:
        cases = _move_to_gpu(cases, run.device)
    arguments = (name, plan, cases, run.seed, get_rank())
    if name in TASKS:
        return TASKS[name](*arguments)
    frozen_networks = TorchBackend(model, run.device)
    if name == "miunet2d":
        task_2d = MIUNet2DTask(*arguments, frozen_networks=frozen_networks)
        task_2d.calibrate_noise(run.tuning_cases)
        return task_2d
    task_3d = MIUNet3DTask(*arguments, frozen_networks=frozen_networks)
    if plan.mining and "unet3d" in model.networks:
        task_3d.mine_hard_examples()
    return task_3d
