import numpy as np
import pydicom
import pytest
from scipy.spatial import KDTree

from GliomaSegLib.cli import run_command
from GliomaSegLib.export.exporters import export_result
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.io.result_directory import save_result
from Testing.export.helpers import (
    CENTRE,
    GRID,
    MOTION,
    T2_GRID,
    create_centred_grid,
    create_study_result,
    export_dicom,
    rasterize_rtstruct,
    write_scan,
)
from Testing.support.studies import draw_spheres

STRUCTURE_LABELS = {"NCR": [1], "ED": [2], "ET": [3], "Cavity": [5], "TC": [1, 3], "WT": [1, 2, 3]}


def get_contours(rtstruct):
    pairs = zip(rtstruct.StructureSetROISequence, rtstruct.ROIContourSequence, strict=True)
    return {roi.ROIName: item.get("ContourSequence", []) for roi, item in pairs}


@pytest.mark.parametrize(("series", "multiframe"), [(None, False), ("t2", True)])
def test_plastimatch_rasterizes_oblique_thick_slices(tmp_path, series, multiframe):
    study_directory = tmp_path / "study"
    grids = {"t1ce": GRID, "t2": T2_GRID}
    result = create_study_result(
        {name: write_scan(study_directory, name, grid, multiframe=multiframe) for name, grid in grids.items()}
    )
    rtstruct = export_dicom(result, study_directory, "rtstruct", series=series)
    sequence = "t2" if series else "t1ce"
    labels = resample_volume(result.labels, T2_GRID.apply_transform(MOTION) if series else GRID, nearest=True)
    masks = rasterize_rtstruct(tmp_path / "rtstruct.dcm", grids[sequence])
    assert masks.keys() == STRUCTURE_LABELS.keys()
    for name, values in STRUCTURE_LABELS.items():
        assert np.array_equal(masks[name], np.isin(labels, values)), name

    images = {image.SOPInstanceUID: image for image in map(pydicom.dcmread, (study_directory / sequence).iterdir())}
    normal = grids[sequence].affine[:3, 0] / grids[sequence].spacing[0]
    for contour in get_contours(rtstruct)["WT"]:
        (reference,) = contour.ContourImageSequence
        image = images[reference.ReferencedSOPInstanceUID]
        if multiframe:
            image = image.PerFrameFunctionalGroupsSequence[reference.ReferencedFrameNumber - 1].PlanePositionSequence[0]
        assert np.abs((np.reshape(contour.ContourData, (-1, 3)) - image.ImagePositionPatient) @ normal).max() < 1e-3


def test_margin_stays_inside_brain(tmp_path):
    grid = create_centred_grid((40, 48, 48), (1, 1, 1))
    labels = draw_spheres(grid, (CENTRE + 7, 7, 2), (CENTRE + 7, 4, 3), (CENTRE - 6, 2, 5))
    result = create_study_result({"t1ce": write_scan(tmp_path / "study", grid=grid, multiframe=True)}, labels)
    rtstruct = export_dicom(result, tmp_path / "study", "rtstruct", margin_mm=7.5)
    masks = rasterize_rtstruct(tmp_path / "rtstruct.dcm", grid)
    brain = resample_volume(result.layers["brain"], grid) > 0
    for name, values in (("TC_7.5mm", [3, 5]), ("WT_7.5mm", [2, 3, 5])):
        seeds = np.isin(labels.array, values)
        distances, _ = KDTree(np.argwhere(seeds)).query(
            np.moveaxis(np.indices(grid.shape), 0, -1), p=2, distance_upper_bound=8
        )
        assert ((distances <= 7.5) & ~brain).any()
        assert np.array_equal(masks[name], seeds | ((distances <= 7.5) & brain))
    types = [item.RTROIInterpretedType for item in rtstruct.RTROIObservationsSequence]
    assert types == ["", "", "", "CAVITY", "GTV", "GTV", "CTV", "CTV"]


def test_margin_under_slice_spacing_adds_slices(tmp_path):
    grid = create_centred_grid((11, 60, 60), (6, 1, 1))
    labels = draw_spheres(grid, (CENTRE, 5, 2))
    result = create_study_result({"flair": write_scan(tmp_path / "study", "flair", grid)}, labels)
    contours = get_contours(export_dicom(result, tmp_path / "study", "rtstruct", margin_mm=4))
    assert {name: len(items) for name, items in contours.items()} == {"WT": 1, "WT_4mm": 3}


def test_tumour_outside_series_is_reported(tmp_path):
    study_directory, slab = tmp_path / "study", GRID.crop((slice(6, 18), slice(0, 50), slice(0, 45)))
    result = create_study_result({"t1ce": write_scan(study_directory), "t1": write_scan(study_directory, "t1", slab)})
    (note,) = export_result(result, tmp_path / "a.rtstruct.dcm", dicom_files=study_directory, series="t1")
    assert note.startswith("50% of the mask lies outside series 3")
    assert (
        "lies outside the series"
        in pydicom.dcmread(tmp_path / "a.rtstruct.dcm").StructureSetROISequence[-1].ROIDescription
    )


def test_command(tmp_path):
    result = create_study_result({"t1ce": write_scan(tmp_path / "study")})
    save_result(result, tmp_path / "out")
    command = ["export", tmp_path / "out", tmp_path / "rt.dcm", "--format", "rtstruct", "--dicom", tmp_path / "study"]
    assert run_command([*map(str, command), "--margin", "5", "--series", "9"]) == 0
    assert list(get_contours(pydicom.dcmread(tmp_path / "rt.dcm"))) == [*STRUCTURE_LABELS, "TC_5mm", "WT_5mm"]
