import nibabel
import numpy as np
import pytest

from GliomaSegLib import ContentError, InputError
from GliomaSegLib.core.options import Options
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.image_files import read_volume
from GliomaSegLib.models.config import ModelConfig
from GliomaSegLib.pipeline import load_study, segment_loaded_study
from GliomaSegLib.validation.input_checks import check_inputs
from Testing.support.mistakes import MISTAKES
from Testing.support.studies import create_study


def segment_scans(scans, **options):
    return segment_loaded_study(
        load_study(create_study(scans), Options(**options)), ModelConfig.open(), Options(**options)
    )


@pytest.fixture(scope="module")
def patients(real_case):
    return [real_case(name)[0] for name in ("BraTS-GLI-00300-000", "BraTS2021_00008")]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistake_is_refused_with_its_sequence_and_cause(patients, mistake):
    make_mistake, message = MISTAKES[mistake]
    with pytest.raises(InputError, match=message):
        segment_scans(make_mistake(*patients))


def test_swap_is_offered_and_override_is_recorded_without_file_names(patients):
    swapped = MISTAKES["T2 and FLAIR swapped"][0](*patients)
    with pytest.raises(ContentError) as raised:
        segment_scans(swapped)
    assert raised.value.swap == ("t2", "flair")
    overridden = segment_scans(swapped, override_checks=True, method="fast").record.overridden_checks
    assert overridden == ["The T2 and the FLAIR look swapped. Exchange them."]


@pytest.mark.parametrize(
    ("sequences", "method", "message"),
    [
        (["t1", "t1ce"], "ensemble", "neither FLAIR nor T2"),
        (["flair"], "ensemble", "only one sequence"),
        (["t1ce", "t2", "flair"], "multiview", "needs all of"),
    ],
)
def test_too_few_sequences_are_refused(synthetic, sequences, method, message):
    with pytest.raises(InputError, match=message):
        segment_scans({name: synthetic[0][name] for name in sequences}, method=method)


def test_blank_volume_cannot_be_overridden(synthetic):
    with pytest.raises(InputError, match="blank"):
        segment_scans(MISTAKES["A blank volume"][0](synthetic[0], None), override_checks=True)


def test_head_that_fills_most_of_zeroed_background_is_no_label_map():
    grid = Grid.create_canonical((30, 60, 60), (3, 3, 3))
    head = np.random.default_rng(0).integers(100, 999, grid.shape) * (np.arange(60) > 25)
    assert list(check_inputs(create_study({"t1ce": Volume(head, grid)}))) == []


@pytest.mark.parametrize("oriented", [True, False])
def test_file_without_orientation_is_refused(tmp_path, oriented):
    array = np.random.default_rng(0).integers(1, 999, (40, 40, 40)).astype("<i2")
    nibabel.save(nibabel.Nifti1Image(array, np.eye(4) if oriented else None), tmp_path / "a.nii")
    axes = "space: LPS\nspace directions: (1,0,0) (0,1,0) (0,0,1)" if oriented else "spacings: 1 1 1"
    header = f"NRRD0004\ntype: short\ndimension: 3\nsizes: 40 40 40\n{axes}\nendian: little\nencoding: raw\n\n"
    (tmp_path / "b.nrrd").write_bytes(header.encode() + array.tobytes())
    study = create_study({"t1ce": read_volume(tmp_path / "a.nii"), "flair": read_volume(tmp_path / "b.nrrd")})
    assert ["no orientation" in failure.message for failure in check_inputs(study)] == [True, True] * (not oriented)


def test_binary_mask_given_as_scan_is_refused_with_both_causes(synthetic):
    scans = synthetic[0]
    mask = Volume((scans["t2"].array != 0).astype(np.uint8), scans["t2"].grid)
    with pytest.raises(InputError, match=r"(?s)T2 .* label map.*one value throughout"):
        segment_scans(scans | {"t2": mask})
