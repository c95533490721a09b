import numpy as np
import pytest

from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.resampling import (
    compensate_blur,
    get_sitk_grid,
    is_same_lattice,
    resample_volume,
    to_sitk_image,
)
from GliomaSegLib.imaging.volume import Volume
from Testing.support.studies import sample_grid, sample_rigid_transform


def compute_voxel_centres(grid):
    return grid.index_to_lps(np.moveaxis(np.indices(grid.shape), 0, -1))


@pytest.mark.parametrize("seed", range(25))
def test_interpolation_preserves_ramp(seed):
    rng = np.random.default_rng(seed)
    grid, slope = sample_grid(rng), rng.normal(size=3)
    fine_grid = (
        grid.crop(tuple(slice(1, size - 1) for size in grid.shape)).to_canonical_orientation().change_spacing(0.45)
    )
    assert not is_same_lattice(grid, fine_grid)
    assert np.allclose(
        resample_volume(Volume(compute_voxel_centres(grid) @ slope, grid), fine_grid),
        compute_voxel_centres(fine_grid) @ slope,
        atol=1e-2,
    )


@pytest.mark.parametrize("seed", range(25))
def test_sitk_round_trip(seed):
    grid = sample_grid(np.random.default_rng(seed))
    image = to_sitk_image(Volume(np.zeros(grid.shape), grid))
    assert get_sitk_grid(image).matches(grid)
    assert np.allclose(image.TransformIndexToPhysicalPoint((3, 2, 1)), grid.index_to_lps(np.array([1, 2, 3])))


@pytest.mark.parametrize("seed", range(5))
def test_compensated_interpolation_preserves_contrast(seed):
    rng, grid = np.random.default_rng(seed), Grid.create_canonical((40, 40, 40))
    centre, frequencies = grid.get_corners().mean(axis=0), rng.uniform(0.5, 0.9, 3)
    target = grid.crop((slice(12, 28),) * 3).apply_transform(sample_rigid_transform(rng, centre, 20, 1))
    volume = Volume(5 + np.sin(compute_voxel_centres(grid) @ frequencies), grid)
    assert resample_volume(volume, target).std() < 0.93 * volume.array.std()
    assert resample_volume(compensate_blur(volume, target), target).std() == pytest.approx(volume.array.std(), rel=0.03)


def test_compensation_spares_background_copied_axes_and_thick_slices():
    grid = Grid.create_canonical((8, 8, 8), (5, 1, 1))
    array = np.pad(np.random.default_rng(0).uniform(1, 2, (6, 6, 1)).repeat(6, axis=2), 1)
    target = grid.change_spacing((1, 1, 0.7))
    assert np.allclose(compensate_blur(Volume(array, grid), target).array, array)


@pytest.mark.parametrize("seed", range(10))
def test_small_target_equals_crop_of_large_one(seed):
    rng, grid = np.random.default_rng(seed), Grid.create_canonical((30, 30, 30))
    volume = Volume(rng.random(grid.shape), grid)
    target = grid.apply_transform(sample_rigid_transform(rng, grid.get_corners().mean(axis=0), 30, 5))
    box = tuple(slice(start, start + 8) for start in rng.integers(0, 22, 3))
    assert np.allclose(resample_volume(volume, target.crop(box)), resample_volume(volume, target)[box], atol=1e-5)
