import pytest
import torch

from GliomaSegLib.models.architectures.layers import convolve_blocks
from GliomaSegLib.models.architectures.unet import UNet
from GliomaSegLib.models.config import ModelConfig
from GliomaSegLib.models.torch_backend import load_network


@pytest.mark.parametrize("shape", [(9, 21, 16), (13, 30)])
@torch.no_grad()
def test_unet_fold_batch_norm_no_change(shape):
    network, image = UNet(len(shape), 5, 3, widths=[8, 16], depths=[1, 1]), torch.randn(2, 5, *shape)
    network(image * 3 + 1)
    expected = network.eval()(image)
    network.fold_batch_norm()
    assert expected.shape == (2, 3, *shape)
    assert torch.allclose(network(image), expected, atol=1e-4)


def test_block_convolution_matches_strided():
    image, kernel = torch.randn(2, 5, 8, 12, 6), torch.randn(7, 5, 4, 4, 4)
    expected = torch.nn.functional.conv3d(image, kernel, stride=2, padding=1)
    torch.testing.assert_close(convolve_blocks(image, kernel), expected, rtol=0, atol=1e-3)


def test_dense_blocks_match_paper_tables():
    network = load_network(ModelConfig.open(), "axial")
    sizes = [tuple(layer[-1].weight.shape[:2]) for layer in (*network.low, *network.high)]
    assert sizes == [(24, n) for n in range(64, 233, 24)] + [(12, n) for n in range(256, 317, 12)]
