import numpy as np
import pytest

from GliomaSegLib.imaging.intensity import normalize_intensity
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.inference.parcellation import LayersWithParcellation, parcellate_brain
from GliomaSegLib.io.review_layers import quantize_image
from GliomaSegLib.models.config import ModelConfig
from GliomaSegLib.models.devices import get_backend


def test_layer_computed_in_slabs_matches_one_pass(synthetic):
    scan = synthetic[0]["t1"]
    scan = scan.crop((slice(0, scan.grid.shape[0]), *(slice(n // 2 - 16, n // 2 + 16) for n in scan.grid.shape[1:])))
    t1 = normalize_intensity(scan.array, scan.array != 0)
    layers = LayersWithParcellation(t1=Volume(quantize_image(t1), scan.grid))
    expected = parcellate_brain(get_backend(ModelConfig.open()), t1)
    assert len(np.unique(expected)) >= 3
    assert np.mean(layers["parcellation"].array == expected) > 0.98


def test_layer_needs_t1_or_t1ce(synthetic):
    with pytest.raises(KeyError):
        LayersWithParcellation(flair=synthetic[0]["flair"])["parcellation"]
