import json
from dataclasses import replace

import numpy as np
import pytest

from GliomaSegLib import InputError
from GliomaSegLib.cohort.discovery import discover_studies
from GliomaSegLib.core.labels import Label
from GliomaSegLib.core.options import Options
from GliomaSegLib.datasets.labelled_cases import find_labelled_cases
from GliomaSegLib.evaluation.evaluator import compute_mean_scores, evaluate_cases
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.label_maps import read_label_map
from GliomaSegLib.io.result_directory import save_result
from Testing.support.label_files import create_cube, run_evaluate, save_cases, save_nifti
from Testing.support.studies import create_empty_files, create_mask_result


def test_different_enhancing_labels(tmp_path):
    cases = find_labelled_cases(save_cases(tmp_path / "cases", a=create_cube() * 4))
    rows = compute_mean_scores(
        evaluate_cases(cases, Options(), save_cases(tmp_path / "predictions", a=create_cube() * 3))
    )
    assert [(row["dice"], row["lesionwise_dice"]) for row in rows] == [(1, 1)] * 3


@pytest.mark.parametrize("second_labels", [create_cube() * 3, create_cube() * 3 + create_cube(8) * create_cube()])
def test_ambiguous_labels_rejected(tmp_path, second_labels):
    with pytest.raises(InputError, match=r"both 3 .* and 4 .*--labels brats2024"):
        find_labelled_cases(save_cases(tmp_path, a=create_cube() * 4, b=second_labels))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("brats2015", [Label.NCR, Label.ED, Label.NCR, Label.ET]),
        ("brats2024", [Label.NCR, Label.ED, Label.ET, Label.CAVITY]),
        ("mixed", [Label.NCR, Label.ED, Label.ET, Label.ET]),
        ("whole-tumour", [Label.ED] * 4),
    ],
)
def test_label_conventions(tmp_path, labels, expected):
    array = np.zeros((20, 20, 20))
    array[1:5, 0, 0] = 1, 2, 3, 4
    (case,) = find_labelled_cases(save_cases(tmp_path, a=array), labels=labels)
    assert case.read_labels().array[0, 0, 1:5].tolist() == expected


def test_cavity_is_not_tumour(tmp_path):
    edema = create_cube() & ~create_cube(8)
    save_cases(tmp_path / "cases", a=edema * 2 + create_cube(8) * 4, b=edema * 3 + create_cube(8) * 4)
    save_cases(tmp_path / "predictions", a=edema * 2, b=edema * 3 + create_cube(8) * 4)
    status, rows = run_evaluate(tmp_path, "--labels", "brats2024")
    assert (status, [row["dice"] for row in rows]) == (0, ["1.0"] * 9)


@pytest.mark.parametrize(("value", "flags"), [(3, ["--labels=whole-tumour"]), (1, []), (2, []), (255, [])])
def test_whole_tumour_reference_scores_only_wt(tmp_path, value, flags):
    save_cases(tmp_path / "cases", a=create_cube() * value)
    save_cases(tmp_path / "predictions", a=create_cube() * 2 + create_cube(8) * create_cube())
    _, rows = run_evaluate(tmp_path, *flags)
    assert [(row["case"], row["region"], row["dice"]) for row in rows] == [("a", "WT", "1.0"), ("mean", "WT", "1.0")]


def test_failed_cases_have_rows(tmp_path, capsys):
    save_cases(tmp_path / "cases", **dict.fromkeys("abcde", create_cube() * 4))
    save_cases(tmp_path / "predictions", **dict.fromkeys("bcde", create_cube() * 3))
    (tmp_path / "cases/b/b_seg.nii.gz").write_text("damaged")
    save_nifti(create_cube() * 4, tmp_path / "cases/c/c_gt.nii.gz")
    save_nifti(create_cube() * 4, tmp_path / "predictions/d.nii.gz")
    save_nifti(create_cube(), tmp_path / "cases/unlabelled/t2.nii.gz")
    status, rows = run_evaluate(tmp_path)
    assert status == 1
    assert ",".join(rows[0]) == (
        "case,region,dice,sensitivity,specificity,hd95_2018,hd95_2020,lesionwise_dice,lesionwise_hd95,overrides,cause"
    )
    assert [row["case"] for row in rows] == [*"abcdeee", "mean", "mean", "mean"]
    for row, cause in zip(rows, ("no result", "b_seg.nii.gz", "several label files", "several results"), strict=False):
        assert cause in row["cause"]
    assert (rows[-1]["dice"], rows[-1]["cause"]) == ("1.0", "Failed cases that this mean excludes: 4.")
    assert "unlabelled: the directory has no label file" in capsys.readouterr().err


def test_rejected_study_has_row(tmp_path):
    save_nifti(create_cube() * 9, save_cases(tmp_path, a=create_cube() * 4) / "a/a_t1.nii.gz")
    (row,) = evaluate_cases(find_labelled_cases(tmp_path), Options())
    assert (row["case"], row["dice"]) == ("a", None)
    assert "neither FLAIR nor T2" in row["cause"]


def test_single_prediction_for_several_cases_rejected(tmp_path):
    cases = find_labelled_cases(save_cases(tmp_path, a=create_cube() * 4, b=create_cube() * 4))
    with pytest.raises(InputError, match="one result, but there are 2 cases"):
        evaluate_cases(cases, Options(), cases[0].label_file)


def test_overrides_column(tmp_path):
    (case,) = find_labelled_cases(save_cases(tmp_path / "cases", a=create_cube() * 4))
    save_result(
        create_mask_result(case.read_labels(), overridden_checks=["The T2 looks like a CT."]),
        tmp_path / "predictions/a",
    )
    _, rows = run_evaluate(tmp_path)
    assert [(row["dice"], row["overrides"]) for row in rows[:3]] == [("1.0", "The T2 looks like a CT.")] * 3


def test_decathlon_dataset_json(tmp_path):
    task = {
        "modality": {"0": "FLAIR", "1": "T1w", "2": "t1gd", "3": "T2w"},
        "labels": {"0": "background", "1": "edema", "2": "non-enhancing tumor", "3": "enhancing tumour"},
        "training": [{"image": "./imagesTr/BRATS_001.nii.gz", "label": "./labelsTr/BRATS_001.nii.gz"}],
    }
    save_nifti(create_cube()[..., None] * np.arange(1, 5), tmp_path / "imagesTr/BRATS_001.nii.gz")
    save_nifti(create_cube() * 1, tmp_path / "labelsTr/BRATS_001.nii.gz")
    (tmp_path / "dataset.json").write_text(json.dumps(task))
    (case,) = find_labelled_cases(tmp_path)
    assert (case.name, case.read_labels().array.max()) == ("BRATS_001", 2)
    assert [scan.volume.array.max() for scan in case.get_sources().read().scans.values()] == [2, 3, 4, 1]


@pytest.mark.parametrize(
    ("prefixes", "cases", "expected_names"),
    [
        (["HGG/a/a", "LGG/b/b"], "", ["a", "b"]),
        (["2020/site/HGG/a/a", "CON/CON"], "", ["a", "CON"]),
        (["HGG/a/a", "a/a"], "HGG", ["a"]),
        (["HGG/P1", "HGG/P2"], "", ["P1", "P2"]),
        (["P1/baseline/x", "P2/baseline/x"], "", ["P1_baseline", "P2_baseline"]),
    ],
)
def test_batch_results_of_nested_cases(tmp_path, prefixes, cases, expected_names):
    root, label_files = tmp_path / "cohort", {}
    for index, prefix in enumerate(prefixes):
        create_empty_files(root, *(f"{prefix}_{name}.nii.gz" for name in ("t1ce", "t2", "flair")))
        label_files[root / f"{prefix}_t2.nii.gz"] = root / f"{prefix}_seg.nii.gz"
        save_nifti(create_cube(2 + 4 * index) * 3, root / f"{prefix}_seg.nii.gz")
    for entry in discover_studies(root, tmp_path / "predictions"):
        labels = read_label_map(label_files[entry.find_sources().scans["t2"]])
        save_result(create_mask_result(labels), tmp_path / "predictions" / entry.directory_name)
    rows = evaluate_cases(find_labelled_cases(root / cases), Options(), tmp_path / "predictions")
    assert sorted((row["case"], row["dice"]) for row in rows) == sorted([(name, 1) for name in expected_names] * 3)


def test_edited_prediction_is_reported(tmp_path):
    (case,) = find_labelled_cases(save_cases(tmp_path / "cases", a=create_cube() * 4))
    reference, messages = case.read_labels(), []
    automatic = create_mask_result(Volume(np.zeros_like(reference.array), reference.grid))
    save_result(replace(automatic, labels=reference), tmp_path / "a")
    rows = evaluate_cases([case], Options(), tmp_path / "a", on_message=messages.append)
    assert (rows[0]["dice"], ["was edited" in message for message in messages]) == (1, [True])


@pytest.mark.parametrize(
    ("value", "flags", "expected"), [(4, [], True), (4, ["--labels=brats2021"], False), (3, [], False)]
)
def test_inferred_meaning_of_4_is_reported(tmp_path, capsys, value, flags, expected):
    run_evaluate(save_cases(tmp_path / "cases", a=create_cube() * value).parent, *flags, predictions="cases")
    assert ("4 was read as enhancing" in "".join(capsys.readouterr())) == expected
