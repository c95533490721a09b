"""Choosing series in whole scanner exports, with the phantom's voxels at a reduced resolution."""

import re
from dataclasses import replace

import numpy as np
import pytest

from GliomaSegLib.core.sequences import SEQUENCES
from GliomaSegLib.imaging.resampling import is_same_lattice, resample_volume
from GliomaSegLib.io.acquisition import Acquisition
from GliomaSegLib.io.scan_choice import ChoiceError
from GliomaSegLib.io.scan_comparison import is_same_image
from GliomaSegLib.io.source_discovery import find_sources
from Testing.support.scanner_exports import write_export
from Testing.support.scanner_images import SimulatedScanner
from Testing.support.scanner_protocols import AMBIGUOUS_PROTOCOL, PROTOCOLS, Geometry
from Testing.support.studies import apply_gain


@pytest.fixture(scope="module")
def scanner(synthetic):
    return SimulatedScanner(synthetic[0], added_spacing_mm=2)


def assert_expected_scans(study, protocol, expected_volumes):
    numbers = {name: int(scan.record.series.rstrip("abcd")) for name, scan in study.scans.items()}
    assert numbers == protocol.get_expected_numbers()
    for name, expected in expected_volumes.items():
        volume = study.scans[name].volume
        assert is_same_lattice(volume.grid, expected.grid)
        np.testing.assert_array_equal(resample_volume(volume, expected.grid), expected.array)


def read_export(directory, protocol, **arguments):
    """The classifier is a stub that knows T1 and T1ce content. The benchmark runs the real one."""
    contents = {row.number: row.content.lower().partition("+")[0] for row in protocol.series}

    def classify(scan):
        content = contents[int(re.match(r"series (\d+)", scan.name)[1])]
        return [6 * (content == name) for name in ("t1", "t1ce", "t2", "flair")] if content in SEQUENCES else None

    return find_sources(directory, classify=classify, **arguments).read()


def select_rows(name, *numbers, **changes):
    """Return the protocol `name` with only the series in `numbers`, and `changes` in each."""
    rows = [replace(row, **changes) for row in PROTOCOLS[name].series if row.number in numbers]
    return replace(PROTOCOLS[name], series=rows)


@pytest.mark.parametrize("name", PROTOCOLS)
def test_export_gives_expected_scans(name, scanner, tmp_path):
    expected_volumes = write_export(PROTOCOLS[name], scanner, tmp_path, is_minimal=True)
    assert_expected_scans(read_export(tmp_path, PROTOCOLS[name]), PROTOCOLS[name], expected_volumes)


def test_ambiguous_export_needs_series_number(scanner, tmp_path):
    expected_volumes = write_export(AMBIGUOUS_PROTOCOL, scanner, tmp_path, is_minimal=True)
    with pytest.raises(ChoiceError, match="--series t1ce=13 or --series t1ce=14"):
        read_export(tmp_path, AMBIGUOUS_PROTOCOL)
    study = read_export(tmp_path, AMBIGUOUS_PROTOCOL, series={"t1ce": "13"})
    assert_expected_scans(study, AMBIGUOUS_PROTOCOL, expected_volumes)


@pytest.mark.parametrize("contents", [("flair", "FLAIR"), ("FLAIR", "flair+motion")])
def test_repeat_without_less_motion_is_refused(contents, scanner, tmp_path):
    protocol = select_rows("siemens_aera_french", 3, 8)
    rows = [replace(row, content=content) for row, content in zip(protocol.series, contents, strict=True)]
    write_export(replace(protocol, series=rows), scanner, tmp_path, is_minimal=True)
    with pytest.raises(ChoiceError, match="Several series could be the FLAIR"):
        find_sources(tmp_path)


@pytest.mark.parametrize(
    ("protocol", "expected_number"),
    [
        pytest.param(select_rows("siemens_vida_enhanced", 5, 6, description=""), "6", id="private image type"),
        pytest.param(select_rows("philips_ingenia_dutch", 801, 803, description="T1"), "801", id="subtraction"),
        pytest.param(select_rows("ge_mr750_english", 1, 8, 40008, description="", content="T1"), "8", id="copy"),
    ],
)
def test_reconstructions_with_one_description(protocol, expected_number, scanner, tmp_path):
    write_export(protocol, scanner, tmp_path, is_minimal=True)
    assert [record.series for record in find_sources(tmp_path, classify=lambda _: [6, 0, 0, 0]).records.values()] == [
        expected_number
    ]


def test_shaded_copy_is_same_image(scanner):
    volume = scanner.acquire_volume("T1", Geometry("tra", 1, 1))
    scan, shaded = (
        Acquisition("", None, None, {}, read_volume=lambda image=image: image)
        for image in (volume, apply_gain(volume, 1, 0.5, 1.5))
    )
    assert is_same_image(scan, [shaded])
