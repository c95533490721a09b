"""Run times against nnU-Net's, on an idle machine: python -m Testing.benchmarks.speed PEER_COMMAND...

The peer's command is given the four files of the sample study, and prints its seconds last. With `--profile`
as the only argument, only the table of steps is measured, which needs no Slicer.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np

from GliomaSegLib import segment
from GliomaSegLib.core.sequences import SequenceName
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.source_discovery import find_sources
from Testing.benchmarks.common import DATA_DIRECTORY, format_table, measure_command, publish_tables
from Testing.support.dicom import write_dicom_study
from Testing.support.studies import draw_spheres, get_volumes, write_study

REPEAT_COUNT = 3
SELECTION_TO_CLICK_SECONDS = 2.7
"""Three seconds, less the panel's delay."""
SAMPLE_STUDY, RAW_STUDY = DATA_DIRECTORY / "original", DATA_DIRECTORY / "clinical/TCGA-FG-6692"


def measure_median_seconds(function, set_up=lambda: None):
    seconds = []
    for _ in range(REPEAT_COUNT):
        set_up()
        start = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start)
    return median(seconds)


def measure_slicer_logic(volumes, temporary_directory):
    from GliomaSegSlicer.logic import SegmentationLogic
    from GliomaSegSlicer.mrml.segments import show_surfaces
    from GliomaSegSlicer.self_test import wait_for_result
    from GliomaSegSlicer.worker_client import WorkerClient
    from vtk.util.numpy_support import vtk_to_numpy

    from Testing.support.mrml import add_volumes, create_editor, create_scene, paint_segment

    logic = SegmentationLogic(create_scene(temporary_directory), lambda: WorkerClient([sys.executable]))
    nodes = add_volumes(logic.scene, volumes)
    logic.parameter_node.infer_inputs()

    def run_segmentation():
        logic.start_segmentation()
        wait_for_result(logic)

    def change_scan():
        """Change one voxel, so that the worker has no cached result."""
        logic.select_result(None)
        image = nodes[SequenceName.T1].GetImageData()
        vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])[77, 120, 120] += 1
        image.Modified()

    def select_scans():
        """As a reader does, who then takes a moment to click."""
        change_scan()
        logic.start_speculative_run()
        time.sleep(SELECTION_TO_CLICK_SECONDS)

    run_segmentation()
    immediate_seconds = measure_median_seconds(run_segmentation, change_scan)
    seconds, result = measure_median_seconds(run_segmentation, select_scans), logic.result
    logic.stop_worker()
    show_surfaces(result.node)
    position, grid = result.record.review_regions[0].position_lps, volumes[SequenceName.T1CE].grid
    strokes = [draw_spheres(grid, (np.add(position, 5 * index), 8, 1)) for index in range(REPEAT_COUNT)]
    editor = create_editor(logic.scene, result.node, nodes[SequenceName.T1CE])

    def paint_stroke():
        paint_segment(editor, "ET", strokes.pop())
        result.update_table()

    return {
        "Slicer logic, warm: click to segments, 3 s after selecting the scans": seconds,
        "The same, with no time between selection and click": immediate_seconds,
        "Slicer logic: brush stroke to surfaces and volumes": measure_median_seconds(paint_stroke),
    }


def publish_profile(temporary_directory):
    """Publish the median seconds of each step that the pipeline reports, in new processes."""
    runs = {
        "Raw study": (RAW_STUDY, "ensemble"),
        "Ensemble": (SAMPLE_STUDY, "ensemble"),
        "`fast`": (SAMPLE_STUDY, "fast"),
        "`multiview`": (SAMPLE_STUDY, "multiview"),
    }
    steps, columns = [], {}
    for title, (study, method) in runs.items():
        command = [sys.executable, "-m", "Testing.benchmarks.steps", study, temporary_directory / "steps", method]
        rounds = [json.loads(subprocess.check_output(command)) for _ in range(REPEAT_COUNT)]
        columns[title] = {step: f"{median(seconds[step] for seconds in rounds):.2f}" for step in rounds[0]}
        for previous, step in pairwise([None, *rounds[0]]):
            if step not in steps:
                steps.insert(steps.index(previous) + 1 if previous else 0, step)
    rows = [[step, *(column.get(step, "") for column in columns.values())] for step in steps]
    publish_tables("speed.md", steps=format_table(["Step, in seconds", *columns], rows))


def main(peer_command, temporary_directory):
    sources = find_sources(SAMPLE_STUDY)
    volumes, output_directory = get_volumes(sources.read()), temporary_directory / "out"
    fine_grid = volumes[SequenceName.T1].grid.change_spacing(10 ** (-1 / 3))
    large_study = write_study(
        {
            name: Volume(resample_volume(volume, fine_grid).astype(np.int16), fine_grid)
            for name, volume in volumes.items()
        },
        temporary_directory / "large",
    )
    write_dicom_study(volumes, temporary_directory / "dicom")
    # Each command's target is its minimum speedup over the peer.
    commands = {
        "Ensemble": (36, ["segment", SAMPLE_STUDY, "-o", output_directory]),
        "`fast`": (50, ["segment", SAMPLE_STUDY, "-o", output_directory, "--method=fast"]),
        "`multiview`": (8, ["segment", SAMPLE_STUDY, "-o", output_directory, "--method=multiview"]),
        "Ensemble, from 620 DICOM files": (None, ["segment", temporary_directory / "dicom", "-o", output_directory]),
        "Ensemble, ten times the voxels": (None, ["segment", large_study, "-o", output_directory]),
        "`report`, ten times the voxels": (None, ["report", output_directory]),
        "Raw study": (20, ["segment", RAW_STUDY, "-o", output_directory]),
        "`report`, raw study": (None, ["report", output_directory]),
        "`--help`": (None, ["--help"]),
    }
    peer_times, runs = [], defaultdict(list)
    for _ in range(REPEAT_COUNT):  # interleaved, so that a temporary slowdown does not affect every run of one command
        peer_times.append(float(subprocess.check_output([*peer_command, *sources.get_files()]).split()[-1]))
        for name, (_, arguments) in commands.items():
            if arguments[0] == "segment":
                shutil.rmtree(output_directory, ignore_errors=True)
            runs[name].append(measure_command(*arguments))
    peer = median(peer_times)
    rows = [["nnU-Net, sliding window only", f"{peer:.1f}", "", "", ""]]
    for name, (target, arguments) in commands.items():
        seconds, memory = np.median(runs[name], axis=0)
        ratio = f"{peer / seconds:.1f}" if arguments[0] == "segment" else ""
        rows.append([name, f"{seconds:.2f}", f"{memory:.2f}", ratio, target or ""])
    segment(SAMPLE_STUDY)
    warm = {
        "Python `segment()`, warm": measure_median_seconds(lambda: segment(SAMPLE_STUDY, output_directory))
    } | measure_slicer_logic(volumes, temporary_directory)
    rows += [[name, f"{seconds:.2f}", "", "", ""] for name, seconds in warm.items()]
    header = ["Work", "Seconds", "GB", "Times nnU-Net's speed", "Target"]
    publish_tables("speed.md", times=format_table(header[:-1], [row[:-1] for row in rows]))
    print(f"\n{format_table(header, rows)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        if sys.argv[1:] != ["--profile"]:
            main(sys.argv[1:], Path(directory))
        publish_profile(Path(directory))
