"""nibabel and SimpleITK images as the input and the output of `segment`, with a stub for the pipeline."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from GliomaSegLib import InputError, segment
from GliomaSegLib.api import open_result, save_result
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.image_files import read_volume, write_volume
from Testing.support.studies import create_mask_result, sample_grid

ARRAY = np.random.default_rng(0).integers(1, 200, (21, 22, 23)).astype(np.int16)
AFFINE = np.diag([1.0, 2.0, 3.0, 1.0])


@pytest.fixture
def studies(monkeypatch):
    """Return the list of the studies that `segment` has read. Each result's labels are its T2 modulo 4."""
    studies = []

    def create_result(study, *_, archive):
        studies.append(study)
        volume = study.scans["t2"].volume
        return create_mask_result(Volume((volume.array % 4).astype(np.uint8), volume.grid))

    monkeypatch.setattr("GliomaSegLib.inference.runner.preload_networks", lambda *_: None)
    monkeypatch.setattr("GliomaSegLib.pipeline.load_study", lambda study, *_: study)
    monkeypatch.setattr("GliomaSegLib.pipeline.segment_loaded_study", create_result)
    return studies


@pytest.mark.parametrize("seed", range(4))
def test_images_equal_their_file_and_round_trip(tmp_path, studies, seed):
    path = tmp_path / "t2.nii.gz"
    write_volume(Volume(ARRAY, Grid(ARRAY.shape, sample_grid(np.random.default_rng(seed)).affine)), path)
    nifti, itk_image = nibabel.load(path), sitk.ReadImage(path)
    for image in (nifti, itk_image, nibabel.MGHImage.from_image(nifti), nibabel.Nifti2Image.from_image(nifti)):
        result = segment(t2=image)
        assert np.array_equal(studies[-1].scans["t2"].volume.array, ARRAY)
        assert result.labels.grid.matches(read_volume(path).grid)
        assert np.array_equal(result.to_nibabel().dataobj, np.asarray(nifti.dataobj) % 4)
        assert np.allclose(result.to_nibabel().affine, nifti.affine, atol=1e-3)
        difference = itk_image - sitk.Cast(result.to_sitk(), sitk.sitkInt16)  # ITK requires the same geometry
        assert np.array_equal(sitk.GetArrayFromImage(difference), ARRAY - ARRAY % 4)


def test_nibabel_scaling_forms_and_unsaved_changes(tmp_path, studies):
    image = nibabel.Nifti1Image(ARRAY.T, AFFINE)
    image.set_qform(nibabel.affines.from_matvec(AFFINE[:3, :3], (25, 0, 0)), 1)
    image.header.set_slope_inter(2, 1)
    image.to_filename(tmp_path / "t2.nii")
    output = segment(t2=nibabel.load(tmp_path / "t2.nii")).to_nibabel()
    assert np.array_equal(studies[-1].scans["t2"].volume.array, 2 * ARRAY + 1)
    assert np.allclose([output.get_qform(), output.get_sform()], [image.get_qform(), AFFINE])
    moved = nibabel.Nifti1Image(ARRAY.T, AFFINE.copy())
    moved.affine[2, 3] = 40
    assert segment(t2=moved).to_nibabel().affine[2, 3] == 40


@pytest.mark.parametrize("convert", [lambda array: nibabel.Nifti1Image(array.T, AFFINE), sitk.GetImageFromArray])
def test_input_is_not_modified(studies, convert):
    array = np.where(ARRAY > 100, np.nan, ARRAY).astype(np.float32)
    segment(t2=convert(array), brain_mask=convert(np.ones(ARRAY.shape, np.uint8)))
    assert np.isnan(array).any()
    assert np.array_equal(studies[-1].scans["t2"].volume.array, np.nan_to_num(array))
    assert studies[-1].brain_mask.array.all()


def test_stack_and_mixed_inputs(tmp_path, studies):
    stack = np.stack([ARRAY, ARRAY + 1], axis=-1)
    for image in (nibabel.Nifti1Image(stack.transpose(2, 1, 0, 3), AFFINE), sitk.GetImageFromArray(stack)):
        segment(image, order=["FLAIR", "t2"])
        assert np.array_equal(studies[-1].scans["t2"].volume.array, ARRAY + 1)
    for name in ("t2", "flair"):
        nibabel.Nifti1Image(ARRAY.T, AFFINE).to_filename(tmp_path / f"{name}.nii")
    segment(tmp_path, t2=nibabel.Nifti1Image(ARRAY.T + 2, AFFINE))
    assert {name: scan.volume.array.min() for name, scan in studies[-1].scans.items()} == {"t2": 3, "flair": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"t2": ARRAY}, "`t2` has the type ndarray"),
        ({"t2": sitk.GetImageFromArray(ARRAY[0])}, "`t2` is a 2-D image"),
        ({"t2": nibabel.Nifti1Image(ARRAY * 1j, AFFINE)}, "complex numbers"),
        ({"t2": nibabel.Nifti1Image(np.stack([ARRAY] * 2, -1), AFFINE)}, "`t2` holds 2 volumes"),
        ({"study": nibabel.Nifti1Image(ARRAY, AFFINE)}, "`order` is"),
    ],
)
def test_invalid_image_rejected(studies, arguments, message):
    with pytest.raises(InputError, match=message):
        segment(**arguments)


def test_converted_mask_equals_saved_file(tmp_path):
    labels = Volume(np.array([0, 1, 2, 3, 5], np.uint8)[ARRAY % 5], Grid.create_canonical(ARRAY.shape, (3, 1, 1)))
    result = create_mask_result(labels)
    provenance = result.record.provenance
    provenance = replace(provenance, options=replace(provenance.options, enhancing_label=4))
    save_result(replace(result, record=replace(result.record, provenance=provenance)), str(tmp_path))
    image, saved = open_result(folder=str(tmp_path)).to_nibabel(), nibabel.load(tmp_path / "segmentation.nii.gz")
    assert np.array_equal(image.dataobj, saved.dataobj)
    assert np.allclose([image.get_qform(), image.get_sform()], [saved.get_qform(), saved.get_sform()])
