import numpy as np
import pytest

from GliomaSegLib import InputError
from GliomaSegLib.core.labels import Label
from GliomaSegLib.core.sequences import SequenceName
from GliomaSegLib.datasets import phantom
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.image_files import write_volume


def test_labels_match_t1ce_intensities(synthetic):
    scans, labels = synthetic
    for tissue, label in (("edema", Label.ED), ("enhancing", Label.ET), ("necrosis", Label.NCR)):
        expected = phantom.TISSUE_INTENSITIES[tissue][SequenceName.T1CE.channel]
        median = np.median(scans[SequenceName.T1CE].array[labels.array == label.value])
        assert median == pytest.approx(expected, rel=0.1)


def test_edited_file_is_kept(tmp_path, monkeypatch):
    grid = Grid.create_canonical((16, 16, 16))
    volume = Volume(np.full(grid.shape, Label.ED.value, np.uint8), grid)
    monkeypatch.setattr(phantom, "create_phantom", lambda seed: ({SequenceName.T1: volume}, volume))
    phantom.write_phantom(tmp_path)
    phantom.write_phantom(tmp_path)
    write_volume(Volume(volume.array // 2, grid), tmp_path / "synthetic_seg.nii.gz")
    with pytest.raises(InputError, match=r"synthetic_seg\.nii\.gz was not written by GliomaSeg, or was modified"):
        phantom.write_phantom(tmp_path)
