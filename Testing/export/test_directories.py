import nibabel
import numpy as np
import pytest

from GliomaSegLib import InputError
from GliomaSegLib.core.labels import Label
from GliomaSegLib.datasets.labelled_cases import find_labelled_cases
from GliomaSegLib.export.directories import export_layers, export_training_case
from GliomaSegLib.export.input_scans import read_registered_scans
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.image_files import read_volume
from Testing.support.studies import create_mask_result, draw_spheres


def test_training_case_requires_review(synthetic_result, tmp_path):
    with pytest.raises(InputError, match="networks' own"):
        export_training_case(synthetic_result, tmp_path / "case-1")
    export_training_case(synthetic_result.mark_reviewed(), tmp_path / "case-1")
    (case,) = find_labelled_cases(tmp_path)
    assert list(case.get_sources().scans) == ["t1", "t1ce", "t2", "flair"]
    assert np.count_nonzero(case.read_labels().array) == np.count_nonzero(synthetic_result.labels.array)


def test_subtraction_highlights_enhancement(synthetic, synthetic_result, tmp_path):
    export_layers(synthetic_result, tmp_path)
    difference = resample_volume(read_volume(tmp_path / "subtraction.nii.gz"), synthetic[1].grid)
    assert (
        np.median(difference[synthetic[1].array == Label.ET.value])
        > 2
        > 0.5
        > abs(np.median(difference[synthetic[1].array == Label.ED.value]))
    )


def test_training_case_keeps_tumour_outside_brain_grid(tmp_path):
    labels = draw_spheres(Grid.create_canonical((30, 30, 30)), ((15, 15, 24), 5, 2))
    brain = Volume(np.ones((20, 30, 30), np.uint8), Grid.create_canonical((20, 30, 30)))
    export_training_case(create_mask_result(labels, {"brain": brain}).mark_reviewed(), tmp_path / "case")
    mask, scan = (nibabel.load(tmp_path / f"case/case_{suffix}.nii.gz") for suffix in ("seg", "t2"))
    assert np.count_nonzero(mask.dataobj) == np.count_nonzero(labels.array)
    assert mask.shape == scan.shape


def test_segmented_scans_are_recognized(synthetic, synthetic_directory, synthetic_result):
    scans = read_registered_scans(synthetic_result, list(synthetic_directory.iterdir()))
    assert scans.keys() == synthetic[0].keys()
    assert np.array_equal(scans["flair"].array, synthetic[0]["flair"].array)
