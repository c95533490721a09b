import csv
import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
from distributed import LocalCluster

from GliomaSegLib import open_result
from GliomaSegLib.cohort.batch import segment_cohort
from GliomaSegLib.core.labels import Label
from GliomaSegLib.core.options import MethodName, Options
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.label_maps import write_label_map
from GliomaSegLib.utils.tables import read_table, write_table

OPTIONS = Options(method=MethodName.FAST, override_checks=True)
TIMEOUT_SECONDS = 200
COMMAND = [sys.executable, "-m", "GliomaSegLib", "batch", "--method", "fast", "--override-checks"]


@pytest.fixture
def cohort(synthetic_directory, tmp_path):
    for name in "abc":
        shutil.copytree(synthetic_directory, tmp_path / "cohort" / name)
    return tmp_path / "cohort"


def get_modification_times(output_directory):
    return {file.parent.name: file.stat().st_mtime_ns for file in output_directory.glob("*/measurements.json")}


def read_statuses(output_directory):
    return {row["study"]: row["status"] for row in read_table(output_directory / "volumes.csv", ["study"])}


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_names_escaped_for_spreadsheets(tmp_path):
    names = ["=1+1", "@x", "-2", "007", "1e5", "2024-01-02", "MARCH1", "case 1"]
    write_table(tmp_path / "t.csv", [{"study": name, "ml": -1.5} for name in names])
    rows = list(csv.reader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines()))[1:]
    assert rows == [[f"'{name}", "-1.5"] for name in names[:-1]] + [["case 1", "-1.5"]]


def test_rerun_is_incremental(cohort, tmp_path):
    output_directory = tmp_path / "out"
    (cohort / "<b>&bad").mkdir()
    (cohort / "<b>&bad/t2.nii.gz").write_text("not an image")
    outcomes = segment_cohort(cohort, output_directory, OPTIONS)
    assert read_statuses(output_directory) == {"<b>&bad": "failed", "a": "done", "b": "done", "c": "done"}
    assert outcomes[0].cause.startswith(str(cohort / "<b>&bad/t2.nii.gz"))
    assert "<b>" not in (output_directory / "index.html").read_text("utf-8")
    first_times, labels = get_modification_times(output_directory), open_result(output_directory / "a").labels
    write_label_map(
        Volume(labels.array * (labels.array != Label.ED.value), labels.grid), output_directory / "a/segmentation.nii.gz"
    )
    for name in "ab":
        os.utime(cohort / name / "scan_t1.nii.gz", (0, 0))
    outcomes = segment_cohort(cohort, output_directory, OPTIONS)
    assert [name for name in "abc" if get_modification_times(output_directory)[name] != first_times[name]] == ["b"]
    assert (outcomes[1].status, outcomes[1].volumes_ml["ED"]) == ("kept", 0)
    second_times = get_modification_times(output_directory)
    segment_cohort(cohort, output_directory, Options(override_checks=True))
    assert [name for name in "abc" if get_modification_times(output_directory)[name] != second_times[name]] == [
        "b",
        "c",
    ]


def test_resume_after_kill(cohort, tmp_path):
    for name in "def":  # more studies than run at once
        shutil.copytree(cohort / "a", cohort / name)
    output_directory = tmp_path / "out"
    with subprocess.Popen([*COMMAND, cohort, "-o", output_directory]) as process:
        wait_until(lambda: any(output_directory.glob("*/thumbnail.jpg")))
        process.kill()
    times_before_resume = get_modification_times(output_directory)
    assert len(times_before_resume) < 6
    subprocess.run([*COMMAND, cohort, "-o", output_directory], check=True)
    assert read_statuses(output_directory) == dict.fromkeys("abcdef", "done")
    assert get_modification_times(output_directory).items() >= times_before_resume.items()


def test_interrupted_save_is_not_edit(cohort, tmp_path, monkeypatch):
    original_replace = Path.replace

    def replace_or_interrupt(source, target):
        if source.name == "measurements.json" and target.parent.name == "b":
            raise KeyboardInterrupt
        return original_replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace_or_interrupt)
        segment_cohort(cohort, tmp_path / "out", OPTIONS)
    assert [outcome.status for outcome in segment_cohort(cohort, tmp_path / "out", OPTIONS)] == ["done"] * 3


@pytest.mark.parametrize("size_limit", [5_000, 1_000_000])
def test_resume_after_full_disk(cohort, tmp_path, size_limit):
    output_directory = tmp_path / "out"
    shutil.rmtree(cohort / "c")
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, (size_limit, original_limits[1])
    )  # the kernel then fails writes as on a full disk
    try:
        outcomes = segment_cohort(cohort, output_directory, OPTIONS)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
    assert all("disk is full" in outcome.cause or os.strerror(errno.EFBIG) in outcome.cause for outcome in outcomes)
    assert not list(output_directory.glob("*/*"))
    assert [outcome.status for outcome in segment_cohort(cohort, output_directory, OPTIONS)] == ["done", "done"]


def test_cluster_survives_worker_loss(cohort, tmp_path):
    output_directory = tmp_path / "out"
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        worker_pid = cluster.workers[0].pid

        def kill_when_busy():
            wait_until(lambda: all(worker.processing for worker in cluster.scheduler.workers.values()))
            os.kill(worker_pid, signal.SIGKILL)

        kill_thread = Thread(target=kill_when_busy)
        kill_thread.start()
        segment_cohort(cohort, output_directory, OPTIONS, scheduler_address=cluster.scheduler_address)
        kill_thread.join()
        assert cluster.workers[0].pid != worker_pid
    assert read_statuses(output_directory) == dict.fromkeys("abc", "done")
    segment_cohort(cohort / "a", tmp_path / "local", OPTIONS)
    assert np.array_equal(
        open_result(output_directory / "c").labels.array, open_result(tmp_path / "local/scan").labels.array
    )
