"""Studies that gave a wrong result with status 0: rotated, mirrored, shaded, badly masked or misnamed."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from GliomaSegLib import ContentError
from GliomaSegLib.analysis.lesions import measure_lesions
from GliomaSegLib.core.options import Options
from GliomaSegLib.core.provenance import PreprocessingStep, StepKind
from GliomaSegLib.imaging.bounding_box import find_bounding_box
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.similarity import group_by_similarity
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.image_files import read_volume
from GliomaSegLib.io.source_discovery import find_sources
from GliomaSegLib.models.config import ModelConfig
from GliomaSegLib.pipeline import load_study, segment_loaded_study
from GliomaSegLib.preprocessing.brain_extraction import remove_background
from GliomaSegLib.preprocessing.coregistration import group_in_any_plane
from GliomaSegLib.preprocessing.coverage import Coverage
from GliomaSegLib.preprocessing.preprocessor import preprocess_study
from GliomaSegLib.preprocessing.shading import estimate_shading
from GliomaSegLib.preprocessing.surface_lesions import extend_over_lesions
from GliomaSegLib.preprocessing.working_grid import UPRIGHT_AXES, compute_angle_degrees, create_posed_grid, get_axes
from GliomaSegLib.validation.brain_mask_check import check_brain_mask
from GliomaSegLib.validation.input_checks import check_inputs
from Testing.support.rotation import rotate_head
from Testing.support.studies import apply_gain, create_study, draw_spheres, get_volumes, sample_grid

FAST = Options(method="fast")


def segment_volumes(volumes, options=FAST, accepted_checks=(), **study_fields):
    loaded = load_study(create_study(volumes, **study_fields), options)
    return segment_loaded_study(loaded, ModelConfig.open(), options, accepted_checks=accepted_checks)


def get_failure_ids(volumes, **keywords):
    with pytest.raises(ContentError) as raised:
        segment_volumes(volumes, **keywords)
    return [failure.id for failure in raised.value.failures]


def transform_volume(volume, rotation_vector_degrees=(0, 0, 0), shift=(0, 0, 0)):
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = Rotation.from_rotvec(rotation_vector_degrees, degrees=True).as_matrix(), shift
    return Volume(volume.array, volume.grid.apply_transform(transform))


def tilt_stripped_brain(volume, rotation_degrees):
    rotated = rotate_head(volume, rotation_degrees)
    coverage = rotate_head(Volume(volume.array != 0, volume.grid), rotation_degrees).array
    return Volume(rotated.array / coverage.clip(min=0.5) * (coverage > 0.5), rotated.grid)


@pytest.fixture(scope="module")
def raw_scans(data):
    scans = get_volumes(find_sources(data / "clinical/TCGA-FG-6692").read())
    return {sequence: scans[sequence] for sequence in ("t1ce", "flair")}


@pytest.fixture(scope="module")
def raw_result(raw_scans):
    return segment_volumes(raw_scans)


@pytest.fixture(scope="module")
def raw_brain_mask(data):
    return read_volume(next((data / "clinical/reference").glob("*.nii.gz")))


@pytest.fixture(scope="module")
def stripped_case(real_case):
    return real_case("Brats18_CBICA_ALU_1")


@pytest.fixture(scope="module")
def stripped_result(stripped_case):
    return segment_volumes(stripped_case[0])


@pytest.mark.parametrize("rotation", [(0, 0, 45), (0, 0, 180), (40, 0, 0)])
def test_rotated_raw_head_gives_the_upright_volume_and_side(raw_scans, raw_result, rotation):
    result = segment_volumes({name: rotate_head(volume, rotation) for name, volume in raw_scans.items()})
    assert result.volumes_ml["WT"] == pytest.approx(raw_result.volumes_ml["WT"], rel=0.1)
    assert measure_lesions(result)[0].side == measure_lesions(raw_result)[0].side


def test_tilted_stripped_brain_gives_the_same_volumes_in_any_pose(stripped_case, stripped_result):
    volumes_ml = [
        segment_volumes(
            {name: tilt_stripped_brain(volume, rotation) for name, volume in stripped_case[0].items()}
        ).volumes_ml["WT"]
        for rotation in ((0, 0, 17), (0, 14, -9))
    ]
    assert volumes_ml[0] == pytest.approx(volumes_ml[1], rel=0.01)
    assert volumes_ml[0] == pytest.approx(stripped_result.volumes_ml["WT"], rel=0.05)


def test_tilted_brain_extends_past_a_short_t1ce(stripped_case):
    scans = {name: tilt_stripped_brain(stripped_case[0][name], (0, 0, 17)) for name in ("t1ce", "flair")}
    box = find_bounding_box(scans["t1ce"].array != 0)
    scans["t1ce"] = scans["t1ce"].crop((slice(box[0].start, box[0].stop - 35), *box[1:]))
    preprocessed = preprocess_study(create_study(scans))
    assert preprocessed.steps[-1].kind == StepKind.RESAMPLING
    assert preprocessed.brain.sum() == pytest.approx(np.count_nonzero(scans["flair"].array), rel=0.01)


def test_stripped_brain_with_a_rotated_header_gives_the_same_mask(stripped_case, stripped_result):
    result = segment_volumes({name: transform_volume(volume, (0, 0, 90)) for name, volume in stripped_case[0].items()})
    assert np.mean(result.labels.array != stripped_result.labels.array) < 1e-6
    assert measure_lesions(result)[0].side == "left"
    assert "rotated_head" in [finding.kind for finding in result.findings]


@pytest.mark.parametrize("seed", range(20))
def test_posed_grid_follows_the_head_and_covers_the_scan(seed):
    rng = np.random.default_rng(seed)
    grid, axes = sample_grid(rng), Rotation.random(rng=rng).as_matrix() @ UPRIGHT_AXES
    posed = create_posed_grid(
        [grid], axes, grid.get_corners().mean(axis=0)
    ) or grid.to_canonical_orientation().change_spacing(1.0)
    assert compute_angle_degrees(get_axes(posed), axes) <= 10
    assert posed.spacing == pytest.approx(1)
    indices = posed.lps_to_index(grid.get_corners())
    assert ((indices > -0.52) & (indices < np.array(posed.shape) - 0.48)).all()


@pytest.mark.parametrize("sequence", ["t1ce", "flair"])
def test_mirrored_raw_sequence_is_refused(raw_scans, raw_brain_mask, sequence):
    mirrored = Volume(raw_scans[sequence].array[:, :, ::-1], raw_scans[sequence].grid)
    failure_ids = get_failure_ids(raw_scans | {sequence: mirrored}, brain_mask=raw_brain_mask)
    assert "mirrored:flair" in failure_ids  # of two scans, the one that is not the reference is named


@pytest.mark.parametrize("fault", ["shifted", "half", "whole head", "eroded", "box"])
def test_impossible_brain_mask_is_refused(raw_scans, raw_brain_mask, fault):
    array, grid = raw_brain_mask.array > 0, raw_brain_mask.grid
    box = np.zeros_like(array)
    box[find_bounding_box(array)] = True
    mask = {
        "shifted": lambda: transform_volume(raw_brain_mask, shift=(0, 25, 0)),
        "half": lambda: Volume(array & (np.arange(grid.shape[2]) > grid.shape[2] / 2), grid),
        "whole head": lambda: Volume(np.ones_like(array), grid),
        "eroded": lambda: Volume(ndimage.distance_transform_edt(array, grid.spacing) > 12, grid),
        "box": lambda: Volume(box, grid),
    }[fault]()
    assert (
        check_brain_mask(preprocess_study(create_study(raw_scans, brain_mask=mask)), is_supplied=True)[0].id
        == "brain_mask"
    )


def test_valid_supplied_mask_is_accepted_and_its_holes_are_filled(raw_scans, raw_brain_mask, raw_result):
    tumour = resample_volume(raw_result.labels, raw_brain_mask.grid, nearest=True) > 0
    hole = tumour & ndimage.binary_erosion(raw_brain_mask.array > 0, iterations=2)
    result = segment_volumes(raw_scans, brain_mask=Volume((raw_brain_mask.array > 0) & ~hole, raw_brain_mask.grid))
    assert PreprocessingStep(StepKind.SUPPLIED_BRAIN_MASK) in result.record.preprocessing_steps
    assert result.volumes_ml["WT"] == pytest.approx(raw_result.volumes_ml["WT"], rel=0.1)


def test_shifted_mask_of_a_stripped_study_is_refused(stripped_case):
    t1 = stripped_case[0]["t1"]
    mask = transform_volume(Volume(t1.array != 0, t1.grid), shift=(10, 0, 0))
    assert get_failure_ids(stripped_case[0], brain_mask=mask) == ["brain_mask"]


def test_brain_mask_grows_over_a_surface_lesion_and_stops_at_the_skull():
    grid = Grid.create_canonical((100, 100, 100))
    brain, mask, skull = (draw_spheres(grid, ((50, 50, 50), radius, 1)).array > 0 for radius in (40, 37, 45))
    lesion = (draw_spheres(grid, ((82, 50, 50), 14, 1)).array > 0) & brain
    extended = extend_over_lesions(mask, np.select([lesion, brain, skull], [200, 100, 20], 300))
    assert mask[lesion].mean() < 0.85
    assert extended[lesion].mean() > 0.99
    assert not (extended & ~skull).any()
    assert np.array_equal(extended[:, :, :50], mask[:, :, :50])


@pytest.mark.parametrize("seed", range(3))
def test_shading_estimate_recovers_an_added_gain(synthetic, seed):
    image, slopes = synthetic[0]["t1"].array, np.random.default_rng(seed).uniform(-0.5, 0.5, 3)
    gain = np.exp(np.tensordot(slopes, np.indices(image.shape), 1) / 70)
    before, after = (estimate_shading(array, image != 0) for array in (image, image * gain))
    assert after.slopes - before.slopes == pytest.approx(slopes, abs=0.02)


def test_strong_shading_is_corrected_by_default_and_a_clean_study_is_unchanged(stripped_case, stripped_result):
    result = segment_volumes({name: apply_gain(volume, 2, 1.7, 0.6) for name, volume in stripped_case[0].items()})
    assert stripped_result.record.preprocessing_steps == []
    assert result.volumes_ml["ET"] == pytest.approx(stripped_result.volumes_ml["ET"], rel=0.1)


def test_contrast_scan_named_t1_is_used_as_t1ce_unless_the_user_assigned_it(stripped_case, stripped_result):
    scans = stripped_case[0]
    misnamed = {"t1": scans["t1ce"], "t2": scans["t2"], "flair": scans["flair"]}
    result = segment_volumes(misnamed)
    assert (result.record.sequences, result.findings[0].kind) == (["t1ce", "t2", "flair"], "reassigned_sequence")
    assert result.volumes_ml["TC"] == pytest.approx(stripped_result.volumes_ml["TC"], rel=0.15)
    assert get_failure_ids(misnamed, explicit_sequences=frozenset({"t1"})) == ["has_contrast:t1"]
    assert segment_volumes(misnamed | {"t1": scans["t1"]}).record.sequences == ["t1", "t2", "flair"]


def test_scan_named_t2_that_is_none_is_left_out_unless_the_user_assigned_it(stripped_case):
    scans = stripped_case[0]
    misnamed = {"t1ce": scans["t1ce"], "t2": scans["t1"], "flair": scans["flair"]}
    result = segment_volumes(misnamed)
    assert result.record.sequences == ["t1ce", "flair"]
    assert result.unused_inputs == {"t2 file": "the image is not T2-weighted"}
    assert get_failure_ids(misnamed, explicit_sequences=frozenset({"t2"})) == ["wrong_weighting:t2"]


def test_all_failures_are_raised_together_and_an_override_covers_only_its_own(stripped_case):
    scans = stripped_case[0]
    faulty = scans | {
        "t2": scans["flair"],
        "flair": scans["t2"],
        "t1": Volume(scans["t1"].array, scans["t1"].grid, False),
    }
    expected = ["no_orientation:t1", "swapped:t2:flair"]
    assert get_failure_ids(faulty, accepted_checks=expected[:1]) == expected
    assert len(segment_volumes(faulty, accepted_checks=expected).record.overridden_checks) == 2


def test_sole_ring_lesion_of_a_millilitre_is_kept(stripped_case):
    scans, reference = stripped_case
    offset = np.argwhere(np.isin(reference.array, (1, 3))).mean(axis=0) - 3 * np.array([98, 110, 145])

    def shrink(array, order=1):
        return ndimage.affine_transform(array.astype(np.float32), [3, 3, 3], offset, order=order)

    weight, volumes = ndimage.gaussian_filter(shrink(ndimage.maximum_filter(reference.array, 3) > 0), 0.7), {}
    for name, volume in scans.items():
        healthy = np.concatenate([volume.array[..., :120], volume.array[..., 119::-1]], axis=2)
        volumes[name] = Volume(healthy + (shrink(volume.array) - healthy) * weight, volume.grid)
    assert (segment_volumes(volumes, Options()).labels.array[weight > 0.5] > 0).sum() > 100


def test_rounding_noise_around_a_standardized_brain_is_background(stripped_case):
    t1 = stripped_case[0]["t1"]
    brain, noise = t1.array != 0, np.random.default_rng(0).normal(0, 1e-6, t1.grid.shape)
    standardized = (t1.array - t1.array[brain].mean()) / t1.array[brain].std()
    volume = Volume(np.where(brain, standardized, noise).astype(np.float32), t1.grid)
    assert list(check_inputs(create_study({"t1ce": volume}))) == []
    assert np.mean((remove_background(volume).array != 0) != brain) < 1e-4


@pytest.mark.parametrize("phase", range(7))
def test_whole_brain_in_thick_sagittal_slices_is_not_cut_but_half_of_it_is(stripped_case, phase):
    t1 = stripped_case[0]["t1"]
    array = ndimage.uniform_filter1d((t1.array != 0).astype(np.float32), 5, 2)[..., phase::7] > 0.5
    volume = Volume(array, Grid.create_canonical(array.shape, (1, 1, 7)))
    z, y, x = find_bounding_box(array)
    assert Coverage.from_volume(volume.crop((z, y, x))).truncated_faces == ()
    assert Coverage.from_volume(volume.crop((z, y, slice(x.start + 4, x.stop)))).truncated_faces == ((2, 0),)


def test_constant_padding_in_the_brain_counts_as_missing(stripped_case):
    scans, flair = stripped_case[0], stripped_case[0]["flair"]
    is_outside_scan = np.arange(flair.grid.shape[1])[:, None] > 130
    studies = [
        create_study(
            scans
            | {"flair": Volume(np.where(is_outside_scan, padding, flair.array + 2) * (flair.array != 0), flair.grid)}
        )
        for padding in (0, 1)
    ]
    assert list(check_inputs(studies[1])) == []
    assert np.array_equal(preprocess_study(studies[0]).images, preprocess_study(studies[1]).images)


def test_similarity_in_one_plane_links_two_scans():
    rng = np.random.default_rng(0)
    first, second = (ndimage.gaussian_filter(rng.normal(size=(80, 80)), 2) for _ in range(2))
    # The profile is constant within each axial slice, so only the other planes show it.
    profile = 50 * ndimage.gaussian_filter1d(rng.normal(size=80), 2)[:, None, None]
    images = {"t1": 100 + profile + first, "t1ce": 100 + profile + second}
    assert len(group_by_similarity(images)) == 2
    assert group_in_any_plane(images) == [{"t1", "t1ce"}]
