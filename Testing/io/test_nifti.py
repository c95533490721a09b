"""NIfTI files of other programs, with nibabel and ITK as references."""

import gzip
import os

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from GliomaSegLib import InputError, open_result
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.resampling import get_sitk_grid, to_sitk_image
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.image_files import read_volume, read_volumes, write_volume
from GliomaSegLib.io.result_directory import LABEL_MAP_FILE, has_user_edits, save_result
from GliomaSegLib.postprocessing.native_space import resample_to_native_space
from Testing.support.studies import create_mask_result, sample_grid

ARRAY = np.random.default_rng(0).integers(1, 100, (16, 14, 12), np.int16)
"""In NIfTI's axis order."""
AFFINE = nibabel.affines.from_matvec(np.diag([-2.0, 1, 3]), (10, -20, 30))
SHIFTED = nibabel.affines.from_matvec(np.eye(3), (4, 2, -3)) @ AFFINE
ROTATED = nibabel.affines.from_matvec(Rotation.from_rotvec((0.1, 0, 0.2)).as_matrix(), (12, -20, 15)) @ AFFINE
SHEARED = AFFINE + np.outer((0, 0.4, 0, 0), (0, 0, 1, 0))


def save_nifti(path, qform=(AFFINE, 1), sform=(AFFINE, 1)):
    image = nibabel.Nifti1Image(ARRAY, sform[0])
    image.set_qform(*qform)
    image.set_sform(*sform)
    nibabel.save(image, path)
    return path


def save_result_on_scan(scan_path, output_directory):
    grid = read_volume(scan_path).grid
    array = np.zeros(grid.shape, np.uint8)
    array[4:8, 5:9, 6:10] = 2
    labels = resample_to_native_space(Volume(array, Grid(grid.shape, grid.affine)), np.empty(0), grid)
    save_result(create_mask_result(labels), output_directory)
    return array


@pytest.mark.parametrize("image_class", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("data_type", ["u1", "i1", "<i2", ">i2", "<u2", "<i4", "<u4", "<i8", "<f4", ">f4", "<f8"])
@pytest.mark.parametrize("scale", [1, 17.3])
def test_nifti_values_match_nibabel(tmp_path, image_class, data_type, scale):
    header = image_class.header_class(endianness=np.dtype(data_type).byteorder.replace("|", "<"))
    image = image_class(ARRAY * scale, ROTATED, header, dtype=data_type)
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"moves vox_offset"))
    nibabel.save(image, tmp_path / "scan.nii.gz")
    volume = read_volume(tmp_path / "scan.nii.gz")
    assert np.allclose(volume.array.T, nibabel.load(tmp_path / "scan.nii.gz").get_fdata(), atol=1e-3)
    assert volume.array.dtype.isnative
    assert np.allclose(
        volume.grid.index_to_lps(np.array([3, 2, 1])) * (-1, -1, 1), (ROTATED @ (1, 2, 3, 1))[:3], atol=1e-4
    )


@pytest.mark.parametrize("qform_code", [0, 1, 2])
@pytest.mark.parametrize("sform_code", [0, 1, 2, 4])
@pytest.mark.parametrize("qform", [AFFINE, ROTATED])
def test_nifti_grid_matches_itk(tmp_path, qform, qform_code, sform_code):
    path = save_nifti(tmp_path / "scan.nii", (qform, qform_code), (SHIFTED, sform_code))
    volume = read_volume(path)
    assert volume.has_orientation == bool(qform_code or sform_code)
    assert volume.grid.matches(get_sitk_grid(sitk.ReadImage(path)))


@pytest.mark.parametrize("seed", range(10))
def test_written_forms_match_in_nibabel_and_itk(tmp_path, seed):
    grid = sample_grid(np.random.default_rng(seed))
    write_volume(Volume(np.ones(grid.shape, np.float32), grid), tmp_path / "scan.nii.gz")
    image = nibabel.load(tmp_path / "scan.nii.gz")
    assert np.allclose(image.get_qform(), image.get_sform(), atol=1e-3)
    assert get_sitk_grid(sitk.ReadImage(tmp_path / "scan.nii.gz")).matches(grid)


def test_spatial_unit_is_converted(tmp_path):
    image = nibabel.Nifti1Image(ARRAY, np.diag([1e-3, 1e-3, 1e-3, 1]) @ AFFINE)
    image.header.set_xyzt_units("meter")
    nibabel.save(image, tmp_path / "scan.nii")
    assert read_volume(tmp_path / "scan.nii").grid.matches(read_volume(save_nifti(tmp_path / "mm.nii")).grid)


@pytest.mark.parametrize(
    ("qform", "sform"),
    [
        ((AFFINE, 1), (SHIFTED, 2)),
        ((AFFINE, 1), (ROTATED, 2)),
        ((ROTATED, 2), (AFFINE, 1)),
        ((ROTATED, 1), (AFFINE, 0)),
        ((AFFINE, 1), (SHEARED, 1)),
    ],
)
def test_mask_preserves_both_forms(tmp_path, qform, sform):
    scan_path, mask_path = save_nifti(tmp_path / "scan.nii", qform, sform), tmp_path / "out" / LABEL_MAP_FILE
    expected = save_result_on_scan(scan_path, tmp_path / "out")
    assert not has_user_edits(tmp_path / "out")
    scan, itk_grid = nibabel.load(scan_path), get_sitk_grid(sitk.ReadImage(scan_path))
    for editor in ("nibabel", "cropping nibabel", "itk"):
        mask = nibabel.load(mask_path)
        assert (mask.header["qform_code"], mask.header["sform_code"]) == (qform[1], sform[1])
        assert np.allclose(mask.get_qform(), scan.get_qform(), atol=1e-3)
        assert np.allclose(mask.affine, scan.affine, atol=1e-3)
        assert get_sitk_grid(sitk.ReadImage(mask_path)).matches(itk_grid)
        expected[5, 6, 7] = expected[5, 6, 7] % 3 + 1
        if editor == "itk":
            sitk.WriteImage(to_sitk_image(Volume(expected, itk_grid)), mask_path)
        else:
            image = nibabel.Nifti1Image(expected.T, mask.affine)
            nibabel.save(image.slicer[2:12, 3:, 1:] if "cropping" in editor else image, mask_path)
        result = open_result(tmp_path / "out")
        assert np.array_equal(result.labels.array, expected)
        save_result(result, tmp_path / "out", overwrite=True)


def test_forms_of_opposite_handedness_are_refused(tmp_path):
    with pytest.raises(InputError, match="qform and an sform of opposite handedness"):
        read_volume(save_nifti(tmp_path / "scan.nii", (AFFINE @ np.diag([-1, 1, 1, 1]), 1), (AFFINE, 2)))


@pytest.mark.parametrize("extension", [".nii", ".nrrd"])
def test_sheared_result_opens_in_default_itk(tmp_path, extension):
    write_volume(read_volume(save_nifti(tmp_path / "a.nii", (SHEARED, 0), (SHEARED, 2))), tmp_path / f"scan{extension}")
    expected = save_result_on_scan(tmp_path / f"scan{extension}", tmp_path / "out")
    assert "ITK_NIFTI_SFORM_PERMISSIVE" not in os.environ
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "out" / LABEL_MAP_FILE)), expected)
    assert np.allclose(nibabel.load(tmp_path / "out" / LABEL_MAP_FILE).affine, SHEARED, atol=1e-4)


def test_named_file_is_read_beside_sibling(tmp_path):
    for name, offset in (("scan.nii", 1), ("scan.nii.gz", 2)):
        nibabel.save(nibabel.Nifti1Image(ARRAY + offset, AFFINE), tmp_path / name)
    assert np.array_equal(read_volume(tmp_path / "scan.nii").array.T, ARRAY + 1)
    assert np.array_equal(read_volume(tmp_path / "scan.nii.gz").array.T, ARRAY + 2)


def test_compression_is_detected_by_content(tmp_path):
    content = save_nifti(tmp_path / "scan.nii").read_bytes()
    (tmp_path / "plain.nii.gz").write_bytes(content)
    (tmp_path / "two_members.nii").write_bytes(gzip.compress(content[:999]) + gzip.compress(content[999:]))
    for name in ("plain.nii.gz", "two_members.nii"):
        assert np.array_equal(read_volume(tmp_path / name).array.T, ARRAY)


def test_result_in_latin1_directory(tmp_path):
    output_directory = tmp_path / os.fsdecode(b"M\xfcller")
    expected = save_result_on_scan(save_nifti(tmp_path / "scan.nii"), output_directory)
    assert np.array_equal(open_result(output_directory).labels.array, expected)


def test_sequences_on_first_axis_are_refused(tmp_path):
    nibabel.save(nibabel.Nifti1Image(np.stack([ARRAY] * 4), np.eye(4)), tmp_path / "stack.nii")
    with pytest.raises(InputError, match="sequences must lie along the fourth axis"):
        read_volumes(tmp_path / "stack.nii")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (ARRAY.astype(np.complex64), "complex numbers"),
        (np.zeros(ARRAY.shape, [(channel, "u1") for channel in "RGB"]), "not greyscale"),
        (ARRAY[..., 0], "fewer than three slices"),
    ],
)
def test_unsupported_nifti_message(tmp_path, array, message):
    nibabel.save(nibabel.Nifti1Image(array, AFFINE), tmp_path / "scan.nii")
    with pytest.raises(InputError, match=message):
        read_volume(tmp_path / "scan.nii")


@pytest.mark.parametrize("line_count", [1, 50])
def test_other_content_is_not_nifti(tmp_path, line_count):
    (tmp_path / "scan.nii").write_text("<html>Not found</html>" * line_count)
    with pytest.raises(InputError, match="not NIfTI"):
        read_volume(tmp_path / "scan.nii")
