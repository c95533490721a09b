from pathlib import Path

import pytest

from GliomaSegLib.core.options import MethodName
from GliomaSegLib.inference.methods import METHODS
from GliomaSegLib.models.config import ModelConfig, Thresholds


def test_every_method_name_registered():
    assert METHODS.keys() == set(MethodName)
    assert len({type(method) for method in METHODS.values()}) == len(MethodName)


@pytest.mark.parametrize(
    ("name", "expected_ml"), [(MethodName.ENSEMBLE, 1), (MethodName.FAST, 1), (MethodName.MULTIVIEW, 2)]
)
def test_method_thresholds(name, expected_ml):
    model = ModelConfig(Path(), thresholds=Thresholds(lesion_ml=1), view_thresholds=Thresholds(lesion_ml=2))
    assert METHODS[name].get_thresholds(model).lesion_ml == expected_ml
