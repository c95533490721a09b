import subprocess
import sys
from dataclasses import fields

import pytest

from GliomaSegLib.cli import run_command
from GliomaSegLib.cli.option_flags import OPTION_FLAGS, get_option_values
from GliomaSegLib.cli.parser import build_parser
from GliomaSegLib.core.options import Options


def test_help_does_not_import_numpy():
    code = "import sys; from GliomaSegLib.cli import parser; parser.build_parser(); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_repeated_scan_flag_rejected(capsys):
    with pytest.raises(SystemExit):
        run_command(["segment", "--t1", "a.nii", "--t1", "b.nii", "-o", "out"])
    assert "--t1: is given twice" in capsys.readouterr().err
    assert run_command(["segment", "study", "--series", "t1=1", "--series", "t1=2", "-o", "out"]) == 2
    assert "two series for one sequence" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("segment", "--method {ensemble,fast,multiview}"),
        ("segment", "(default: ensemble)"),
        ("export", "--enhancing-label {3,4}"),
        ("train", "--device {auto,cpu,cuda,mps}"),
    ],
)
def test_help_prints_plain_values(capsys, command, expected):
    with pytest.raises(SystemExit):
        run_command([command, "--help"])
    assert expected in " ".join(capsys.readouterr().out.split())


def test_option_flags_match_fields():
    assert OPTION_FLAGS.keys() == {option.name for option in fields(Options)}
    assert Options(**get_option_values(build_parser().parse_args(["segment", "-o", "out"]))) == Options()
