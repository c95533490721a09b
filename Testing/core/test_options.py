from dataclasses import fields

import pytest

from GliomaSegLib import InputError
from GliomaSegLib.core.options import MethodName, Options


def test_method_string_becomes_enum():
    assert Options(method="fast").method is MethodName.FAST


def test_unknown_method_rejected():
    with pytest.raises(InputError, match="Choose from ensemble, fast, multiview"):
        Options(method="slow")


def test_choices_are_plain_values():
    assert {type(choice) for option in fields(Options) for choice in option.metadata["choices"] or ()} == {str, int}
