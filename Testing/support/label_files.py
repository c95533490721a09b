"""Small label files, and `gliomaseg evaluate` on them."""

import csv

import nibabel
import numpy as np

from GliomaSegLib.cli import run_command


def create_cube(start=2):
    mask = np.zeros((20, 20, 20), bool)
    mask[start : start + 10, 5:15, 5:15] = True
    return mask


def create_tumour(edema=2, core=1, enhancing=3):
    """Return three slabs of different sizes with the given values."""
    return create_cube() * np.repeat([edema, core, enhancing], [7, 3, 10])[:, None, None]


def save_nifti(array, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(array.astype(np.float32), np.eye(4)), path)


def save_cases(directory, **arrays):
    for name, array in arrays.items():
        save_nifti(array, directory / name / f"{name}_seg.nii.gz")
    return directory


def read_csv(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def run_evaluate(root, *flags, cases="cases", predictions="predictions"):
    """Return the exit status and the CSV's rows for two directories of `root`."""
    table = root / "scores.csv"
    arguments = [str(root / cases), f"--predictions={root / predictions}", f"--output={table}", "--overwrite"]
    return run_command(["evaluate", *arguments, *flags]), read_csv(table)
