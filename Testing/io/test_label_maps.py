"""Every voxel of an edited mask is read with its meaning, or the file is refused."""

import json
from dataclasses import replace

import numpy as np
import pytest

from GliomaSegLib import InputError, open_result
from GliomaSegLib.core.labels import TUMOUR_SEGMENTS, Label
from GliomaSegLib.core.result import compute_mask_digest
from GliomaSegLib.export.exporters import export_result
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.image_files import write_volume
from GliomaSegLib.io.label_maps import merge_segments, read_label_map, write_label_map, write_segmentation
from GliomaSegLib.io.result_directory import LABEL_MAP_FILE, SEGMENTATION_FILE, has_user_edits, save_result
from Testing.support.editors import save_like_slicer, save_segments
from Testing.support.studies import create_mask_result, draw_spheres

GRID = Grid.create_canonical((24, 24, 24))
LABELS = draw_spheres(GRID, ((12, 12, 12), 9, 2), ((12, 12, 12), 6, 3), ((12, 12, 12), 3, 1))
SEGMENT_FIELDS = [
    {"ID": segment.id, "Name": segment.name, "Layer": 0, "LabelValue": segment.label.value}
    for segment in TUMOUR_SEGMENTS
]


@pytest.fixture
def result_directory(tmp_path):
    save_result(create_mask_result(LABELS), tmp_path)
    return tmp_path


def paint_corner(value, labels=LABELS):
    array = labels.array.astype(np.float32 if isinstance(value, float) else np.uint8)
    array[:2, :2, :2] = value
    return Volume(array, GRID)


def renumber_labels(*values):
    return Volume(np.array([0, *values], np.uint8)[LABELS.array], GRID)


@pytest.mark.parametrize(
    "keys", [(), ("ID", "Name", "LabelValue"), ("ID", "LabelValue"), ("Name", "LabelValue"), ("ID",)]
)
def test_nrrd_with_missing_keys_is_read(result_directory, keys):
    save_segments(
        [paint_corner(2)],
        [{key: fields[key] for key in keys} for fields in SEGMENT_FIELDS],
        result_directory / SEGMENTATION_FILE,
    )
    save_result(open_result(result_directory).mark_reviewed(), result_directory, overwrite=True)
    for name in (LABEL_MAP_FILE, SEGMENTATION_FILE):
        assert np.array_equal(read_label_map(result_directory / name).array, paint_corner(2).array)


def test_nrrd_with_one_layer_per_segment_is_read(result_directory):
    layers = [
        Volume((paint_corner(2).array == segment.label.value).view(np.uint8), GRID) for segment in TUMOUR_SEGMENTS
    ]
    save_segments(
        layers,
        [{"ID": segment.id, "Name": segment.name} for segment in TUMOUR_SEGMENTS],
        result_directory / SEGMENTATION_FILE,
    )
    assert np.array_equal(open_result(result_directory).labels.array, paint_corner(2).array)


@pytest.mark.parametrize(
    ("layers", "segments", "message"),
    [
        ([renumber_labels(1, 2, 4)], SEGMENT_FIELDS, "value 4, which belongs to none"),
        ([LABELS], [*SEGMENT_FIELDS, {"ID": "Cavity", "LabelValue": 1}], "value 1, which belongs to 2"),
        ([LABELS, LABELS], SEGMENT_FIELDS, "belongs to none"),
        ([LABELS, LABELS], [], "no segment metadata"),
        ([LABELS], [fields | {"Layer": 1} for fields in SEGMENT_FIELDS], "Layer '1'"),
        (
            [paint_corner(4)],
            [*SEGMENT_FIELDS, {"ID": "Segment_4", "Name": "Cyst", "LabelValue": 4}],
            "'Cyst' that is no tumour",
        ),
        ([LABELS], [SEGMENT_FIELDS[0] | {"Name": "Cavity"}, *SEGMENT_FIELDS[1:]], "ID NCR .* named 'Cavity'"),
        ([renumber_labels(2, 1, 3)], [], r"renumbered \(1 to 2, 2 to 1\)"),
        ([paint_corner(5)], [], "value 5"),
        ([paint_corner(0.4)], SEGMENT_FIELDS, "value 0.4"),
        ([Volume(LABELS.array, GRID.crop((slice(9, 33),) * 3))], SEGMENT_FIELDS, "does not lie on the grid"),
    ],
)
def test_ambiguous_nrrd_is_refused_and_not_overwritten(result_directory, layers, segments, message):
    save_segments(layers, segments, result_directory / SEGMENTATION_FILE)
    with pytest.raises(InputError, match=message):
        open_result(result_directory)
    assert has_user_edits(result_directory)


@pytest.mark.parametrize(
    ("segment_id", "name"),
    [("NCR", "Resection cavity"), ("NCR", "ET"), ("ET", "Necrosis"), ("ED", "enhancing tumor"), ("Cavity", "Oedema")],
)
def test_name_that_contradicts_id_is_refused(segment_id, name):
    with pytest.raises(InputError, match="ambiguous"):
        merge_segments([(segment_id, name, Volume(LABELS.array > 0, GRID))], GRID, "The node")


@pytest.mark.parametrize(
    ("segment_id", "name", "expected_label"),
    [
        ("NCR", "Non-enhancing core, edited", 1),
        ("ED", "Non-enhancing FLAIR hyperintensity", 2),
        ("ET", "Reader 2", 3),
        ("Segment_7", "enhancing tumor", 3),
        ("Segment_7", "ncr", 1),
        ("Segment_7", "Cavity", 5),
    ],
)
def test_consistent_name_is_accepted(segment_id, name, expected_label):
    labels = merge_segments([(segment_id, name, Volume(LABELS.array > 0, GRID))], GRID, "The node")
    assert np.array_equal(labels, (LABELS.array > 0) * expected_label)


def test_edit_is_read_beside_uncompressed_export(result_directory):
    export_result(open_result(result_directory), result_directory / "segmentation.nii")
    write_volume(paint_corner(2), result_directory / LABEL_MAP_FILE)
    assert has_user_edits(result_directory)
    assert np.array_equal(open_result(result_directory).labels.array, paint_corner(2).array)


@pytest.mark.parametrize("name", [LABEL_MAP_FILE, SEGMENTATION_FILE])
@pytest.mark.parametrize("value", [1, 3])
def test_any_tumour_label_counts_without_t1ce(tmp_path, name, value):
    whole_tumour = renumber_labels(2, 2, 2)
    save_result(create_mask_result(whole_tumour, sequences=("t2", "flair")), tmp_path)
    metadata = {"Segment0_ID": "WT", "Segment0_Name": "Whole tumour", "Segment0_LabelValue": "2"}
    write_volume(paint_corner(value, whole_tumour), tmp_path / name, metadata)
    for _ in range(2):
        save_result(open_result(tmp_path).mark_reviewed(), tmp_path, overwrite=True)
        result = open_result(tmp_path)
        assert result.reviewed
        assert np.array_equal(result.labels.array, paint_corner(2, whole_tumour).array)


def test_v1_core_label_without_t1ce_stays_reviewed(tmp_path):
    save_result(create_mask_result(renumber_labels(2, 2, 2), sequences=("t2", "flair")), tmp_path)
    painted = paint_corner(1, renumber_labels(2, 2, 2))
    write_volume(painted, tmp_path / LABEL_MAP_FILE)
    save_segments([painted], [{"ID": "WT", "LabelValue": 2}], tmp_path / SEGMENTATION_FILE)
    digests = dict.fromkeys(("mask", "label_map", "reviewed_mask"), compute_mask_digest(painted.array))
    (tmp_path / "measurements.json").write_text(
        json.dumps(json.loads((tmp_path / "measurements.json").read_text()) | digests)
    )
    result = open_result(tmp_path)
    assert result.reviewed
    assert result.volumes_ml["WT"] == np.count_nonzero(painted.array) / 1000


def test_geometry_change_is_an_edit(result_directory):
    write_volume(Volume(LABELS.array, GRID.crop((slice(1, 25),) * 3)), result_directory / LABEL_MAP_FILE)
    assert has_user_edits(result_directory)


def test_writers_refuse_undeclared_label(result_directory):
    with pytest.raises(InputError, match="value 5"):
        write_segmentation(paint_corner(5), TUMOUR_SEGMENTS, result_directory / "mask.seg.nrrd")
    with pytest.raises(InputError, match="value 4"):
        write_label_map(paint_corner(4), result_directory / "mask.nii.gz")
    with pytest.raises(InputError, match="value 7"):
        save_result(replace(create_mask_result(LABELS), labels=paint_corner(7)), result_directory)
    assert np.array_equal(open_result(result_directory).labels.array, LABELS.array)


def test_segment_metadata_or_label_mapping_applied(tmp_path):
    save_like_slicer(paint_corner(5), tmp_path / "case.seg.nrrd", np.random.default_rng(0))
    counts = np.bincount(read_label_map(tmp_path / "case.seg.nrrd").array.ravel())
    assert np.array_equal(counts[1:], np.bincount(paint_corner(5).array.ravel())[1:])
    write_volume(paint_corner(4), tmp_path / "case.nii")
    assert np.array_equal(
        read_label_map(tmp_path / "case.nii", {1: Label.NCR, 2: Label.ED, 3: Label.ET, 4: Label.CAVITY}).array,
        paint_corner(5).array,
    )


@pytest.mark.parametrize("name", [LABEL_MAP_FILE, SEGMENTATION_FILE])
def test_value_4_is_enhancing_only_as_renumbering(result_directory, name):
    write_volume(Volume(np.where(LABELS.array == 3, np.uint8(4), LABELS.array), GRID), result_directory / name)
    assert np.array_equal(open_result(result_directory).labels.array, LABELS.array)
    resected = Volume(np.where(LABELS.array == 3, np.uint8(1), LABELS.array), GRID)
    write_volume(paint_corner(4, resected), result_directory / name)
    with pytest.raises(InputError, match="resection cavity"):
        open_result(result_directory)
