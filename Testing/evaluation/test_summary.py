import numpy as np
import pytest
from scipy import stats

from GliomaSegLib.cli import run_command
from GliomaSegLib.evaluation.summary import compute_bootstrap_interval
from Testing.support.label_files import create_cube, read_csv, run_evaluate, save_cases

VALUES = np.random.default_rng(1).beta(8, 2, 30)


def test_interval_agrees_with_scipy():
    expected = stats.bootstrap((VALUES,), np.mean, method="percentile", rng=0).confidence_interval
    assert compute_bootstrap_interval(VALUES, list(map(str, range(30)))) == pytest.approx(expected, abs=0.004)


def test_repeated_sessions_do_not_narrow_interval():
    subjects = list(map(str, range(30)))
    repeated = compute_bootstrap_interval(np.tile(VALUES, 4), subjects * 4)
    assert repeated == pytest.approx(compute_bootstrap_interval(VALUES, subjects))
    assert compute_bootstrap_interval([0.5, 0.7], ["a", "a"]) is None


@pytest.mark.parametrize("origin", ["subdirectory", "sources", "table", "name"])
def test_each_group_is_summarized(tmp_path, origin, capsys):
    groups = {
        "BraTS-GLI-00001-000": "BraTS-GLI",
        "BraTS-GLI-00002-000": "BraTS-GLI",
        "BraTS-SSA-00001-000": "BraTS-SSA",
    }
    if origin != "name":
        groups = dict(zip("abc", groups.values(), strict=True))
    for (name, group), start in zip(groups.items(), (2, 7, None), strict=True):
        save_cases(
            tmp_path / "cases" / (group if origin in ("subdirectory", "sources") else ""), **{name: create_cube()}
        )
        if start:
            save_cases(tmp_path / "predictions", **{name: create_cube(start)})
    if origin == "sources":
        save_cases(tmp_path / "cases/pseudo", d=create_cube())
        (tmp_path / "cases/sources.csv").write_text("directory,model_labelled\nBraTS-GLI,\nBraTS-SSA,no\npseudo,yes")
    (tmp_path / "groups.csv").write_text("Case;Site\n" + "\n".join(map(";".join, groups.items())))
    flags = [f"--groups={tmp_path / 'groups.csv'}"] * (origin == "table")
    _, rows = run_evaluate(tmp_path, f"--summary={tmp_path / 'summary.csv'}", *flags)
    assert {row["case"]: row["group"] for row in rows} == {**groups, "mean": ""}
    columns = ("group", "cases", "failed_cases", "mean", "ci_low", "ci_high")
    assert [
        [row[name] for name in columns] for row in read_csv(tmp_path / "summary.csv") if row["metric"] in ("dice", "")
    ] == [
        ["all", "2", "1", "0.75", "0.5", "1.0"],
        ["BraTS-GLI", "2", "0", "0.75", "0.5", "1.0"],
        ["BraTS-SSA", "0", "1", "", "", ""],
    ]
    assert "0.750 (0.500 to 1.000)" in capsys.readouterr().out


def test_case_without_group_rejected(tmp_path, capsys):
    save_cases(tmp_path, a=create_cube(), b=create_cube())
    (tmp_path / "groups.csv").write_text("case,group\na,x\n")
    assert run_command(["evaluate", str(tmp_path), f"--groups={tmp_path / 'groups.csv'}"]) == 2
    assert "no group for b" in capsys.readouterr().err
