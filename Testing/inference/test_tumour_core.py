import numpy as np
import pytest

from GliomaSegLib.inference.tumour_core import blend_core_logits, compute_non_enhancing_weight


@pytest.mark.parametrize(("et_size", "expected_tc"), [(0, 4), (20, 4), (40, 3), (60, 2)])
def test_enhancing_fraction_selects_core_channel(et_size, expected_tc):
    logits = blend_core_logits(np.arange(1.0, 5).reshape(1, 4, 1, 1, 1), compute_non_enhancing_weight(et_size, 1000))
    assert logits.flatten().tolist() == pytest.approx([1, expected_tc, 3])
