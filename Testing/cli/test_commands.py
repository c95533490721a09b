import hashlib
import json
import shutil
import subprocess
import sys
from dataclasses import astuple, replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from unittest.mock import Mock

import nibabel
import numpy as np
import pytest

from GliomaSegLib import InputError
from GliomaSegLib.cli import run_command
from GliomaSegLib.core.labels import Label
from GliomaSegLib.datasets import sample
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.image_files import write_volume
from GliomaSegLib.io.result_directory import save_result
from GliomaSegLib.utils.tables import read_table
from Testing.support.studies import draw_spheres


def run_in_subprocess(*arguments):
    return subprocess.run([sys.executable, "-m", "GliomaSegLib", *arguments], capture_output=True, text=True)


def test_lazy_imports():
    code = (
        "import sys, GliomaSegLib.export.exporters, GliomaSegLib.export.followup.api; print('torch' in sys.modules);"
        "import GliomaSegLib.inference.runner, GliomaSegLib.pipeline; print('GliomaSegLib.training' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "False"]


def test_demo_writes_overlay(tmp_path):
    process = run_in_subprocess("demo", "-o", tmp_path)
    assert process.returncode == 0
    assert "synthetic" in process.stdout
    assert "Whole tumour" in process.stdout
    assert (tmp_path / "overlay.png").read_bytes().startswith(b"\x89PNG")


def test_demo_keeps_user_overlay(tmp_path):
    (tmp_path / "overlay.png").write_text("user content")
    assert run_command(["demo", "-o", str(tmp_path)]) == 2
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"overlay.png": "user content"}


def test_invalid_input_exit_status(synthetic_directory, tmp_path):
    (tmp_path / "flair.nii.gz").write_bytes((synthetic_directory / "scan_flair.nii.gz").read_bytes()[:9000])
    process = run_in_subprocess(
        "segment", synthetic_directory, "--flair", tmp_path / "flair.nii.gz", "-o", tmp_path / "out"
    )
    assert process.returncode == 2
    assert process.stderr.startswith(f"gliomaseg: {tmp_path / 'flair.nii.gz'} is truncated")
    assert len(process.stderr.splitlines()) == 1
    assert not (tmp_path / "out").exists()


def test_segment_to_evaluate_workflow(synthetic_directory, tmp_path, capsys):
    output_directory, study = str(tmp_path / "out"), shutil.copytree(synthetic_directory, tmp_path / "study")
    (study / "scan_dwi.nii.gz").touch()
    command = ["segment", str(study), f"--t1={study}/scan_t1.nii.gz", "-o", output_directory]
    assert run_command([*command, "--method", "fast", "--enhancing-label", "4", "--override-checks"]) == 0
    assert "Not used: scan_dwi.nii.gz: it is not a T1, T1ce, T2 or FLAIR." in capsys.readouterr().out
    assert set(np.unique(nibabel.load(f"{output_directory}/segmentation.nii.gz").dataobj)) == {0, 1, 2, 4}
    assert json.loads((tmp_path / "out/measurements.json").read_text())["produced_by"]["method"] == "fast"
    assert run_command(["review", output_directory, "--done"]) == run_command(["report", output_directory]) == 0
    assert "Whole tumour" in (tmp_path / "out/report.html").read_text("utf-8")
    assert run_command(["export", output_directory, "--training-case", str(tmp_path / "cases/one")]) == 0
    assert (
        run_command(["evaluate", str(tmp_path / "cases"), "--predictions", f"{output_directory}/segmentation.nii.gz"])
        == 0
    )
    assert ["mean", "ET", "1"] in [line.split()[:3] for line in capsys.readouterr().out.splitlines()]
    assert run_command(command) == 2


def test_compare_reviewed_results(synthetic_result, tmp_path, capsys):
    before, after = str(tmp_path / "before"), str(tmp_path / "after")
    labels = synthetic_result.labels
    without_edema = replace(
        synthetic_result, labels=Volume(labels.array * (labels.array != Label.ED.value), labels.grid)
    )
    save_result(synthetic_result, tmp_path / "before")
    save_result(without_edema.mark_reviewed(), tmp_path / "after")
    assert run_command(["compare", before, after]) == 2
    assert "review" in capsys.readouterr().err
    assert (
        run_command(["review", before, "--done"])
        == run_command(["compare", before, after, "-o", str(tmp_path / "change.csv")])
        == 0
    )
    assert "New lesions: 0" in capsys.readouterr().out
    rows = {row["name"]: row for row in read_table(tmp_path / "change.csv", ["name"])}
    differences = [float(rows[name]["difference"]) for name in ("WT", "TC", "ET")]
    assert differences == pytest.approx(
        [-np.count_nonzero(labels.array == Label.ED.value) * labels.grid.voxel_ml, 0, 0], abs=0.002
    )


@pytest.mark.parametrize("command", [["compare", "absent", "absent"], ["evaluate", "absent"]])
def test_existing_table_rejected_first(tmp_path, capsys, command):
    table = tmp_path / "table.csv"
    table.write_text("user content")
    assert run_command([*command, "-o", str(table)]) == 2
    assert f"{table} exists" in capsys.readouterr().err
    assert run_command([*command, "-o", str(table), "--overwrite"]) == 2
    assert "absent" in capsys.readouterr().err
    assert table.read_text() == "user content"


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (ImportError("libtorch_cpu.so: failed to map segment from shared object"), "ran out of memory"),
        (RuntimeError("can't start new thread"), "ran out of memory"),
        (MemoryError(), "ran out of memory"),
        (ZeroDivisionError("division by zero"), "failed unexpectedly (ZeroDivisionError: division by zero)"),
    ],
)
def test_exception_exit_status(monkeypatch, capsys, error, expected):
    monkeypatch.setattr("GliomaSegLib.api.segment", Mock(side_effect=error))
    assert run_command(["segment", "study", "-o", "out"]) == 1
    assert expected in capsys.readouterr().err


def test_no_semaphore_leak(tmp_path):
    file = tmp_path / "a_seg.nii.gz"
    write_volume(draw_spheres(Grid.create_canonical((20, 20, 20)), ((9, 9, 9), 5, 3)), file)
    process = run_in_subprocess("evaluate", file, "--predictions", file)
    assert (process.returncode, process.stderr) == (0, "")


@pytest.fixture
def server_url(tmp_path):
    (tmp_path / "served").mkdir()
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    ) as http_server:
        Thread(target=http_server.serve_forever).start()
        yield f"http://127.0.0.1:{http_server.server_port}"
        http_server.shutdown()


def test_sample_checksum_verified(server_url, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    checksums = {"t1.nii.gz": hashlib.sha256(b"right").hexdigest()}
    (tmp_path / "served/t1.nii.gz").write_bytes(b"wrong")
    with pytest.raises(InputError, match="checksum"):
        sample.download_sample(tmp_path / "sample", server_url, checksums)
    assert not (tmp_path / "sample/t1.nii.gz").exists()
    (tmp_path / "served/t1.nii.gz").write_bytes(b"right")
    sample.download_sample(tmp_path / "sample", server_url, checksums)
    assert (tmp_path / "sample/t1.nii.gz").read_bytes() == b"right"


def test_sample_checksums_match_data(data):
    files = (data / "original" / sample.NAME).iterdir()
    assert {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files} == sample.SHA256


def test_train_forwards_flags(monkeypatch):
    monkeypatch.setattr("GliomaSegLib.training.trainer.train_models", train_models := Mock(return_value=[]))
    flags = "--preset gpu --stages unet3d,tune --start-from initial --atlas atlas --tuning-cases 2 --folds 5 --seed 7"
    assert run_command(f"train cases -o model {flags} --device cpu --labels mixed --set steps=500".split()) == 0
    expected = ("gpu", ["unet3d", "tune"], Path("initial"), Path("atlas"), 2, 7, "cpu", "mixed", {"steps": 500})
    cases_path, output_directory, settings = train_models.call_args.args
    assert (cases_path, output_directory, astuple(settings)) == (Path("cases"), Path("model"), expected)
    assert train_models.call_args.kwargs["fold_count"] == 5
