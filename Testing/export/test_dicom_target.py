from dataclasses import replace

import numpy as np
import pydicom
import pytest
from pydicom.uid import generate_uid

from GliomaSegLib import InputError
from GliomaSegLib.export.exporters import export_result
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.dicom_series import find_series
from Testing.export.helpers import (
    CENTRE,
    DICOM_FORMATS,
    GRID,
    MOTION,
    T2_GRID,
    create_noise,
    create_study_result,
    export_dicom,
    read_seg,
    remove_scan_geometries,
    write_scan,
)
from Testing.support.dicom import PROTOCOLS, write_series
from Testing.support.studies import permute_axes, sample_rigid_transform


def create_translation(offset):
    transform = np.eye(4)
    transform[:3, 3] = offset
    return transform


def move_scan(scan, transform):
    return replace(scan, volume=Volume(scan.volume.array, scan.volume.grid.apply_transform(transform)))


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("target") / "study"


@pytest.fixture(scope="module")
def scans(study_directory):
    """Series 20 to 22 are not inputs, and show no anatomy."""
    for number, tags in {20: {}, 21: {"FrameOfReferenceUID": generate_uid()}, 22: {"PatientID": "B"}}.items():
        write_series(create_noise(T2_GRID, number), study_directory, SeriesNumber=number, **tags)
    return {"t1ce": write_scan(study_directory), "t2": write_scan(study_directory, "t2", T2_GRID)}


@pytest.mark.parametrize("format_name", DICOM_FORMATS)
@pytest.mark.parametrize("is_old_result", [False, True])
@pytest.mark.parametrize(
    "transform",
    [
        create_translation((0.5, 0, 0)),
        create_translation(2 * GRID.affine[:3, 2]),
        sample_rigid_transform(np.random.default_rng(0), CENTRE, degrees=3, max_shift_mm=0),
    ],
    ids=["half a voxel", "two whole voxels", "rotation"],
)
def test_scan_moved_before_segmenting_refused(scans, study_directory, tmp_path, transform, is_old_result, format_name):
    result = create_study_result({"t1ce": move_scan(scans["t1ce"], transform)})
    result = remove_scan_geometries(result) if is_old_result else result
    with pytest.raises(InputError, match="no longer lies where the series 9"):
        export_result(result, tmp_path / "a.dcm", format=format_name, dicom_files=study_directory / "t1ce")
    assert not list(tmp_path.iterdir())


def test_mask_moved_after_segmenting_refused(scans, study_directory, tmp_path):
    result = create_study_result(scans)
    result = replace(result, labels=Volume(result.labels.array, GRID.apply_transform(create_translation((3, 0, 0)))))
    with pytest.raises(InputError, match="no longer lies"):
        export_result(result, tmp_path / "a.dcm", dicom_files=study_directory, series="t2")


def test_other_axis_order_accepted(scans, study_directory):
    scan = replace(scans["t1ce"], volume=permute_axes(scans["t1ce"].volume, (2, 0, 1), (1,)))
    result = create_study_result({"t1ce": scan})
    export_dicom(remove_scan_geometries(result), study_directory, "seg")
    assert np.array_equal(read_seg(study_directory.with_name("seg.dcm"), scan.volume.grid)[3], result.labels.array == 3)


@pytest.mark.parametrize(("series", "align", "transform"), [(20, "auto", np.eye(4)), (21, "t2", MOTION)])
def test_series_that_was_no_input(scans, study_directory, tmp_path, series, align, transform):
    result = create_study_result(scans if align == "t2" else {"t1ce": scans["t1ce"]})
    export_result(result, tmp_path / "a.dcm", dicom_files=study_directory, series=series, align=align)
    expected_labels = resample_volume(result.labels, T2_GRID.apply_transform(transform), nearest=True)
    assert np.array_equal(read_seg(tmp_path / "a.dcm", T2_GRID)[3], expected_labels == 3)


@pytest.mark.parametrize(
    ("series", "message"),
    [(21, "frame of reference"), (22, "another PatientID"), (23, "23.*series 20"), ("flair", "without a FLAIR")],
)
def test_unusable_series_refused(scans, study_directory, tmp_path, series, message):
    with pytest.raises(InputError, match=message):
        export_result(create_study_result(scans), tmp_path / "a.dcm", dicom_files=study_directory, series=series)


def test_old_result_names_remedy(scans, study_directory, tmp_path):
    result = remove_scan_geometries(create_study_result(scans))
    with pytest.raises(InputError, match=r"earlier release.*--series NUMBER --align t2"):
        export_result(result, tmp_path / "a.dcm", dicom_files=study_directory, series="t2")
    export_result(result, tmp_path / "a.dcm", dicom_files=study_directory, series=4, align="t2")
    expected_labels = resample_volume(result.labels, T2_GRID.apply_transform(MOTION), nearest=True)
    assert np.array_equal(read_seg(tmp_path / "a.dcm", T2_GRID)[3], expected_labels == 3)


def test_result_of_converted_series_matched_by_voxels(scans, study_directory, tmp_path):
    volume = permute_axes(scans["t1ce"].volume, (0, 1, 2), (1,))
    converted = replace(scans["t1ce"], volume=Volume(volume.array.astype(np.int16), volume.grid), series_digest=None)
    export_result(create_study_result({"t1ce": converted}), tmp_path / "a.dcm", dicom_files=study_directory)
    expected_uid = pydicom.dcmread(next((study_directory / "t1ce").iterdir())).SeriesInstanceUID
    assert pydicom.dcmread(tmp_path / "a.dcm").ReferencedSeriesSequence[0].SeriesInstanceUID == expected_uid
    other_result = create_study_result({"t1ce": replace(converted, volume=create_noise(GRID, 5))})
    with pytest.raises(InputError, match="T1ce is not among the given files"):
        export_result(other_result, tmp_path / "b.dcm", dicom_files=study_directory)


@pytest.mark.parametrize(("series", "echo_time"), [(None, 100), ("4a", 15)])
def test_references_only_chosen_echo(tmp_path, series, echo_time):
    series_uid = generate_uid()
    for seed, time in enumerate((15, 100)):
        tags = PROTOCOLS["t2"] | {"EchoTime": time, "InstanceNumber": seed + 1}
        for file in write_series(create_noise(GRID, seed), tmp_path / "study", **tags):
            image = pydicom.dcmread(file)
            image.SeriesInstanceUID = series_uid
            image.save_as(file)
    files = list((tmp_path / "study").iterdir())
    result = create_study_result({"t2": find_series(files)[1].read()}, preprocessing_steps=[])
    seg = export_dicom(result, tmp_path / "study", "seg", series=series)
    echo_times = {image.SOPInstanceUID: image.EchoTime for image in map(pydicom.dcmread, files)}
    references = seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence
    assert [echo_times[item.ReferencedSOPInstanceUID] for item in references] == [echo_time] * GRID.shape[0]
