import hashlib

import pytest

from GliomaSegLib import InputError
from GliomaSegLib.datasets.sample import download_sample


def test_foreign_file_is_kept(tmp_path):
    (tmp_path / "t1.nii.gz").write_bytes(b"user data")
    with pytest.raises(InputError, match="not written by GliomaSeg"):
        download_sample(tmp_path, tmp_path.as_uri(), {"t1.nii.gz": hashlib.sha256(b"sample").hexdigest()})
    assert (tmp_path / "t1.nii.gz").read_bytes() == b"user data"
