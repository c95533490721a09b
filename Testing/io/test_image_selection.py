import json

import numpy as np
import pytest

from GliomaSegLib import InputError
from GliomaSegLib.core.study import Scan
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.image_files import write_volume
from GliomaSegLib.io.loaded_volumes import LoadedVolume, select_loaded_volumes
from GliomaSegLib.io.source_discovery import find_sources

THIN, THICK = Grid.create_canonical((40, 12, 12)), Grid.create_canonical((10, 12, 12), (4, 1, 1))
T1_TIMING = {"RepetitionTime": 0.5, "EchoTime": 0.01}


def write_image(directory, name, grid=THICK, value=0, **sidecar):
    write_volume(Volume(np.full(grid.shape, value, np.int16), grid), directory / f"{name}.nii")
    if sidecar:
        (directory / f"{name}.json").write_text(json.dumps(sidecar))


def find_stems(directory, **arguments):
    return {sequence: file.stem for sequence, file in find_sources(directory, **arguments).scans.items()}


@pytest.mark.parametrize("key", ["ContrastBolusIngredient", "ContrastBolusAgent"])
def test_sidecar_contrast_key(tmp_path, key):
    write_image(tmp_path, "sub-01_acq-mprage_T1w", SpacingBetweenSlices=6, **{key: "GADOLINIUM"})
    write_image(tmp_path, "sub-01_FLAIR")
    assert find_stems(tmp_path) == {"t1ce": "sub-01_acq-mprage_T1w", "flair": "sub-01_FLAIR"}
    assert find_sources(tmp_path).records["t1ce"].slice_distance_mm == 6


def test_converter_names_yield_to_sidecars(tmp_path):
    name = "post_Brain_20240110100000_{}".format
    write_image(tmp_path, name(2), SeriesNumber=2, **T1_TIMING)
    write_image(tmp_path, name("3_e1"), SeriesNumber=3, RepetitionTime=3.5, EchoTime=0.012)
    write_image(tmp_path, name("3_e2"), SeriesNumber=3, RepetitionTime=3.5, EchoTime=0.1)
    write_image(tmp_path, name(4), SeriesNumber=4, SeriesDescription="T1 KM", **T1_TIMING)
    write_image(tmp_path, name(5), THIN, SeriesNumber=5, **T1_TIMING)
    assert find_stems(tmp_path) == {"t1": name(2), "t2": name("3_e2"), "t1ce": name(5)}
    write_image(tmp_path, "post_Brain_20240601090000_7", SeriesNumber=7, **T1_TIMING)
    with pytest.raises(InputError, match="several studies"):
        find_stems(tmp_path)


def test_visits_with_same_series_number_refused(tmp_path):
    for name, time in (("T2_3", "10:00:00.0"), ("T2_3a", "11:30:00.0")):
        write_image(tmp_path, name, SeriesNumber=3, SeriesDescription="T2", AcquisitionTime=time)
    with pytest.raises(InputError, match="several studies"):
        find_stems(tmp_path)


def write_visits(directory, second_visit, name="{description}_{number}"):
    """Write a localizer and a T2, then the (description, series number, time) of `second_visit`."""
    for description, number, time in [("localizer", 2, "10:00:00"), ("T2", 5, "10:20:00"), *second_visit]:
        stem = name.format(description=description, number=number)
        write_image(directory, stem, SeriesDescription=description, SeriesNumber=number, AcquisitionTime=time)


@pytest.mark.parametrize(
    ("second_visit", "expected_evidence"),
    [
        ([("FLAIR", 7, "12:00:00")], "100 minutes separate series 5 and 7"),
        ([("FLAIR", 3, "10:40:00")], "series 3 was acquired after series 5"),
        ([("FLAIR", 7, "09:40:00")], "series 2 was acquired after series 7"),
        ([("localizer", 6, "10:30:00"), ("FLAIR", 7, "10:32:00")], "series 6 repeats the localizer"),
    ],
)
def test_visits_without_identifiers_refused(tmp_path, second_visit, expected_evidence):
    write_visits(tmp_path, second_visit)
    with pytest.raises(InputError, match=f"several studies, since {expected_evidence}"):
        find_stems(tmp_path)
    flair_file = next(tmp_path.glob("FLAIR*.nii"))
    assert find_sources(None, {"t2": tmp_path / "T2_5.nii", "flair": flair_file}).scans["flair"] == flair_file


def test_late_reconstruction_and_identified_pause_are_one_visit(tmp_path):
    write_visits(tmp_path, [("FLAIR", 4, "10:22:00"), ("T2_ND", 16, "10:20:00")])
    assert find_stems(tmp_path) == {"t2": "T2_5", "flair": "FLAIR_4"}
    (directory := tmp_path / "dated").mkdir()
    write_visits(directory, [("FLAIR", 7, "12:00:00")], "{description}_20240110100000_{number}")
    assert set(find_stems(directory)) == {"t2", "flair"}


def test_sidecar_with_control_characters(tmp_path):
    write_image(tmp_path, "scan_4")
    timing = '"SeriesNumber": 4, "RepetitionTime": 4, "EchoTime": 0.1'
    (tmp_path / "scan_4.json").write_text(f'{{"SeriesDescription": "\x1b$B2#CG\x1b(B", {timing}}}')
    assert find_stems(tmp_path) == {"t2": "scan_4"}


def test_only_techniques_are_ranked(tmp_path):
    write_image(tmp_path, "P1_flair_ax")
    write_image(tmp_path, "P1_flair_3D", THIN)
    assert find_stems(tmp_path) == {"flair": "P1_flair_3D"}
    write_image(tmp_path, "P1_flair_followup")
    with pytest.raises(InputError, match="Several files could be the FLAIR"):
        find_stems(tmp_path)


def test_unnamed_files_identified_by_image(tmp_path):
    def classify(scan):
        return 9 * np.eye(4)[scan.volume.array.max()]

    for channel in (1, 3):
        write_image(tmp_path, f"scan{channel}", value=channel)
    assert find_stems(tmp_path, classify=classify) == {"t1ce": "scan1", "flair": "scan3"}
    write_image(tmp_path, "scan4", value=3)
    with pytest.raises(InputError, match="No name clearly says"):
        find_stems(tmp_path, classify=classify)


def test_loaded_scan_completes_directory(tmp_path):
    write_image(tmp_path, "flair")
    scan = Scan(Volume(np.ones(THIN.shape), THIN), "image")
    study = find_sources(tmp_path, {"t1ce": scan}).read()
    assert (list(study.scans), study.scans["t1ce"], study.input_fingerprint) == (["t1ce", "flair"], scan, None)


def test_loaded_volumes():
    grids = {"T1 ax": THICK, "T1 ax Gd": THICK, "T1 3D Gd": THIN, "ADC": THICK}
    selection = select_loaded_volumes({name: LoadedVolume(name, grid) for name, grid in grids.items()})
    assert selection.chosen == {"t1": "T1 ax", "t1ce": "T1 3D Gd"}
