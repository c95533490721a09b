import numpy as np
import pytest

from GliomaSegLib import InputError
from GliomaSegLib.imaging.overlap import compute_dice
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.preprocessing.preprocessor import preprocess_study
from Testing.support.studies import (
    add_skull,
    compute_registration_error,
    create_study,
    permute_axes,
    sample_rigid_transform,
    simulate_rescan,
)


@pytest.fixture(scope="module")
def baseline(synthetic):
    return preprocess_study(create_study(synthetic[0]))


def test_prepared_study_needs_no_step(baseline):
    assert (baseline.steps, baseline.mismatched_sequences) == ([], [])
    assert np.allclose(
        [(image[baseline.brain].mean(), image[baseline.brain].std()) for image in baseline.images], (0, 1), atol=0.05
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda v: permute_axes(v, (2, 0, 1), (0, 2)),
        lambda v: Volume(v.array * 1e-6, v.grid),
        lambda v: Volume(v.array * np.float32(7) - 4000, v.grid),
        lambda v: Volume(np.where(v.array == 0, np.nan, v.array), v.grid),
    ],
    ids=["axes", "scale", "offset", "nan background"],
)
def test_how_scans_are_stored_does_not_reach_networks(synthetic, baseline, change):
    preprocessed = preprocess_study(create_study({name: change(volume) for name, volume in synthetic[0].items()}))
    assert preprocessed.grid.matches(baseline.grid)
    assert np.allclose(preprocessed.images, baseline.images, atol=1e-3)


@pytest.mark.parametrize("axis", range(3))
def test_moved_thick_scan_is_registered_to_within_millimetre(synthetic, axis):
    scans = synthetic[0]
    motion = sample_rigid_transform(np.random.default_rng(axis), scans["t2"].grid.get_corners().mean(axis=0))
    preprocessed = preprocess_study(
        create_study({"t1ce": scans["t1ce"], "t2": simulate_rescan(scans["t2"], motion, axis, 4)})
    )
    assert [step.kind for step in preprocessed.steps] == ["registration", "resampling"]
    assert compute_registration_error(preprocessed.steps, "t2", motion, scans["t2"]) < 1


def test_sequence_that_moved_inside_shared_mask_is_put_right(real_case):
    preprocessed = preprocess_study(create_study(real_case("brats_tcia_pat222_2")[0]))
    assert [(step.kind, step.sequences) for step in preprocessed.steps] == [("registration", ("t2",))]
    assert not preprocessed.mismatched_sequences


def test_skull_stripping_keeps_large_tumour_at_surface(real_case):
    volumes, reference = real_case("Brats18_TCIA10_637_1")
    preprocessed = preprocess_study(create_study({"t1ce": add_skull(volumes["t1ce"]), "flair": volumes["flair"]}))
    brain = resample_volume(Volume(preprocessed.brain, preprocessed.grid), reference.grid, nearest=True)
    assert "skull stripping" in [step.kind for step in preprocessed.steps]
    assert brain[reference.array > 0].mean() > 0.99
    assert compute_dice(brain, volumes["t1ce"].array != 0) > 0.95


def test_bias_correction_flattens_shaded_scan(synthetic, baseline):
    t1 = synthetic[0]["t1"]
    shaded = create_study(
        {"t1": Volume(t1.array * np.linspace(0.85, 1.15, t1.grid.shape[2]), t1.grid), "t2": synthetic[0]["t2"]}
    )
    plain, corrected = (
        preprocess_study(shaded, bias_correction=on).images[0] - baseline.images[0] for on in (False, True)
    )
    assert np.abs(corrected).mean() < 0.6 * np.abs(plain).mean()


def test_wrong_voxel_size_is_named(synthetic):
    shrunken = {
        name: Volume(v.array, v.grid.apply_transform(np.diag([0.2, 0.2, 0.2, 1]))) for name, v in synthetic[0].items()
    }
    with pytest.raises(InputError, match="voxel size"):
        preprocess_study(create_study(shrunken))
