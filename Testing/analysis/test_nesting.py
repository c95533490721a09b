import numpy as np
import pytest

from GliomaSegLib.analysis.nesting import apply_nesting


@pytest.mark.parametrize(
    ("new_label", "protect_inner", "fill_removed_core", "expected"),
    [
        (0, True, True, [0, 2, 0, 2, 0]),
        (0, True, False, [0, 0, 0, 0, 0]),
        (2, True, True, [2, 1, 2, 3, 5]),
        (2, False, True, [2, 2, 2, 2, 2]),
        (1, True, True, [1, 1, 1, 3, 5]),
        (1, False, True, [1, 1, 1, 1, 1]),
        (3, True, True, [3, 3, 3, 3, 5]),
        (5, True, True, [5, 5, 5, 5, 5]),
    ],
)
def test_apply_nesting_to_every_label(new_label, protect_inner, fill_removed_core, expected):
    before = np.array([0, 1, 2, 3, 5], np.uint8)
    after = np.full_like(before, new_label)
    labels = apply_nesting(before, after, protect_inner=protect_inner, fill_removed_core=fill_removed_core)
    assert labels.tolist() == expected
