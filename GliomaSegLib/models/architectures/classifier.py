"""A small network that classifies the MRI sequence of a scan."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from .layers import ConvBlock, merge_slabs, split_slabs


class SlabClassifier(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        widths = (in_channels, 16, 32, 48)
        layers = [ConvBlock(2, in_width, out_width, stride=2) for in_width, out_width in pairwise(widths)]
        self.features = nn.Sequential(*layers, ConvBlock(2, widths[-1], widths[-1], shortcut=True))
        self.head = nn.Linear(2 * widths[-1], out_channels)

    def forward(self, projections: Tensor) -> Tensor:
        """Return the logits for a batch of outputs of `compute_slab_projections`."""
        x = self.features(merge_slabs(projections).contiguous(memory_format=torch.channels_last))
        x = split_slabs(x, projections)
        # Average pooling captures the tissue contrast, and max pooling a single bright vessel.
        return self.head(torch.cat([x.mean(dim=(3, 4)), x.amax(dim=(3, 4))], dim=2).mean(dim=1))
