"""The training loop. Each step has its own seed, so a resumed run gives the same weights as an uninterrupted one."""

import math
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, distributed, nn
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from ..models.torch_backend import has_fast_bfloat16
from ..utils.atomic import open_atomic_file
from ..utils.errors import InputError
from .cases import TrainingCase
from .optimizer import compute_learning_rate_factor, create_optimizers
from .presets import TrainingPlan

CHECKPOINT_INTERVAL_SECONDS = 60
LOSS_READ_INTERVAL_STEPS = 20
"""Reading a loss synchronizes the GPU, so losses are read in groups."""


@dataclass
class Task(Dataset[Sequence[Tensor]], ABC):
    """One network's batches and loss."""

    name: str
    plan: TrainingPlan
    cases: Sequence[TrainingCase]
    seed: int
    rank: int = 0

    def __getitem__(self, step: int) -> Sequence[Tensor]:
        rng = np.random.default_rng([self.seed, zlib.crc32(self.name.encode()), step, self.rank])
        return self.sample_batch(rng, step >= (1 - self.plan.finishing) * self.plan.steps)

    @abstractmethod
    def sample_batch(self, rng: Generator, is_finishing: bool) -> Sequence[Tensor]: ...

    def run_frozen_networks(self, batch: Sequence[Tensor]) -> Sequence[Tensor]:
        """Return `batch` with the input channels that earlier stages' networks compute."""
        return batch

    @abstractmethod
    def compute_loss(self, network: nn.Module, batch: Sequence[Tensor]) -> Tensor: ...


def fit_network(network: nn.Module, task: Task, checkpoint_file: Path) -> list[float]:
    """Train to the end of `task.plan`, from `checkpoint_file` if it exists, and return each step's loss."""
    plan, device = task.plan, next(network.parameters()).device
    optimizers = create_optimizers(network, plan)
    losses: list[float] = []
    elapsed_seconds = 0.0
    if checkpoint_file.exists():
        checkpoint = torch.load(checkpoint_file, map_location=device, weights_only=True)
        network.load_state_dict(checkpoint["network"])
        for optimizer, state in zip(optimizers, checkpoint["optimizers"], strict=True):
            optimizer.load_state_dict(state)
        losses, elapsed_seconds = checkpoint["losses"], checkpoint["elapsed_seconds"]
    replica = nn.parallel.DistributedDataParallel(network) if distributed.is_initialized() else network
    compute_loss = torch.compile(task.compute_loss, dynamic=False) if plan.compile else task.compute_loss
    steps = range(len(losses), plan.steps)
    worker_count = 0 if task.cases[0].device.type == device.type else torch.get_num_threads()
    batches = DataLoader(task, batch_size=None, sampler=steps, num_workers=worker_count)
    uses_bfloat16, checkpoint_seconds, previous_time = has_fast_bfloat16(device), elapsed_seconds, math.inf
    progress = _compute_progress(plan, len(losses), elapsed_seconds)
    unread_losses: list[Tensor] = []
    bar = tqdm(batches if progress < 1 else (), task.name, plan.steps, initial=steps.start, disable=task.rank > 0)
    for step, batch in enumerate(bar, steps.start):
        network.train(progress < 1 - plan.finishing)
        batch = task.run_frozen_networks([tensor.to(device, non_blocking=True) for tensor in batch])
        with torch.autocast(device.type, torch.bfloat16, enabled=uses_bfloat16):
            loss = compute_loss(replica, batch)
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for optimizer in optimizers:
            factor = compute_learning_rate_factor(plan, step, progress)
            optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * factor
            optimizer.step()
            optimizer.zero_grad()
        unread_losses.append(loss.detach())
        # The first step is not timed, since it compiles.
        elapsed_seconds, previous_time = elapsed_seconds + max(0, time.monotonic() - previous_time), time.monotonic()
        progress = _compute_progress(plan, step + 1, elapsed_seconds)
        is_checkpoint_due = progress >= 1 or elapsed_seconds - checkpoint_seconds >= CHECKPOINT_INTERVAL_SECONDS
        if is_checkpoint_due or len(unread_losses) == LOSS_READ_INTERVAL_STEPS:
            losses += torch.stack(unread_losses).tolist()
            unread_losses.clear()
            if not math.isfinite(losses[-1]):
                raise InputError(f"The loss of '{task.name}' is {losses[-1]} at step {step}. Lower rate={plan.rate}.")
            bar.set_postfix(loss=f"{np.mean(losses[-100:]):.3f}", refresh=False)
        if is_checkpoint_due and task.rank == 0:
            state = {
                "network": network.state_dict(),
                "optimizers": [optimizer.state_dict() for optimizer in optimizers],
            }
            with open_atomic_file(checkpoint_file) as temporary_file:
                torch.save(state | {"losses": losses, "elapsed_seconds": elapsed_seconds}, temporary_file)
        if is_checkpoint_due:
            checkpoint_seconds = elapsed_seconds
        if progress >= 1:
            break
    network.eval()
    return losses


def _compute_progress(plan: TrainingPlan, step_count: int, elapsed_seconds: float) -> float:
    """Return the completed fraction of the schedule. All ranks use the clock of rank 0."""
    if not plan.minutes:
        return step_count / plan.steps
    time_fraction = torch.tensor(elapsed_seconds / 60 / plan.minutes)
    if distributed.is_initialized():
        distributed.broadcast(time_fraction, 0)
    return max(step_count / plan.steps, float(time_fraction))
