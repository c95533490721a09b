"""The architectures' layers and reshaping functions, each of which `onnx_export` translates as a whole."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from ...imaging.bounding_box import to_spatial_index


class Conv3d(nn.Conv3d):
    """A convolution that takes a faster form for two kernel sizes."""

    def forward(self, x: Tensor) -> Tensor:
        if self.kernel_size == (1, 1, 1):  # on one CPU thread, torch's own kernel leaves the channels-last layout
            return functional.linear(x.movedim(1, -1), self.weight.flatten(1), self.bias).movedim(-1, 1)
        if self.training and x.is_cuda and self.kernel_size == (4, 4, 4):
            return convolve_blocks(x, self.weight)
        return super().forward(x)


CONVOLUTIONS = {2: nn.Conv2d, 3: Conv3d}
NORMS = {2: nn.BatchNorm2d, 3: nn.BatchNorm3d}


class ConvBlock(nn.Module):
    """Convolution, batch norm and ReLU, with an optional identity shortcut."""

    def __init__(
        self,
        dims: int,
        in_channels: int,
        out_channels: int,
        *,
        kernel_size: int = 3,
        stride: int = 1,
        shortcut: bool = False,
    ) -> None:
        super().__init__()
        self.conv = CONVOLUTIONS[dims](
            in_channels, out_channels, kernel_size, stride=stride, padding=(kernel_size - 1) // 2, bias=False
        )
        self.norm: nn.Module = NORMS[dims](out_channels, momentum=0.02)
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm(self.conv(x))
        return (y.add_(x) if self.shortcut else y).relu_()

    def fold_batch_norm(self) -> None:
        assert isinstance(self.norm, nn.BatchNorm2d | nn.BatchNorm3d)
        self.conv, self.norm = fuse_conv_bn_eval(self.conv, self.norm), nn.Identity()


def pad_to_multiple(image: Tensor, multiple: int) -> Tensor:
    """Return `image` zero-padded at the end of each spatial axis, with channels last, which is twice as fast."""
    size = image.shape[2:]
    padded = image.new_zeros(len(image), *(n + -n % multiple for n in size), image.shape[1]).movedim(-1, 1)
    padded[to_spatial_index(map(slice, size))] = image
    return padded


def crop_like(x: Tensor, image: Tensor) -> Tensor:
    """Return `x` without the padding that `pad_to_multiple` added to `image`."""
    return x[to_spatial_index(map(slice, image.shape[2:]))]


def concatenate_blocks(features: Tensor, image: Tensor) -> Tensor:
    """Append each 2x2(x2) block of `image` to the channels of `features`, which has half its resolution."""
    return torch.cat([features, _space_to_depth(image.to(features.dtype))], dim=1)


def merge_slabs(projections: Tensor) -> Tensor:
    """Reshape (batch, slab, channel, y, x) to (batch * slab, channel, y, x)."""
    return projections.flatten(0, 1)


def split_slabs(features: Tensor, projections: Tensor) -> Tensor:
    """Restore the batch and slab axes of `projections` in `features`."""
    return features.unflatten(0, projections.shape[:2])


def crop_border(x: Tensor) -> Tensor:
    return _CropBorder.apply(x)


class _CropBorder(torch.autograd.Function):
    """Crops the outermost pixels. Plain slicing would take the gradient out of the channels-last layout."""

    @staticmethod
    def forward(_: object, x: Tensor) -> Tensor:
        return x[..., 1:-1, 1:-1]

    @staticmethod
    def backward(_: object, *gradients: Tensor) -> Tensor:
        return functional.pad(gradients[0], (1, 1, 1, 1))


def convolve_blocks(x: Tensor, kernel: Tensor) -> Tensor:
    """Apply a 4x4x4 `kernel` of stride 2 as a 2x2x2 one on blocks, whose channel count suits tensor cores."""
    return functional.conv3d(_space_to_depth(functional.pad(x, [1] * 6)), _space_to_depth(kernel))


def add_upsampled(fine: Tensor, coarse: Tensor) -> Tensor:
    """Return `fine` plus the nearest-neighbour upsampling of `coarse`, in one pass."""
    batch, channels, *size = coarse.shape
    blocks = fine.movedim(1, -1).reshape(batch, *(length for n in size for length in (n, 2)), channels)
    values = coarse.movedim(1, -1).reshape(batch, *(length for n in size for length in (n, 1)), channels)
    return (blocks + values).reshape(batch, *fine.shape[2:], channels).movedim(-1, 1)


def _space_to_depth(x: Tensor) -> Tensor:
    batch, channels, *size = x.shape
    dims = len(size)
    x = x.movedim(1, -1).reshape(batch, *(length for n in size for length in (n // 2, 2)), channels)
    x = x.permute(0, *range(1, 2 * dims, 2), *range(2, 2 * dims + 1, 2), -1)
    return x.flatten(dims + 1).movedim(-1, 1)


def depth_to_space(x: Tensor) -> Tensor:
    batch, _, *size = x.shape
    dims = len(size)
    x = x.reshape(batch, -1, *[2] * dims, *size)
    x = x.permute(0, 1, *(axis for d in range(dims) for axis in (2 + dims + d, 2 + d)))
    return x.reshape(batch, -1, *(2 * n for n in size))
