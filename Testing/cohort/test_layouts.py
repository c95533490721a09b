"""Cohorts in the layouts of nnU-Net and BIDS, and the BIDS derivative."""

import json
from dataclasses import replace

import nibabel
import numpy as np
import pytest

from GliomaSegLib import InputError, open_result
from GliomaSegLib.cli import run_command
from GliomaSegLib.cohort.batch import segment_cohort
from GliomaSegLib.cohort.discovery import discover_studies
from GliomaSegLib.cohort.worklist import Worklist
from GliomaSegLib.core.options import Options
from GliomaSegLib.datasets.labelled_cases import find_labelled_cases
from GliomaSegLib.io.label_maps import write_label_map
from Testing.cohort.helpers import ALL_SEQUENCES, GRID, create_images, describe_studies, read_rows, write_scans
from Testing.support.studies import draw_spheres

MASK = "sub-01/ses-1/anat/sub-01_ses-1_seg-tumour_dseg"
SMALL_MASK = draw_spheres(GRID, ((9, 9, 9), 3, 3))


def create_nnunet_dataset(root, channels=("FLAIR", "T1w", "t1gd", "T2w")):
    cases = ("imagesTr/case_001", "imagesTr/case_002", "imagesTs/case_003")
    create_images(root, " ".join(f"{case}_{index:04}" for case in cases for index in range(len(channels))))
    create_images(root, "labelsTr/case_001 labelsTr/case_002")
    (root / "dataset.json").write_text(json.dumps({"channel_names": dict(enumerate(channels))}))
    return root


def test_nnunet_channels(tmp_path):
    root = create_nnunet_dataset(tmp_path / "Dataset001", ("FLAIR", "ADC", "t1gd", "T2w", "T1"))
    assert describe_studies(root) == dict.fromkeys(("case_001", "case_002", "case_003"), ALL_SEQUENCES)
    assert list(describe_studies(root / "imagesTs")) == ["case_003"]
    assert next(iter(describe_studies(tmp_path))) == "Dataset001_case_001"
    sources = discover_studies(root, tmp_path / "out")[0].find_sources()
    assert [sources.scans[name].name[9:13] for name in ("t1", "t1ce", "t2", "flair")] == [
        "0004",
        "0002",
        "0003",
        "0000",
    ]
    assert list(sources.unused_inputs) == ["case_001_0001.nii.gz"]


@pytest.mark.parametrize(
    ("channels", "expected"),
    [(("T2", "zscore"), "'zscore' in"), (("T2", "T2w"), "both case_001_0000"), (None, "dataset.json is missing")],
)
def test_unknown_nnunet_channels_fail_each_study(tmp_path, channels, expected):
    create_nnunet_dataset(tmp_path, channels or ("T1", "T2"))
    if not channels:
        (tmp_path / "dataset.json").unlink()
    studies = describe_studies(tmp_path)
    assert len(studies) == 3
    assert expected in studies["case_001"]


def test_decathlon_task(tmp_path):
    create_images(tmp_path, "imagesTr/B_0000 imagesTr/B_0001 labelsTr/B_0000")
    training = [{"image": "./imagesTr/B_0000.nii.gz", "label": "./labelsTr/B_0000.nii.gz"}]
    (tmp_path / "dataset.json").write_text(json.dumps({"modality": {"1": "T1w", "0": "FLAIR"}, "training": training}))
    entries = discover_studies(tmp_path, tmp_path / "out")
    assert [(entry.name, entry.find_sources().order) for entry in entries] == [
        (f"B_000{index}", ["FLAIR", "T1w"]) for index in (0, 1)
    ]


def test_flat_subdirectory(tmp_path):
    for prefix in ("images/P1", "images/P2", "P3/ax", "P3/cor"):
        create_images(tmp_path, f"{prefix}_t1 {prefix}_t2 {prefix}_flair")
    assert sorted(describe_studies(create_images(tmp_path, "labels/P1 labels/P2"))) == ["P1", "P2", "P3"]


@pytest.fixture
def derivative(tmp_path, stub_pipeline):
    anat = tmp_path / "bids/sub-01/ses-1/anat"
    write_scans(anat, seed=0)
    (anat / "scan_t1ce.nii.gz").rename(anat / "sub-01_ses-1_ce-gad_T1w.nii.gz")
    (anat / "scan_t2.nii.gz").rename(anat / "sub-01_ses-1_T2w.nii.gz")
    segment_cohort(tmp_path / "bids", tmp_path / "bids/derivatives/gliomaseg", Options(enhancing_label=4))
    return tmp_path / "bids/derivatives/gliomaseg"


def test_bids_cohort_gives_derivative(derivative):
    description, sidecar = (
        json.loads((derivative / f"{name}.json").read_text()) for name in ("dataset_description", MASK)
    )
    assert (description["DatasetType"], description["DatasetLinks"]) == ("derivative", {"raw": "../.."})
    assert sidecar["SpatialReference"] == "bids:raw:sub-01/ses-1/anat/sub-01_ses-1_ce-gad_T1w.nii.gz"
    assert np.unique(nibabel.load(derivative / f"{MASK}.nii.gz").dataobj).tolist() == [0, 4]
    assert (derivative / f"{MASK}.tsv").read_text().splitlines()[-1].startswith("4\tEnhancing tumour\tET")
    assert [(row["subject"], row["session"]) for row in read_rows(derivative / "volumes.csv")] == [("sub-01", "ses-1")]
    (case,) = find_labelled_cases(derivative)
    assert np.array_equal(case.read_labels().array, open_result(derivative / "sub-01_ses-1").labels.array)


def test_derivative_follows_result(derivative):
    Worklist(derivative).save_result(
        "sub-01_ses-1", replace(open_result(derivative / "sub-01_ses-1"), labels=SMALL_MASK)
    )
    assert np.array_equal(nibabel.load(derivative / f"{MASK}.nii.gz").get_fdata().T / 4, SMALL_MASK.array / 3)
    sidecar = json.loads((derivative / f"{MASK}.json").read_text())
    assert (sidecar["ReviewState"], len(sidecar["Sources"])) == ("edited", 2)
    worklist = Worklist(derivative)
    worklist.record_run("sub-01_ses-1", "failed", "The scans have changed.")
    worklist.write_tables()
    assert not list(derivative.glob(f"{MASK}*"))


def test_edited_derivative_is_kept(derivative, capsys):
    write_label_map(SMALL_MASK, derivative / f"{MASK}.nii.gz")
    content = (derivative / f"{MASK}.nii.gz").read_bytes()
    assert run_command(["batch", str(derivative.parents[1]), "-o", str(derivative)]) == 0
    assert (derivative / f"{MASK}.nii.gz").read_bytes() == content
    assert "was changed or is not GliomaSeg's" in capsys.readouterr().out


def test_bids_flag(cohort, output_directory, capsys):
    (cohort / "list.csv").write_text("study,folder\nBraTS-GLI-00001-000,a\nP-1,a\nP_1,a\n")
    assert run_command(["batch", str(cohort / "list.csv"), "-o", str(output_directory), "--bids"]) == 0
    assert [file.name for file in output_directory.rglob("*dseg.nii.gz")] == [
        "sub-BraTSGLI00001_ses-000_seg-tumour_dseg.nii.gz"
    ]
    assert "P-1 has no BIDS file" in capsys.readouterr().out


@pytest.mark.parametrize("content", ['{"modality": "MR"}', "[]", "not JSON"])
def test_unrelated_dataset_json_is_ignored(tmp_path, content):
    (create_images(tmp_path, "a/t1 a/t2") / "a/dataset.json").write_text(content)
    assert describe_studies(tmp_path) == {"a": "t1 t2"}
    (create_nnunet_dataset(tmp_path) / "dataset.json").write_text(content)
    with pytest.raises(InputError, match="does not describe an nnU-Net"):
        describe_studies(tmp_path)
