"""Muon (Jordan et al. 2024) for convolution kernels, with AdamW for everything else."""

import torch
from torch import Tensor, nn

from .presets import TrainingPlan


class KernelMuon(torch.optim.Optimizer):
    """Momentum whose update is orthogonalized per layer. torch's own Muon takes matrices only, not kernels."""

    def __init__(self, kernels: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"]:
                momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
                momentum.lerp_(kernel.grad, 0.1)
                update = _orthogonalize_matrix(kernel.grad.lerp(momentum, 0.9).flatten(1))
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(update.view(kernel.shape), alpha=group["lr"])


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Return `matrix` with its singular values near 1, by Newton-Schulz iteration."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


def create_optimizers(network: nn.Module, plan: TrainingPlan) -> list[torch.optim.Optimizer]:
    if plan.sgd_tenfold_every:
        return [torch.optim.SGD(network.parameters(), plan.rate, momentum=0.9)]
    kernels: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for name, parameter in network.named_parameters():
        (kernels if parameter.ndim > 2 and not name.startswith("head") else others).append(parameter)
    return [KernelMuon(kernels, plan.rate, weight_decay=0.06), torch.optim.AdamW(others, plan.rate / 3, weight_decay=0)]


def compute_learning_rate_factor(plan: TrainingPlan, step: int, progress: float) -> float:
    """Linear warm-up by `step`, the peak rate until `progress` is 0.2, and then linear decay to zero at 1."""
    if plan.sgd_tenfold_every:
        return 0.1 ** (step // plan.sgd_tenfold_every)
    return min((step + 1) / min(100, plan.steps / 10 + 1), (1 - progress) / 0.8, 1)
