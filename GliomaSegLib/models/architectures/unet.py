"""The UNet (U-Net) architecture of the localizer, the parcellation, the pose and the ensemble networks."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from .layers import (
    CONVOLUTIONS,
    ConvBlock,
    add_upsampled,
    concatenate_blocks,
    crop_like,
    depth_to_space,
    pad_to_multiple,
)


class UNet(nn.Module):
    """A residual UNet whose convolutions all run at half resolution or below.

    Full-resolution convolutions with few channels are memory-bound and would take most of a CPU's
    time. Instead the head takes each 2x2(x2) block of the input as channels (space-to-depth), and outputs the logits
    of all its voxels.
    """

    def __init__(
        self, dims: int, in_channels: int, out_channels: int, widths: Sequence[int], depths: Sequence[int]
    ) -> None:
        super().__init__()
        self.dims = dims
        self.size_multiple = 2 ** max(1, len(widths) - 1)
        self.encoder = nn.ModuleList(
            nn.Sequential(
                ConvBlock(dims, in_width, width, kernel_size=3 if level else 4, stride=2),
                *(ConvBlock(dims, width, width, shortcut=True) for _ in range(depth)),
            )
            for level, ((in_width, width), depth) in enumerate(
                zip(pairwise([in_channels, *widths]), depths, strict=True)
            )
        )
        self.narrow = nn.ModuleList(
            ConvBlock(dims, in_width, width, kernel_size=1) for width, in_width in pairwise(widths)
        )
        self.decoder = nn.ModuleList(ConvBlock(dims, width, width) for width in widths[:-1])
        self.mix = ConvBlock(dims, widths[0] + in_channels * 2**dims, 2 * widths[0], kernel_size=1)
        self.head = CONVOLUTIONS[dims](2 * widths[0], out_channels * 2**dims, 1)

    def forward(self, image: Tensor) -> Tensor:
        """Return the logits for a batch `image` of any spatial size."""
        x = padded = pad_to_multiple(image, self.size_multiple)
        skips = []
        for level in self.encoder:
            x = level(x)
            skips.append(x)
        skips.pop()
        for narrow, decode in zip(reversed(self.narrow), reversed(self.decoder), strict=True):
            skip = skips.pop()
            if narrow is self.narrow[-1]:  # only this one can have an odd size: it is cheaper to pad than the image
                x = decode(crop_like(add_upsampled(pad_to_multiple(skip, 2), narrow(x)), skip))
            else:
                x = decode(add_upsampled(skip, narrow(x)))
        return crop_like(depth_to_space(self.head(self.mix(concatenate_blocks(x, padded)))), image)

    def fold_batch_norm(self) -> None:
        """Merge each batch norm into its convolution, for inference."""
        for layer in list(self.modules()):
            if isinstance(layer, ConvBlock):
                layer.fold_batch_norm()
