"""Labelled cases in flat directories, and in the layouts of nnU-Net and BIDS."""

import json

import numpy as np
import pytest

from GliomaSegLib import InputError
from GliomaSegLib.datasets.labelled_cases import find_labelled_cases
from GliomaSegLib.datasets.sources import find_weighted_cases
from Testing.cohort.helpers import create_images
from Testing.support.label_files import create_cube, create_tumour, run_evaluate, save_cases, save_nifti

CHANNELS = {"0": "T2", "1": "T1ce"}
REGIONS = {"background": 0, "whole tumor": [1, 2, 3], "tumor core": [2, 3], "enhancing tumor": [3]}


def save_labels(root, stems, array=None):
    for stem in stems.split():
        save_nifti(create_tumour() if array is None else array, root / f"{stem}.nii.gz")
    return root


def create_nnunet_dataset(root, array, **description):
    create_images(root, "imagesTr/c_001_0000 imagesTr/c_001_0001 imagesTr/c_002_0000 imagesTr/c_002_0001")
    save_labels(root, "labelsTr/c_001 labelsTr/c_002", array)
    (root / "dataset.json").write_text(json.dumps(description))
    return root


def get_scan_names(directory):
    return {
        case.name: sorted(file.name.removesuffix(".nii.gz") for file in case.get_sources().get_files())
        for case in find_labelled_cases(directory)
    }


def get_dice(rows):
    return {row["dice"] for row in rows}


@pytest.mark.parametrize(
    ("values", "description"),
    [
        ((2, 1, 4), {"channel_names": CHANNELS}),
        ((1, 2, 3), {"channel_names": CHANNELS, "labels": REGIONS}),
        ((1, 3, 2), {"channel_names": CHANNELS, "labels": {"BG": 0, "SNFH": 1, "ET": 2, "NETC": 3, "RC": 4}}),
        ((2, 1, 3), {"channel_names": CHANNELS, "labels": {"NCR/NET": 1, "peritumoral oedema": 2, "GD-enhancing": 3}}),
        (
            (1, 2, 3),
            {
                "modality": CHANNELS,
                "labels": {"0": "background", "1": "edema", "2": "non-enhancing", "3": "enhancing"},
                "training": [{"image": "./imagesTr/c_001.nii.gz", "label": "./labelsTr/c_001.nii.gz"}],
            },
        ),
    ],
    ids=["unnamed", "regions", "BraTS 2024 names", "BraTS names", "version 1"],
)
def test_nnunet_labels(tmp_path, values, description):
    create_nnunet_dataset(tmp_path, create_tumour(*values), **description)
    for directory in (tmp_path, tmp_path / "labelsTr"):
        _, case = find_labelled_cases(directory)
        assert np.array_equal(case.read_labels().array.T, create_tumour())
        assert (case.name, case.get_sources().scans["t1ce"].name, len(case.regions)) == (
            "c_002",
            "c_002_0001.nii.gz",
            3,
        )


def test_nnunet_whole_tumour_and_unknown_labels(tmp_path):
    create_nnunet_dataset(tmp_path, create_cube(), channel_names=CHANNELS, labels={"background": 0, "tumor": 1})
    assert find_labelled_cases(tmp_path)[0].regions == ("WT",)
    create_nnunet_dataset(tmp_path, create_cube(), channel_names=CHANNELS, labels={"class1": 1})
    with pytest.raises(InputError, match="'class1'"):
        find_labelled_cases(tmp_path)
    assert len(find_labelled_cases(tmp_path, "brats2023")) == 2


@pytest.mark.parametrize("values", [(1, 2, 3), (2, 1, 3), (2, 1, 4)])
def test_predictions_of_nnunet_references(tmp_path, values, capsys):
    create_nnunet_dataset(tmp_path / "cases", create_tumour(1, 2, 3), channel_names=CHANNELS, labels=REGIONS)
    save_labels(tmp_path / "predictions", "c_001 c_002", create_tumour(*values))
    assert get_dice(run_evaluate(tmp_path)[1]) == {"1.0"}
    assert f"1 was read as {'edema' if values[0] == 1 else 'core'}" in capsys.readouterr().err
    _, rows = run_evaluate(tmp_path, "--prediction-labels=mixed")
    assert (get_dice(rows) == {"1.0"}) == (values[0] == 2)


@pytest.mark.parametrize("cases", ["data/labelsTr", "brats"])
def test_predictions_with_dataset_json(tmp_path, cases):
    create_nnunet_dataset(tmp_path / "data", create_tumour(1, 2, 3), channel_names=CHANNELS, labels=REGIONS)
    save_cases(tmp_path / "brats", c_001=create_tumour(), c_002=create_tumour())
    status, rows = run_evaluate(tmp_path, cases=cases, predictions="data/labelsTr")
    assert (status, [row["case"] for row in rows[::3]], get_dice(rows)) == (0, ["c_001", "c_002", "mean"], {"1.0"})


@pytest.mark.parametrize("stems", ["P1 P10", "P1_seg P10-seg", "P1_mask P10_tumor_mask", "labels/P1 labels/P10"])
def test_flat_references(tmp_path, stems):
    save_labels(tmp_path / "cases", stems)
    save_labels(tmp_path / "predictions", "P1_seg P10")
    status, rows = run_evaluate(tmp_path)
    assert (status, {row["case"] for row in rows}, get_dice(rows)) == (0, {"P1", "P10", "mean"}, {"1.0"})
    with pytest.raises(InputError, match="give --predictions"):
        get_scan_names(tmp_path / "cases")


@pytest.mark.parametrize(("labels", "directory"), [("P1_seg P1_2_seg", "."), ("labels/P1 labels/P1_2", "images")])
def test_scans_of_flat_references(tmp_path, labels, directory):
    create_images(tmp_path / directory, "P1_t1 P1_t2 P1_2_t1 P1_2_t2 P10_t1 P10_t2")
    assert get_scan_names(save_labels(tmp_path, labels)) == {"P1": ["P1_t1", "P1_t2"], "P1_2": ["P1_2_t1", "P1_2_t2"]}


@pytest.fixture
def bids(tmp_path):
    for session in ("sub-01/ses-1/anat/sub-01_ses-1", "sub-02/anat/sub-02", "sub-03/anat/sub-03"):
        create_images(tmp_path / "bids", f"{session}_T1w {session}_T2w")
    save_labels(tmp_path, "bids/derivatives/fmriprep/sub-02/anat/sub-02_dseg")
    save_labels(tmp_path, "bids/derivatives/hdbet/sub-02/anat/sub-02_desc-brain_mask")
    return tmp_path / "bids"


@pytest.mark.parametrize("directory", [".", "derivatives/labels"])
@pytest.mark.parametrize("suffix", ["dseg", "FLAIR_seg-manual", "label-tumor_mask"])
def test_bids_labels(bids, directory, suffix):
    save_labels(bids / directory, f"sub-01/ses-1/anat/sub-01_ses-1_{suffix} sub-02/anat/sub-02_{suffix}")
    expected = {name: [f"{name}_T1w", f"{name}_T2w"] for name in ("sub-01_ses-1", "sub-02")}
    assert get_scan_names(bids) == get_scan_names(bids / directory) == expected
    find_labelled_cases(bids, on_unused=(unused := {}).__setitem__)
    assert bids / "sub-03/anat" in unused


def test_bids_lookup_table_and_predictions(bids):
    save_labels(bids, "derivatives/a/sub-02/anat/sub-02_desc-tumor_dseg", create_tumour(3, 2, 1))
    (bids / "derivatives/a/dseg.tsv").write_text("index\tname\n1\tEnhancing\n2\tNecrosis\n3\tEdema\n")
    save_labels(bids, "derivatives/b/sub-02/anat/sub-02_dseg")
    assert get_dice(run_evaluate(bids, cases="derivatives/a", predictions="derivatives/b")[1]) == {"1.0"}
    with pytest.raises(InputError, match="Several derivatives"):
        find_labelled_cases(bids)


def test_bids_mask_of_one_part_is_not_whole_tumour(bids):
    (case,) = find_labelled_cases(save_labels(bids, "sub-02/anat/sub-02_label-ET_mask", create_cube()))
    with pytest.raises(InputError, match="marks only 'ET'"):
        case.read_labels()


@pytest.mark.parametrize(
    ("titles", "message"), [("directory;wieght", "unknown column 'wieght'"), ("directory", "column '2'")]
)
def test_unknown_source_column_rejected(tmp_path, titles, message):
    save_cases(tmp_path / "site", a=create_tumour())
    (tmp_path / "sources.csv").write_text("directory;weight;notes;\nsite;0,5;2019 only;\n")
    assert [weighted.weight for weighted in find_weighted_cases(tmp_path, None, print)] == [0.5]
    (tmp_path / "sources.csv").write_text(f"{titles.replace(';', ',')}\nsite,3\n")
    with pytest.raises(InputError, match=message):
        find_weighted_cases(tmp_path, None, print)
