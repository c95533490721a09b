import json
from dataclasses import replace

import nibabel
import numpy as np
import pytest

from GliomaSegLib import InputError, open_result
from GliomaSegLib.core.labels import Label
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.label_maps import read_label_map, write_label_map, write_segmentation
from GliomaSegLib.io.result_directory import LABEL_MAP_FILE, SEGMENTATION_FILE, save_result
from Testing.support.studies import create_mask_result, draw_spheres

GRID = Grid.create_canonical((20, 60, 50), (3, 0.9, 1.1))
LABELS = draw_spheres(GRID, ((30, 27, 30), 16, 2), ((30, 27, 30), 10, 3), ((30, 27, 30), 4, 1))
EDITED_LABELS = Volume(np.where(np.arange(50) < 20, 0, LABELS.array).astype(np.uint8), GRID)


@pytest.fixture
def result_directory(tmp_path):
    save_result(create_mask_result(LABELS), tmp_path / "out")
    return tmp_path / "out"


def write_edited_mask(result_directory, name, labels=EDITED_LABELS):
    if name == LABEL_MAP_FILE:
        write_label_map(labels, result_directory / name)
    else:
        write_segmentation(labels, create_mask_result(labels).segments, result_directory / name)


def test_save_open_round_trip(synthetic_result, tmp_path):
    save_result(synthetic_result, tmp_path)
    result = open_result(tmp_path)
    assert result.record == synthetic_result.record
    assert np.array_equal(result.labels.array, synthetic_result.labels.array)
    assert all(
        np.array_equal(result.layers[name].array, layer.array) for name, layer in synthetic_result.layers.items()
    )
    assert not result.edited


def test_stored_volumes_match_label_map(result_directory):
    image = nibabel.load(result_directory / LABEL_MAP_FILE)
    counts = np.bincount(np.asarray(image.dataobj).ravel()) * np.prod(image.header.get_zooms()) / 1000
    expected = {"WT": counts[1:].sum(), "TC": counts[1] + counts[3], "ET": counts[3], "ED": counts[2], "NCR": counts[1]}
    assert json.loads((result_directory / "measurements.json").read_text())["volumes_ml"] == pytest.approx(
        expected, abs=1e-3
    )


@pytest.mark.parametrize("name", [LABEL_MAP_FILE, SEGMENTATION_FILE])
def test_edited_mask_requires_overwrite(result_directory, name):
    save_result(create_mask_result(LABELS), result_directory)
    write_edited_mask(result_directory, name)
    with pytest.raises(InputError, match="--overwrite"):
        save_result(create_mask_result(LABELS), result_directory)
    result = open_result(result_directory)
    assert result.edited
    assert np.array_equal(result.labels.array, EDITED_LABELS.array)
    save_result(create_mask_result(LABELS), result_directory, overwrite=True)
    assert not open_result(result_directory).edited


def test_conflicting_edits_rejected(result_directory):
    write_edited_mask(result_directory, LABEL_MAP_FILE)
    write_edited_mask(result_directory, SEGMENTATION_FILE, draw_spheres(GRID, ((30, 27, 30), 5, 2)))
    with pytest.raises(InputError, match="both edited"):
        open_result(result_directory)


def test_edit_clears_review(result_directory):
    save_result(open_result(result_directory).mark_reviewed(), result_directory)
    assert open_result(result_directory).reviewed
    write_edited_mask(result_directory, LABEL_MAP_FILE)
    assert not open_result(result_directory).reviewed


def test_failed_write_keeps_previous_result(result_directory, monkeypatch):
    original_contents = {file: file.read_bytes() for file in result_directory.iterdir()}
    monkeypatch.setattr("GliomaSegLib.io.result_directory.pack_layers", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        save_result(create_mask_result(EDITED_LABELS), result_directory)
    assert {file: file.read_bytes() for file in result_directory.iterdir()} == original_contents


def test_cavity_round_trip(result_directory):
    with_cavity = Volume(np.where(LABELS.array == Label.NCR.value, np.uint8(Label.CAVITY), LABELS.array), GRID)
    save_result(replace(open_result(result_directory), labels=with_cavity), result_directory)
    result = open_result(result_directory)
    assert np.array_equal(result.labels.array, with_cavity.array)
    assert (result.volumes_ml["NCR"], result.volumes_ml["TC"]) == (0, result.volumes_ml["ET"])
    assert read_label_map(result_directory / LABEL_MAP_FILE).array.max() == Label.ET
