"""The loss functions."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..core.labels import Label
from ..core.tissues import VENTRICLES

DICE_SMOOTHING = 200
"""In voxels. It bounds the gradient where a region is absent."""


def compute_region_loss(logits: Tensor, labels: Tensor, has_subregions: Tensor) -> Tensor:
    """Binary cross-entropy plus soft Dice over WT, TC and ET. Half of the Dice is per batch, and half per patch.

    TC and ET do not count in a patch whose `has_subregions` is 0.
    """
    enhancing = labels == Label.ET.value
    targets = torch.stack([labels > 0, enhancing | (labels == Label.NCR.value), enhancing], dim=1).flatten(2).float()
    logits = logits.flatten(2).float()
    weights = torch.stack([torch.ones_like(has_subregions), has_subregions, has_subregions], dim=1)
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none").mean(dim=2)
    probabilities = logits.sigmoid()
    overlap = 2 * (probabilities * targets).sum(dim=2) * weights
    total = (probabilities + targets).sum(dim=2) * weights
    batch_dice = (overlap.sum(dim=0) + DICE_SMOOTHING) / (total.sum(dim=0) + DICE_SMOOTHING)
    patch_dice = (overlap + DICE_SMOOTHING) / (total + DICE_SMOOTHING)
    return 3 * (entropy * weights).mean() + 1 - (batch_dice.mean() + patch_dice.mean()) / 2


def compute_recall_loss(logits: Tensor, tumour: Tensor) -> Tensor:
    """Cross-entropy that weights `tumour` threefold, plus soft Dice per patch, in which a small lesion counts fully."""
    logits, targets = logits.flatten(1).float(), tumour.flatten(1).float()
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, weight=1 + 2 * targets)
    probabilities, smoothing = logits.sigmoid(), DICE_SMOOTHING / 8
    dice = (2 * (probabilities * targets).sum(dim=1) + smoothing) / ((probabilities + targets).sum(dim=1) + smoothing)
    return 3 * entropy + 1 - dice.mean()


def compute_tissue_loss(logits: Tensor, tissues: Tensor, tumour: Tensor) -> Tensor:
    """Cross-entropy plus soft Dice in healthy brain. In `tumour`, only the ventricle class is penalized."""
    log_probabilities = logits.flatten(2).float().log_softmax(dim=1)
    tissues, tumour = tissues.flatten(1)[:, None], tumour.flatten(1)
    targets = (tissues == torch.arange(1, VENTRICLES + 1, device=logits.device)[:, None]).float()
    probabilities = log_probabilities.exp()
    entropy = -(log_probabilities * targets).sum() - (torch.log1p(-0.999 * probabilities[:, -1]) * tumour).sum()
    overlap, total = (probabilities * targets).sum((0, 2)), (probabilities * (tissues > 0) + targets).sum((0, 2))
    return entropy / (targets.sum() + 1) + 1 - ((2 * overlap + 100) / (total + 100)).mean()


def compute_label_smoothing_loss(
    logits: Tensor, labels: Tensor, network: nn.Module, smoothing: float, l1: float
) -> Tensor:
    """Cross-entropy with label smoothing, equation 6 of the three-view paper, plus an L1 penalty on the kernels."""
    penalty = sum(kernel.abs().sum() for kernel in network.parameters() if kernel.ndim > 2)
    return functional.cross_entropy(logits.float(), labels.long(), label_smoothing=smoothing) + l1 * penalty
