import os

import nibabel
import numpy as np
import pytest

from GliomaSegLib import InputError
from GliomaSegLib.core.sequences import SequenceName
from GliomaSegLib.io.source_discovery import find_sources
from GliomaSegLib.io.sources import StudySources

ARRAY = np.random.default_rng(0).integers(1, 999, (12, 14, 16), np.int16)


def create_file(path):
    path.write_bytes(b"scan")
    os.utime(path, (1_700_000_000, 1_700_000_000))
    return path


@pytest.mark.parametrize("key_type", [str, SequenceName])
def test_file_fingerprint_is_stable(tmp_path, key_type):
    """Release 0.1 computed the expected digests. Stored results are compared with them."""
    scans = {key_type(name): create_file(tmp_path / f"{name}.nii") for name in ("t1ce", "flair")}
    assert StudySources(scans).compute_file_fingerprint() == "0c23733e6563f9a7"
    stacked = StudySources(stack=create_file(tmp_path / "stack.nii"), order=(key_type("t2"), key_type("t1")))
    assert stacked.compute_file_fingerprint() == "7ffce6baeb4edb8b"


def test_stack_order(tmp_path):
    path = tmp_path / "stack.nii.gz"
    stack = np.stack([ARRAY.T + index for index in range(4)], axis=-1)
    nibabel.save(nibabel.Nifti1Image(stack, np.diag([2.0, 1, 3, 1])), path)
    scans = find_sources(path, order=["FLAIR", "T1w", "t1gd", "T2w"]).read().scans
    indices = [(sequence, (scan.volume.array - ARRAY).max()) for sequence, scan in scans.items()]
    assert indices == [("t1", 1), ("t1ce", 2), ("t2", 3), ("flair", 0)]
    with pytest.raises(InputError, match="holds 4 volumes, but the order names 3"):
        find_sources(path, order=["t1", "t2", "flair"]).read()


@pytest.mark.parametrize("second_name", ["T1w", "dwi", "scan"])
def test_invalid_order_refused(tmp_path, second_name):
    with pytest.raises(InputError, match="must name different sequences"):
        find_sources(create_file(tmp_path / "stack.nii"), order=["t1", second_name]).read()
