from dataclasses import replace

import highdicom as hd
import numpy as np
import pydicom
import pytest

from GliomaSegLib.core.labels import LABEL_SCHEMA
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.dicom_series import find_series
from Testing.export.helpers import (
    GRID,
    MOTION,
    T2_GRID,
    create_noise,
    create_study_result,
    draw_tumour,
    export_dicom,
    read_seg,
    write_scan,
)
from Testing.support.dicom import PROTOCOLS, write_series
from Testing.support.studies import permute_axes


def assert_segments_equal(masks, labels):
    for number, label in enumerate((1, 2, 3, 5), 1):
        assert np.array_equal(masks[number], labels == label)


@pytest.mark.parametrize("case", ["slices reversed", "multiframe", "larger than series"])
def test_round_trip_with_dcmqi(tmp_path, case):
    source = permute_axes(create_noise(GRID), (0, 1, 2), (0,) if case == "slices reversed" else ())
    files = write_series(source, tmp_path / "study", multiframe=case == "multiframe", **PROTOCOLS["t1ce"])
    scan = find_series(files)[0].read()
    labels = draw_tumour(scan.volume.grid)
    if case == "larger than series":
        grid = scan.volume.grid.crop((slice(-4, 12), slice(-12, 50), slice(0, 45)))
        labels = draw_tumour(grid, scan.volume.grid.index_to_lps(np.array([1, 8, 22])))
    seg = export_dicom(create_study_result({"t1ce": scan}, labels), tmp_path / "study", "seg")
    assert_segments_equal(read_seg(tmp_path / "seg.dcm", labels.grid), labels.array)

    images = {image.SOPInstanceUID: image for image in map(pydicom.dcmread, files)}
    (series_reference,) = seg.ReferencedSeriesSequence
    assert {item.ReferencedSOPInstanceUID for item in series_reference.ReferencedInstanceSequence} == images.keys()
    assert series_reference.SeriesInstanceUID == pydicom.dcmread(files[0]).SeriesInstanceUID
    for frame in seg.PerFrameFunctionalGroupsSequence if case != "larger than series" else ():
        (reference,) = frame.DerivationImageSequence[0].SourceImageSequence
        image = images[reference.ReferencedSOPInstanceUID]
        if case == "multiframe":
            image = image.PerFrameFunctionalGroupsSequence[reference.ReferencedFrameNumber - 1].PlanePositionSequence[0]
        assert frame.PlanePositionSequence[0].ImagePositionPatient == pytest.approx(image.ImagePositionPatient)


def test_registered_series(tmp_path):
    study_directory = tmp_path / "study"
    result = create_study_result(
        {"t1ce": write_scan(study_directory), "t2": write_scan(study_directory, "t2", T2_GRID)}
    )
    export_dicom(result, study_directory, "seg", series="t2")
    expected_labels = resample_volume(result.labels, T2_GRID.apply_transform(MOTION), nearest=True)
    assert_segments_equal(read_seg(tmp_path / "seg.dcm", T2_GRID), expected_labels)


def test_colours_and_algorithm_types(tmp_path):
    result = create_study_result({"t1ce": write_scan(tmp_path / "study")})
    result = replace(result, automatic=Volume(np.zeros(GRID.shape, np.uint8), GRID)).mark_reviewed()
    seg = export_dicom(result, tmp_path / "study", "seg")
    for item, segment in zip(seg.SegmentSequence, LABEL_SCHEMA.rows, strict=True):
        colour = hd.color.CIELabColor.from_dicom_value(item.RecommendedDisplayCIELabValue).to_rgb()
        assert colour == pytest.approx(255 * np.array(segment.colour), abs=1)
    assert [item.SegmentAlgorithmType for item in seg.SegmentSequence] == ["SEMIAUTOMATIC"] * 3 + ["MANUAL"]
    assert seg.ContentDescription == "Edited, reviewed"


def test_seg_is_listed_as_one_series(tmp_path):
    export_dicom(create_study_result({"t1ce": write_scan(tmp_path / "study")}), tmp_path / "study", "seg")
    assert [series.label for series in find_series([tmp_path / "seg.dcm"])] == ["1009"]
