import gzip
import os

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from GliomaSegLib import InputError
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.resampling import to_sitk_image
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.image_files import read_volume, write_volume
from GliomaSegLib.io.itk_files import open_for_itk

VOLUME = Volume(
    np.random.default_rng(0).integers(1, 999, (12, 14, 16), np.int16), Grid.create_canonical((12, 14, 16), (3, 1, 2))
)


@pytest.mark.parametrize("extension", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("compressed", [False, True])
def test_truncated_file_refused(tmp_path, extension, compressed):
    file = tmp_path / f"Zoë's scan{extension}"
    sitk.WriteImage(to_sitk_image(VOLUME), str(file), compressed)
    volume = read_volume(file)
    assert np.array_equal(volume.array, VOLUME.array)
    assert volume.grid.matches(VOLUME.grid)
    file.write_bytes(file.read_bytes()[:-900])
    with pytest.raises(InputError, match=r"Zoë's scan.*truncated"):
        read_volume(file)


@pytest.mark.parametrize("name", ["T1.NII.GZ", "t1.Nii.gz", "T1.NII", "T1.NRRD", "T1.MHA"])
def test_extension_is_case_insensitive(tmp_path, name):
    write_volume(VOLUME, tmp_path / name.lower())
    assert np.array_equal(read_volume((tmp_path / name.lower()).rename(tmp_path / name)).array, VOLUME.array)


def test_corrupted_gzip_refused(tmp_path):
    write_volume(VOLUME, tmp_path / "t1.nii.gz")
    content = bytearray((tmp_path / "t1.nii.gz").read_bytes())
    content[2000:2010] = bytes(10)
    (tmp_path / "t1.nii.gz").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_volume(tmp_path / "t1.nii.gz")


def test_singleton_fourth_axis_and_shear(tmp_path):
    affine = np.diag([2.0, 1, 3, 1])
    affine[0, 1] = 0.004
    nibabel.save(nibabel.Nifti1Image(VOLUME.array.T[..., None], affine), tmp_path / "t1.nii.gz")
    volume = read_volume(tmp_path / "t1.nii.gz")
    assert np.array_equal(volume.array, VOLUME.array)
    write_volume(volume, tmp_path / "out.nii.gz")
    assert np.allclose(nibabel.load(tmp_path / "out.nii.gz").affine, affine, atol=1e-5)


def test_voxel_limit_checked_before_reading(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((900, 900, 900))
    header["vox_offset"] = 352
    (tmp_path / "t1.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(4)))
    with pytest.raises(InputError, match="past the limit"):
        read_volume(tmp_path / "t1.nii.gz")


@pytest.mark.parametrize("extension", [".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
@pytest.mark.parametrize("name", [os.fsdecode(b"M\xfcller"), "患者 Zoë"], ids=["latin1", "utf8"])
def test_non_ascii_path_round_trip(tmp_path, name, extension):
    path = tmp_path / name / f"{name}{extension}"
    path.parent.mkdir()
    write_volume(VOLUME, path)
    assert np.array_equal(read_volume(path).array, VOLUME.array)
    assert read_volume(path).grid.matches(VOLUME.grid)


def test_file_without_image_extension_opens_from_latin1_path(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(VOLUME.array[0]), tmp_path / "slice.dcm")
    path = (tmp_path / "slice.dcm").rename(tmp_path / os.fsdecode(b"1.M\xfcller"))
    with open_for_itk(path) as itk_path:
        assert np.array_equal(
            sitk.GetArrayFromImage(sitk.ReadImage(itk_path, imageIO="GDCMImageIO"))[0], VOLUME.array[0]
        )
