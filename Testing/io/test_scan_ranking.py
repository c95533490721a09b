from unittest.mock import Mock

import pytest

from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.io.acquisition import Acquisition
from GliomaSegLib.io.scan_ranking import select_scans
from GliomaSegLib.io.sequence_names import parse_contrast, parse_sequence

THICK = Grid.create_canonical((30, 256, 256), (5, 0.9, 0.9))
THIN = Grid.create_canonical((176, 256, 256))
COARSE = Grid.create_canonical((40, 64, 64), (4, 3.5, 3.5))
SLAB = Grid.create_canonical((40, 256, 256), (0.7, 0.7, 0.7))
NATIVE_LOGITS, CONTRAST_LOGITS = [5, 0, -3, -3], [0, 5, -3, -3]
GRADIENT = {"ScanningSequence": "GR"}


def create_scan(description, repetition_time=500, echo_time=10, grid=THICK, **tags):
    tags = {"ImageType": "ORIGINAL\\PRIMARY", "RepetitionTime": repetition_time, "EchoTime": echo_time} | tags
    return description, {keyword: str(value) for keyword, value in tags.items()}, grid


def select_numbers(*scans, classify=None):
    """The series are numbered from 1."""
    acquisitions = {
        number: Acquisition(
            name, parse_sequence(name), parse_contrast(name), tags | {"SeriesNumber": str(number)}, grid
        )
        for number, (name, tags, grid) in enumerate(scans, 1)
    }
    selection = select_scans(acquisitions, classify=classify)
    return selection.chosen | selection.ties


T1, T1CE, T2 = create_scan("AX T1"), create_scan("AX T1 POST"), create_scan("AX T2", 4000, 100)
FLAIR = create_scan("", 9000, 120, InversionTime=2500)
EXTRA_SCANS = {
    "reformat": create_scan("AX T1 POST_MPR_cor", grid=THIN, ImageType="DERIVED\\PRIMARY\\MPR"),
    "unnamed reformat": create_scan("", grid=THIN, ImageType="DERIVED\\SECONDARY"),
    "uncorrected copy": create_scan("AX T1 POST_ND"),
    "calibration": create_scan("ASSET calibration", 150, 2.1, THIN, **GRADIENT),
    "unnamed calibration": create_scan("", 150, 2.1, COARSE, **GRADIENT),
    "SmartBrain": create_scan("SmartBrain", 5.5, 1.7, THIN, **GRADIENT),
    "AAHScout": create_scan("AAHScout", 5.5, 1.4, THIN, **GRADIENT),
    "unnamed scout": create_scan("", 3.15, 1.4, THIN, **GRADIENT),
    "field map": create_scan("gre_field_mapping", 400, 4.9, THIN, **GRADIENT),
    "CISS": create_scan("t2_ci3d_tra_iso", 5.5, 2.5, THIN, **GRADIENT),
    "FIESTA": create_scan("Ax FIESTA-C", 6, 2.5, THIN, **GRADIENT),
    "unnamed FIESTA": create_scan("", 6, 2.5, THIN, FlipAngle=55, **GRADIENT),
    "MRA": create_scan("MRA COW", 22, 3.5, THIN, **GRADIENT),
    "unnamed MRA": create_scan("", 22, 3.5, THIN.change_spacing(0.6), FlipAngle=18, **GRADIENT),
    "Dixon fat": create_scan("t1_vibe_dixon_tra_KM_F", 6, 2.5, THIN, **GRADIENT),
    "subtraction": create_scan("T1 POST_SUB_tra", grid=THIN),
    "tagged subtraction": create_scan("T1 POST", grid=THIN, ImageType="ORIGINAL\\PRIMARY\\SUBTRACT"),
    "Philips subtraction": create_scan("sSubtractie", grid=THIN),
    "unnamed SWI without an echo time": create_scan("", 31, 0, THIN, AcquisitionContrast="T1", **GRADIENT),
    "slab": create_scan("T1 POST sella", grid=SLAB),
    "STIR": create_scan("", 5000, 70, THIN, InversionTime=180),
    "phase": create_scan("T1 POST", grid=THIN, ImageType="ORIGINAL\\PRIMARY\\P"),
}


@pytest.mark.parametrize("name", EXTRA_SCANS)
def test_extra_series_not_chosen(name):
    classify = Mock()
    chosen = select_numbers(T1, T2, FLAIR, T1CE, EXTRA_SCANS[name], classify=classify)
    assert chosen == {"t1": 1, "t2": 2, "flair": 3, "t1ce": 4}
    classify.assert_not_called()


@pytest.mark.parametrize(
    ("scan", "expected"),
    [
        (create_scan("", 1300, 110), "t2"),
        (create_scan("T1", 4000, 100), "t2"),
        (create_scan("", 2000, 20, InversionTime=800), "t1"),
        (create_scan("", 4800, 300, ScanningSequence="IR"), "flair"),
        (create_scan("", 7, 3, ScanningSequence="RM"), "t1"),
        (create_scan("T1 +C STEREOTACTIC LOCALIZER"), "t1ce"),
        (create_scan("AX POST GAD", "", ""), "t1ce"),
        (create_scan("T1", ContrastBolusAgent="NONE"), "t1"),
    ],
)
def test_single_scan(scan, expected):
    assert select_numbers(scan) == {expected: 1}


def test_unnamed_scan_after_injection_is_t1ce():
    volume = create_scan("", 2300, 3, THIN, InversionTime=900)
    assert select_numbers(T1, T1CE, volume) == {"t1": 1, "t1ce": 3}
    assert select_numbers(T1, create_scan("FLAIR +C", 9000, 120), volume) == {"t1": 1, "flair": 2, "t1ce": 3}


def test_time_precedes_number_across_midnight():
    scans = [
        create_scan("T1", grid=THIN, AcquisitionTime="000500"),
        create_scan("T1 Gd", AcquisitionTime="235900"),
        create_scan("T1", AcquisitionTime="234000"),
    ]
    assert select_numbers(*scans) == {"t1": 3, "t1ce": 1}


def test_agent_on_every_series():
    tags = {"ContrastBolusAgent": "Gadovist"}
    assert select_numbers(create_scan("T1", **tags), create_scan("T1 KM", **tags)) == {"t1": 1, "t1ce": 2}
    tags["ContrastBolusStartTime"] = "101000"
    scans = [create_scan("", AcquisitionTime=time, **tags) for time in ("100500", "101500")]
    assert select_numbers(*scans) == {"t1": 1, "t1ce": 2}


@pytest.mark.parametrize("names", [("", ""), ("T1 post", "T1 pre")])
def test_image_decides_contrast(names):
    classify = {1: NATIVE_LOGITS, 2: CONTRAST_LOGITS}.get
    assert select_numbers(*map(create_scan, names), classify=classify) == {"t1": 1, "t1ce": 2}


def test_unknown_contrast_is_tie_without_classifier():
    assert select_numbers(T1, T1) == {"t1": [1, 2], "t1ce": [1, 2]}


def test_repeated_scan():
    classify = {2: CONTRAST_LOGITS, 3: CONTRAST_LOGITS}.get
    assert select_numbers(T1, T1CE, T1CE, classify=classify)["t1ce"] == [2, 3]
    assert select_numbers(T1, T1CE, T1CE, classify={2: NATIVE_LOGITS, 3: CONTRAST_LOGITS}.get)["t1ce"] == 3
    assert select_numbers(T1, T1CE, create_scan("AX T1 POST repeat"))["t1ce"] == 3
