"""Batch against single runs, in time and peak memory: python -m Testing.benchmarks.batch [BASELINE_COMMAND...]

BASELINE_COMMAND is the `gliomaseg` of release 0.1, which then runs the same batch.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from GliomaSegLib import open_result
from GliomaSegLib.cohort.worklist import Worklist
from Testing.benchmarks.common import DATA_DIRECTORY, format_table, measure_command, publish_tables

TARGET_SPEEDUP = 2


def measure_save(output_directory, name):
    """Return the seconds that a worklist takes to save one reviewed result and to rewrite the tables."""
    worklist = Worklist(output_directory)
    result = open_result(worklist.get_result_directory(name)).mark_reviewed()
    start = time.perf_counter()
    worklist.save_result(name, result)
    return time.perf_counter() - start


def main(baseline_command, temporary_directory):
    single_directory, batch_directory, table = (temporary_directory / name for name in ("single", "batch", "all.csv"))
    studies = sorted((DATA_DIRECTORY / "validation").glob("*/"))
    all_studies = [*sorted((DATA_DIRECTORY / "train").glob("*/")), *studies]
    table.write_text("\n".join(["folder", *map(str, all_studies)]))
    single_runs = np.array(
        [measure_command("segment", study, "-o", single_directory / study.name) for study in studies]
    )
    seconds, memory = measure_command("batch", table, "-o", batch_directory)
    rows = [
        [f"{len(studies)} single runs", single_runs[:, 0].sum(), single_runs[:, 1].max()],
        [f"A batch of {len(all_studies)}", seconds, memory],
        ["The same batch again", *measure_command("batch", table, "-o", batch_directory)],
    ]
    cells = [[name, f"{duration:.0f}", f"{peak:.2f}"] for name, duration, peak in rows]
    if baseline_command:
        start = time.perf_counter()
        subprocess.run([*baseline_command, "batch", table, "-o", temporary_directory / "baseline"], check=True)
        baseline_seconds = time.perf_counter() - start
        cells.append([f"The batch of {len(all_studies)} with release 0.1", f"{baseline_seconds:.0f}", ""])
        print(f"The batch is {baseline_seconds / seconds:.2f} times as fast as that. The target is {TARGET_SPEEDUP}.")
    publish_tables("cohorts.md", times=format_table(["Work", "Seconds", "Peak GB"], cells))
    identical_count = sum(
        np.array_equal(*(open_result(path / study.name).labels.array for path in (single_directory, batch_directory)))
        for study in studies
    )
    print(f"\nIdentical labels: {identical_count} of {len(studies)}.")
    print(f"Saving one result and the tables took {measure_save(batch_directory, studies[0].name):.1f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(sys.argv[1:], Path(directory))
