"""A small oblique DICOM study with its result, and the independent readers of the exports."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom

from GliomaSegLib.core.findings import Finding, FindingKind
from GliomaSegLib.core.labels import Region
from GliomaSegLib.core.provenance import PreprocessingStep, StepKind
from GliomaSegLib.core.scan_geometry import create_scan_geometries
from GliomaSegLib.core.sequences import SequenceName
from GliomaSegLib.core.study import Study
from GliomaSegLib.export.exporters import export_result
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.dicom_series import find_series
from GliomaSegLib.io.image_files import read_volumes, write_volume
from Testing.support.dicom import PROTOCOLS, write_series
from Testing.support.studies import create_mask_result, draw_spheres, sample_rigid_transform

DICOM_FORMATS = ("seg", "rtstruct", "sr")
GRID = Grid.create_canonical((12, 50, 45), (4, 0.9, 1.1)).apply_transform(
    sample_rigid_transform(np.random.default_rng(1), np.zeros(3), degrees=30)
)
CENTRE = GRID.get_corners().mean(axis=0)
MOTION = sample_rigid_transform(np.random.default_rng(2), CENTRE, degrees=8, max_shift_mm=5)
"""From the T2 to the T1ce."""


def create_centred_grid(shape, spacing):
    grid = Grid.create_canonical(shape, spacing)
    grid.affine[:3, 3] += CENTRE - grid.get_corners().mean(axis=0)
    return grid


T2_GRID = create_centred_grid((11, 48, 48), (5, 1.2, 1.2))


def draw_tumour(grid=GRID, centre=CENTRE):
    """Return a ring of edema around a ring of enhancing tumour around necrosis, and a cavity."""
    return draw_spheres(grid, (centre, 16, 2), (centre + 1, 11, 3), (centre + 1, 5, 1), (centre - 8, 4, 5))


def create_noise(grid, seed=0):
    return Volume(np.random.default_rng(seed).integers(1, 999, grid.shape), grid)


def create_study_result(scans, labels=None, **record_fields):
    """Return a result of `scans`, in which a T2 is registered by `MOTION`."""
    step = PreprocessingStep(StepKind.REGISTRATION, (SequenceName.T2,), 5.0, MOTION.tolist())
    study = Study(scans)
    return create_mask_result(
        labels or draw_tumour(scans[study.reference].volume.grid),
        sequences=list(scans),
        source_series=scans[study.reference].series_digest,
        scan_geometries=create_scan_geometries(study),
        **{"preprocessing_steps": [step]} | record_fields,
    )


def create_truncated_result(result, position_lps, *, is_erased):
    """Return `result` with lower bounds for WT and ET, caused by the tumour within 4 mm of `position_lps`."""
    grid = result.labels.grid
    is_truncated = (draw_spheres(grid, (position_lps, 4, 1)).array > 0) & (result.labels.array > 0)
    finding = Finding.from_voxels(FindingKind.END_OF_SCANS, "Truncated.", np.argwhere(is_truncated), grid)
    is_kept = draw_spheres(grid, (position_lps, 12 * is_erased, 1)).array == 0
    record = replace(result.record, findings=[finding], at_least=[Region.WT, Region.ET])
    return replace(result, record=record, labels=Volume(result.labels.array * is_kept, grid))


def write_scan(directory, sequence="t1ce", grid=GRID, **tags):
    files = write_series(create_noise(grid), directory / sequence, **PROTOCOLS[sequence] | tags)
    return find_series(files)[0].read()


def remove_scan_geometries(result):
    """Return `result` as release 0.1 stored it."""
    return replace(result, record=replace(result.record, scan_geometries={}))


def export_dicom(result, study_directory, format_name, **options):
    """Export beside `study_directory`, assert that dciodvfy finds no error, and return the dataset."""
    path = study_directory.parent / f"{format_name}.dcm"
    export_result(result, path, format=format_name, dicom_files=study_directory, overwrite=True, **options)
    report = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace").stderr.splitlines()
    assert {"Segmentation", "RTStructureSet", "Comprehensive3DSR"} & set(report)  # the IOD that it checked
    assert [line for line in report if "Error" in line] == []
    return pydicom.dcmread(path)


def run_dcmqi(program, *arguments):
    subprocess.run([Path(sys.executable).with_name(program), *arguments], check=True)


def read_seg(path, grid):
    """Return the mask of each non-empty segment on `grid`, by number, as dcmqi reads it."""
    run_dcmqi("segimage2itkimage", "--inputDICOM", path, "--outputDirectory", path.parent)
    volumes = {int(file.stem): read_volumes(file, any_size=True)[0] for file in path.parent.glob("?.nrrd")}
    return {number: resample_volume(volume, grid, nearest=True) > 0 for number, volume in volumes.items()}


def rasterize_rtstruct(path, grid):
    """Return the mask of each structure on `grid`, by name, as plastimatch reads it."""
    fixed_path, output_directory = path.with_name("fixed.nrrd"), path.with_name("structures")
    write_volume(Volume(np.zeros(grid.shape, np.uint8), grid), fixed_path)
    arguments = ["--input", path, "--fixed", fixed_path, "--output-prefix", output_directory, "--prefix-format", "nrrd"]
    subprocess.run(["plastimatch", "convert", *arguments], check=True)
    return {file.stem: read_volumes(file, any_size=True)[0].array > 0 for file in output_directory.iterdir()}
