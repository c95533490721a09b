import nibabel
import numpy as np
import pytest
from scipy import ndimage

from GliomaSegLib import InputError
from GliomaSegLib.cli import run_command
from GliomaSegLib.core.study import Scan
from GliomaSegLib.export.directories import export_aligned_scans
from GliomaSegLib.export.exporters import export_result
from GliomaSegLib.imaging.overlap import compute_dice
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.image_files import read_volume, write_volume
from GliomaSegLib.io.result_directory import open_result, save_result
from Testing.export.helpers import (
    CENTRE,
    GRID,
    MOTION,
    T2_GRID,
    create_centred_grid,
    create_noise,
    create_study_result,
    draw_tumour,
    remove_scan_geometries,
    write_scan,
)
from Testing.support.studies import create_mask_result, draw_spheres


def write_scans(directory, **grids):
    directory.mkdir()
    for seed, (sequence, grid) in enumerate(grids.items()):
        write_volume(create_noise(grid, seed), directory / f"{sequence}.nii.gz")
    return {sequence: Scan(read_volume(directory / f"{sequence}.nii.gz"), sequence) for sequence in grids}


def compute_centroid_in_mask_space(path, transform):
    mask = read_volume(path)
    return mask.grid.apply_transform(transform).index_to_lps(np.argwhere(mask.array).mean(axis=0))


@pytest.mark.parametrize("grid", ["t2", "study/t2.nii.gz"])
def test_mask_follows_registered_scan(tmp_path, monkeypatch, grid):
    monkeypatch.chdir(tmp_path)
    scans = write_scans(tmp_path / "study", t1ce=GRID, t2=T2_GRID, flair=T2_GRID)
    save_result(create_study_result(scans, draw_spheres(GRID, (CENTRE, 12, 2))), tmp_path / "out")
    assert run_command(["export", "out", "mask.nii.gz", "mask.seg.nrrd", "--grid", grid]) == 0
    for name in ("mask.nii.gz", "mask.seg.nrrd"):
        assert compute_centroid_in_mask_space(tmp_path / name, MOTION) == pytest.approx(CENTRE, abs=0.5)
        assert compute_centroid_in_mask_space(tmp_path / name, np.eye(4)) != pytest.approx(CENTRE, abs=2)
    mask, scan = nibabel.load("mask.nii.gz"), nibabel.load("study/t2.nii.gz")
    assert mask.shape == scan.shape
    assert np.allclose([mask.get_qform(), mask.get_sform()], [scan.get_qform(), scan.get_sform()], atol=1e-4)


def test_blank_image_on_grid_of_two_scans(tmp_path):
    scans = write_scans(tmp_path / "study", t1ce=GRID, t2=T2_GRID, flair=T2_GRID)
    result, path = create_study_result(scans, draw_spheres(GRID, (CENTRE, 12, 2))), tmp_path / "mask.nii.gz"
    write_volume(Volume(np.zeros(T2_GRID.shape, np.uint8), T2_GRID), tmp_path / "map.nrrd")
    with pytest.raises(InputError, match="--align t2 or flair"):
        export_result(result, path, grid=tmp_path / "map.nrrd")
    for align, transform in (("t2", MOTION), ("flair", np.eye(4)), ("header", np.eye(4))):
        export_result(result, path, grid=tmp_path / "map.nrrd", align=align, overwrite=True)
        assert compute_centroid_in_mask_space(path, transform) == pytest.approx(CENTRE, abs=0.5)


@pytest.mark.parametrize("has_moved", [False, True])
def test_other_scan_registered_only_if_head_moved(tmp_path, has_moved):
    grid = create_centred_grid((90, 90, 90), (1, 1, 1))
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(45, 45, 45)), 2)
    texture = resample_volume(Volume(texture / texture.std(), grid.change_spacing(2.0)), grid)
    labels = draw_tumour(grid)
    result = create_mask_result(labels, sequences=["t1ce"])
    brain = result.layers["brain"].array
    result.layers["t1ce"].array[:] = np.clip(120 + 25 * texture, 1, 255) * brain
    transform = MOTION if has_moved else np.eye(4)
    scan_grid = create_centred_grid((34, 70, 70), (3, 1.5, 1.5))
    moved_grid = scan_grid.apply_transform(transform)
    write_volume(
        Volume(resample_volume(Volume((500 - 90 * texture) * brain, grid), moved_grid), scan_grid), tmp_path / "adc.nii"
    )
    notes = export_result(result, tmp_path / "mask.nii", grid=tmp_path / "adc.nii")
    expected_mask = resample_volume(labels, moved_grid, nearest=True) == 3
    dice = compute_dice(read_volume(tmp_path / "mask.nii").array == 3, expected_mask)
    assert dice > 0.95 if has_moved else dice == 1
    assert ["was registered" in note for note in notes] == [True] * has_moved


def test_grid_refusals(tmp_path):
    result = create_study_result(write_scans(tmp_path / "study", t1ce=GRID, t2=T2_GRID))
    with pytest.raises(InputError, match=r"earlier release.*--grid FILE --align t2"):
        export_result(remove_scan_geometries(result), tmp_path / "a.nii", grid="t2")
    write_volume(create_noise(GRID.crop((slice(100, 112), slice(0, 9), slice(0, 9)))), tmp_path / "far.nii")
    with pytest.raises(InputError, match="entirely outside"):
        export_result(result, tmp_path / "a.nii", grid=tmp_path / "far.nii")
    with pytest.raises(InputError, match="was not replaced"):
        export_result(result, tmp_path / "far.nii", grid=tmp_path / "far.nii", overwrite=True)


@pytest.mark.parametrize("is_dicom", [False, True])
def test_aligned_scans_keep_intensities(tmp_path, is_dicom):
    study_directory, grids = tmp_path / "study", {"t1ce": GRID, "t2": T2_GRID}
    if is_dicom:
        scans = {sequence: write_scan(study_directory, sequence, grid) for sequence, grid in grids.items()}
    else:
        scans = write_scans(study_directory, **grids)
    save_result(create_study_result(scans), tmp_path / "out")
    command = ["export", tmp_path / "out", "--aligned-scans", tmp_path / "aligned", "--study", study_directory]
    assert run_command(list(map(str, command))) == 0
    t1ce, t2 = (read_volume(tmp_path / f"aligned/{sequence}_aligned.nii.gz") for sequence in grids)
    assert np.array_equal(t1ce.array, scans["t1ce"].volume.array)
    assert t2.grid.matches(GRID)
    source = scans["t2"].volume
    index = source.grid.apply_transform(MOTION).lps_to_index(GRID.index_to_lps(np.array([[6, 25, 22]])))
    assert t2.array[6, 25, 22] == pytest.approx(ndimage.map_coordinates(source.array, index.T, float, 1)[0], abs=0.05)


def test_aligned_scans_of_other_study_refused(tmp_path):
    save_result(create_study_result(write_scans(tmp_path / "study", t1ce=GRID, t2=T2_GRID)), tmp_path / "out")
    result = open_result(tmp_path / "out")
    write_volume(create_noise(T2_GRID, 9), tmp_path / "study/t2.nii.gz")
    with pytest.raises(InputError, match="this result's T2"):
        export_aligned_scans(result, tmp_path / "aligned", tmp_path / "study")
    with pytest.raises(InputError, match=r"earlier release.*--layers"):
        export_aligned_scans(remove_scan_geometries(result), tmp_path / "aligned", tmp_path / "study")


def test_segment_between_thick_slices_is_reported(tmp_path):
    fine_grid = create_centred_grid((21, 21, 21), (1, 1, 1))
    labels = draw_spheres(fine_grid, (CENTRE, 9, 2), (CENTRE + np.array([0, 0, 3]), 1, 3))
    scans = write_scans(tmp_path / "study", t1ce=fine_grid, flair=T2_GRID)
    (note,) = export_result(create_study_result(scans, labels), tmp_path / "mask.nii", grid="flair")
    assert note.startswith("'Enhancing tumour' is too small for the voxels of FLAIR")


def test_grid_of_dicom_series(tmp_path):
    scans = {"t1ce": write_scan(tmp_path), "t2": write_scan(tmp_path, "t2", T2_GRID)}
    result = create_study_result(scans, draw_spheres(GRID, (CENTRE, 12, 2)))
    assert export_result(result, tmp_path / "mask.nii", grid=tmp_path / "t2") == []
    assert compute_centroid_in_mask_space(tmp_path / "mask.nii", MOTION) == pytest.approx(CENTRE, abs=0.5)


def test_old_result_on_grid_of_reference(tmp_path):
    export_result(create_mask_result(draw_spheres(GRID, (CENTRE, 8, 2))), tmp_path / "a.nii", grid="t1ce")
    assert read_volume(tmp_path / "a.nii").grid.matches(GRID)
    with pytest.raises(InputError, match="earlier release"):  # the grid may have been extended to contain this tumour
        export_result(create_mask_result(draw_spheres(GRID, (CENTRE, 30, 2))), tmp_path / "b.nii", grid="t1ce")
