import json

import highdicom as hd
import numpy as np
import pytest

from GliomaSegLib.analysis.lesions import measure_lesions
from GliomaSegLib.core.labels import Region
from Testing.export.helpers import (
    CENTRE,
    MOTION,
    T2_GRID,
    create_study_result,
    create_truncated_result,
    export_dicom,
    run_dcmqi,
    write_scan,
)


def read_groups(path):
    """Return the measurement groups by tracking identifier, as dcmqi reads them."""
    run_dcmqi("tid1500reader", "--inputDICOM", path, "--outputMetadata", path.with_suffix(".json"))
    return {
        group["TrackingIdentifier"]: group
        for group in json.loads(path.with_suffix(".json").read_text())["Measurements"]
    }


def get_values(group):
    return {
        (item["quantity"]["CodeMeaning"], item["units"]["CodeValue"]): float(item["value"])
        for item in group["measurementItems"]
    }


@pytest.mark.parametrize("multiframe", [False, True])
def test_dcmqi_reads_values(tmp_path, multiframe):
    result = create_study_result({"t1ce": write_scan(tmp_path / "study", multiframe=multiframe)})
    export_dicom(result, tmp_path / "study", "sr")
    groups = read_groups(tmp_path / "sr.dcm")
    assert list(groups) == [*(region.display_name for region in Region), "Lesion 1"]
    for region in Region:
        assert get_values(groups[region.display_name]) == {("Volume", "mL"): result.volumes_ml[region]}
    (lesion,) = measure_lesions(result)
    assert get_values(groups["Lesion 1"]) == {
        ("Volume", "mL"): lesion.volumes_ml["ET"],
        ("Long axis", "mm"): round(lesion.diameters.longest_mm, 1),
        ("Short axis", "mm"): round(lesion.diameters.perpendicular_mm, 1),
    }


def test_diameters_in_coordinates_of_registered_series(tmp_path):
    study_directory = tmp_path / "study"
    result = create_study_result(
        {"t1ce": write_scan(study_directory), "t2": write_scan(study_directory, "t2", T2_GRID)}
    )
    report = export_dicom(result, study_directory, "sr", series="t2")
    line, _ = hd.sr.utils.find_content_items(report, value_type="SCOORD3D", recursive=True)
    ends = np.reshape(line.GraphicData, (2, 3)) @ MOTION[:3, :3].T + MOTION[:3, 3]
    assert ends == pytest.approx(np.array(measure_lesions(result)[0].diameters.longest_lps), abs=1e-3)


def test_caveats_without_t1ce(tmp_path):
    scans = {"flair": write_scan(tmp_path / "study", "flair")}
    result = create_study_result(scans, at_least=list(Region), overridden_checks=["It is rotated by 50°."])
    report = export_dicom(result, tmp_path / "study", "sr")
    assert list(read_groups(tmp_path / "sr.dcm")) == ["Whole tumour (lower bound)", "Lesion 1 (lower bound)"]
    texts = [item.TextValue for item in hd.sr.utils.find_content_items(report, value_type="TEXT", recursive=True)]
    assert {"Overridden: It is rotated by 50 degrees.", "Mask: automatic, not reviewed."} <= set(texts)


@pytest.mark.parametrize(("is_erased", "expected_count"), [(False, 3), (True, 0)])
def test_lower_bounds_follow_edit(tmp_path, is_erased, expected_count):
    result = create_study_result({"t1ce": write_scan(tmp_path / "study")})
    export_dicom(create_truncated_result(result, CENTRE + 8, is_erased=is_erased), tmp_path / "study", "sr")
    assert sum("lower bound" in name for name in read_groups(tmp_path / "sr.dcm")) == expected_count
