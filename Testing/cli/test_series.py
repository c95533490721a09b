import numpy as np

from GliomaSegLib.cli import run_command
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume
from Testing.support.dicom import PROTOCOLS, write_series

GRID = Grid.create_canonical((10, 12, 12))
VOLUME = Volume(np.ones(GRID.shape), GRID)


def test_table_precedes_refusal(tmp_path, capsys):
    for number, description in ((4, "T2"), (6, "T2"), (7, "DWI")):
        write_series(VOLUME, tmp_path, **PROTOCOLS["t2"] | {"SeriesNumber": number, "SeriesDescription": description})
    assert run_command(["series", str(tmp_path)]) == 2
    output = capsys.readouterr()
    assert [line.split()[:3] for line in output.out.splitlines()[1:]] == [
        ["4", "T2", "T2?"],
        ["6", "T2", "T2?"],
        ["7", "DWI", "-"],
    ]
    assert "--series t2=6" in output.err
    assert run_command(["series", str(tmp_path), "--series", "t2=6"]) == 0
    assert "the user chose it" in capsys.readouterr().out.splitlines()[2]
