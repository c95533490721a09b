"""Helpers of all benchmarks, which read the cases from the directory GLIOMASEG_DATA."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from GliomaSegLib.core.options import Options
from GliomaSegLib.datasets.labelled_cases import find_labelled_cases
from GliomaSegLib.models.config import ModelConfig
from GliomaSegLib.pipeline import load_study, segment_loaded_study
from Testing.support.studies import create_study, get_volumes

DATA_DIRECTORY = Path(os.environ["GLIOMASEG_DATA"])
DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def iterate_cases(split="validation"):
    """Yield the name, the volumes and the reference labels of each case in `split`."""
    for case in find_labelled_cases(DATA_DIRECTORY / split):
        yield case.name, get_volumes(case.get_sources().read()), case.read_labels()


def segment_volumes(volumes, **options):
    options = Options(**options)
    return segment_loaded_study(load_study(create_study(volumes), options), ModelConfig.open(options.models), options)


def measure_command(*arguments):
    """Return the seconds and the peak memory, in GB, of `gliomaseg` with `arguments` in a new process."""
    # A child's peak RSS starts at its parent's, so a small intermediate process starts the command.
    code = (
        "import resource, subprocess, sys, time; start = time.perf_counter(); subprocess.run(sys.argv[1:], check=True);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, sys.executable, "-m", "GliomaSegLib", *arguments])
    return tuple(map(float, output.split()[-2:]))


def format_table(header, rows):
    """Return a Markdown table."""
    return "\n".join(
        "| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float | np.floating) else str(cell) for cell in row) + " |"
        for row in (header, ["---"] * len(header), *rows)
    )


def format_dice_table(title, scores):
    """`scores` maps a row's name to each case's Dice of WT, TC and ET."""
    rows = [[name, *np.mean(values, axis=0), np.mean(values)] for name, values in scores.items()]
    return format_table([title, "WT", "TC", "ET", "Mean"], rows)


def publish_tables(page, **tables):
    """Print each of `tables`, and replace the table after the marker `<!-- name -->` in the docs' `page` with it."""
    text = (DOCS_DIRECTORY / page).read_text("utf-8")
    for name, content in tables.items():
        print(f"\n{content}")
        prefix, suffix = re.split(rf"<!-- {name} -->\n(?:\|.*\n)*", text)
        text = f"{prefix}<!-- {name} -->\n{content}\n{suffix}"
    (DOCS_DIRECTORY / page).write_text(text, "utf-8")


def format_interval(values):
    """Return the 95% bootstrap confidence interval of the mean of `values`, as text."""
    means = np.random.default_rng(0).choice(values, (5000, len(values))).mean(axis=1)
    return "{:.3f} to {:.3f}".format(*np.percentile(means, (2.5, 97.5)))
