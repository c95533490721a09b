import numpy as np

from GliomaSegLib.core.labels import Label
from GliomaSegLib.core.volumes import compute_volumes_ml, format_volumes


def test_small_volume_not_formatted_as_zero():
    assert format_volumes({"ET": 0.01, "TC": 0.0}) == {"ET": "under 0.1 mL", "TC": "0.0 mL"}


def test_volumes_have_plain_keys_and_exclude_cavity():
    labels = np.array([[list(Label)]], np.uint8)
    assert repr(compute_volumes_ml(labels, 1.0)) == "{'WT': 3.0, 'TC': 2.0, 'ET': 1.0, 'ED': 1.0, 'NCR': 1.0}"
