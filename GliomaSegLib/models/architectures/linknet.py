"""The architecture of deepbet's two skull stripping networks."""

from itertools import pairwise

from torch import Tensor, nn

WIDTHS = (16, 16, 32, 64, 128)


class LinkNet(nn.Module):
    """A ResNet-18 with instance norm and a LinkNet decoder. It returns the logits of background and of brain.

    Its parameters are in the order of the tensors in deepbet's files. Each side of the input is a multiple of 32.
    """

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(_create_layer(nn.Conv3d(1, WIDTHS[0], 7, 2, 3, bias=False)), nn.MaxPool3d(3, 2, 1))
        self.encoder = nn.ModuleList(
            nn.Sequential(_ResidualBlock(in_width, width), _ResidualBlock(width, width))
            for in_width, width in pairwise(WIDTHS)
        )
        self.decoder = nn.ModuleList(_create_decoder_block(*widths) for widths in pairwise(WIDTHS[::-1]))
        self.head = nn.Sequential(
            _create_layer(nn.ConvTranspose3d(WIDTHS[0], 8, 3, 2, 1, 1)),
            _create_layer(nn.Conv3d(8, 8, 3, 1, 1)),
            nn.ConvTranspose3d(8, 2, 2, 2),
        )

    def forward(self, image: Tensor) -> Tensor:
        x, skips = self.stem(image), []
        for level in self.encoder:
            skips.append(x)
            x = level(x)
        for level in self.decoder:
            x = level(x) + skips.pop()
        return self.head(x)


class _ResidualBlock(nn.Module):
    """A block that widens its input also halves its resolution."""

    def __init__(self, in_width: int, width: int) -> None:
        super().__init__()
        stride = width // in_width
        self.layers = nn.Sequential(
            _create_layer(nn.Conv3d(in_width, width, 3, stride, 1, bias=False)),
            _create_layer(nn.Conv3d(width, width, 3, 1, 1, bias=False))[:-1],
        )
        self.shortcut = (
            _create_layer(nn.Conv3d(in_width, width, 1, stride, bias=False))[:-1] if stride > 1 else nn.Sequential()
        )
        self.activation = nn.ReLU()

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.layers(x) + self.shortcut(x))


def _create_decoder_block(in_width: int, width: int) -> nn.Module:
    inner_width, stride = in_width // 4, in_width // width
    return nn.Sequential(
        _create_layer(nn.Conv3d(in_width, inner_width, 1, bias=False)),
        _create_layer(nn.ConvTranspose3d(inner_width, inner_width, 3, stride, 1, stride - 1, bias=False)),
        _create_layer(nn.Conv3d(inner_width, width, 1, bias=False)),
    )


def _create_layer(convolution: nn.Conv3d | nn.ConvTranspose3d) -> nn.Sequential:
    return nn.Sequential(convolution, nn.InstanceNorm3d(convolution.out_channels), nn.ReLU())
