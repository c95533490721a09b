"""Helpers of the cohort tests."""

from dataclasses import replace

import numpy as np

from GliomaSegLib import InputError
from GliomaSegLib.cohort.discovery import discover_studies
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.pipeline import create_provenance
from GliomaSegLib.utils.tables import read_table
from Testing.support.studies import create_empty_files, create_mask_result, draw_spheres, write_study

ALL_SEQUENCES = "flair t1 t1ce t2"
GRID = Grid.create_canonical((20, 20, 20))
OVERRIDE = "The T2 looks like a CT."


def write_scans(directory, seed):
    rng = np.random.default_rng(seed)
    write_study({name: Volume(rng.integers(2, 250, GRID.shape, np.uint8), GRID) for name in ("t1ce", "t2")}, directory)


def create_result(study, model, options, progress):
    layers = {sequence: scan.volume for sequence, scan in study.scans.items()}
    labels = draw_spheres(GRID, ((9, 9, 9), 5, 3))
    result = create_mask_result(
        labels,
        layers,
        study.scans,
        scans=study.scan_records,
        overridden_checks=[OVERRIDE],
        input_fingerprint=study.input_fingerprint,
    )
    record = replace(result.record, provenance=create_provenance(model, options, "cpu"))
    return replace(result, record=record, unused_inputs=study.unused_inputs)


def read_rows(table):
    return read_table(table, ["study"])


def describe_studies(cohort):
    """Return each study's sequences, or its error, by the name of its result directory."""
    studies = {}
    for entry in discover_studies(cohort, cohort / "out"):
        try:
            studies[entry.directory_name] = " ".join(sorted(entry.find_sources().scans))
        except InputError as error:
            studies[entry.directory_name] = str(error)
    return studies


def create_images(root, stems):
    return create_empty_files(root, *(f"{stem}.nii.gz" for stem in stems.split()))
