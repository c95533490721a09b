"""The densely connected 2-D network (DenseNet) of the three-view paper: Section 2.1.2, Tables 1 and 2."""

import torch
from torch import Tensor, nn

from .layers import crop_border


class DenseNetwork(nn.Module):
    """Classifies every pixel that has a whole 33x33 patch around it, so each side of the output is 32 shorter.

    No convolution has padding, so one pass over a slice equals one pass per patch.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.stem = nn.Conv2d(in_channels, 64, 3)
        self.low = _create_dense_block(64, growth_rate=24, layer_count=8)
        self.high = _create_dense_block(256, growth_rate=12, layer_count=6)
        # Block 2's output begins with block 1's, so it is the concatenation of both blocks' features.
        self.join = _create_dense_layer(328, 64, 1)
        self.pool = nn.AvgPool2d(3, stride=1)
        self.classify = nn.Sequential(nn.BatchNorm2d(64, momentum=0.03), nn.ReLU(inplace=True))
        self.head = nn.Conv2d(64, out_channels, 1)

    def forward(self, image: Tensor) -> Tensor:
        x = self.stem(image.contiguous(memory_format=torch.channels_last))
        for layer in (*self.low, *self.high):
            # Equation 2, dense connectivity: a layer's input is the concatenation of all earlier feature maps.
            x = torch.cat([crop_border(x), layer(x)], dim=1)
        return self.head(self.classify(self.pool(self.join(x))))


def _create_dense_block(in_channels: int, growth_rate: int, layer_count: int) -> nn.ModuleList:
    """Return the layers of a dense block, each of which adds `growth_rate` channels."""
    return nn.ModuleList(
        _create_dense_layer(in_channels + growth_rate * index, growth_rate, 3) for index in range(layer_count)
    )


def _create_dense_layer(in_channels: int, out_channels: int, kernel_size: int) -> nn.Module:
    """Return the composite function of Equation 3: batch norm, ReLU, convolution."""
    return nn.Sequential(
        nn.BatchNorm2d(in_channels, momentum=0.03),
        nn.ReLU(inplace=True),
        nn.Conv2d(in_channels, out_channels, kernel_size, bias=False),
    )
