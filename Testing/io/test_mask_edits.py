"""Property: no sequence of external edits and commands loses a voxel."""

import csv
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from GliomaSegLib import InputError, open_result
from GliomaSegLib.cli import run_command
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.result_directory import LABEL_MAP_FILE, SEGMENTATION_FILE, save_result
from GliomaSegLib.io.source_discovery import find_sources
from Testing.support.editors import NIFTI_EDITORS, NRRD_EDITORS, save_label_4_with_nibabel
from Testing.support.studies import create_mask_result, draw_spheres, sample_rigid_transform, write_study

STEP_COUNT = 14
COMMANDS = ("review", "review_done", "review_done", "export", "report", "batch", "rerun")


class EditSession:
    """A result directory, and an independent model of what its two mask files hold."""

    def __init__(self, directory, rng, sequences):
        self.directory, self.rng, self.output_directory = directory, rng, directory / "results/study"
        self.has_t1ce = "t1ce" in sequences
        grid = Grid.create_canonical((12, 26, 24), (2, 0.9, 1.1))
        array = draw_spheres(
            grid, *(((12, 11, 11), radius, label) for radius, label in ((10, 2), (8, 3), (6, 1)))
        ).array
        self.grid = grid.apply_transform(sample_rigid_transform(rng, np.zeros(3)))
        study = write_study(dict.fromkeys(sequences, Volume(array, self.grid)), directory / "cohort/study")
        self.automatic = create_mask_result(
            Volume(array, self.grid), None, sequences, input_fingerprint=find_sources(study).compute_file_fingerprint()
        )
        array = self.automatic.labels.array.copy()
        array[0, :12, :12] = 5
        save_result(replace(self.automatic, labels=Volume(array, self.grid)), self.output_directory)
        self.reset_model(array)

    def reset_model(self, array):
        self.arrays = {SEGMENTATION_FILE: array.copy(), LABEL_MAP_FILE: array * (array != 5)}
        self.edited_names = set()

    def edit(self, name):
        box = tuple(slice(start, start + 3) for start in self.rng.integers(0, np.array(self.grid.shape) - 2))
        self.arrays[name][box] = self.rng.choice([0, 1, 2, 3] + [5] * (name == SEGMENTATION_FILE))
        self.arrays[name][11, 25, self.rng.choice(np.flatnonzero(self.arrays[name][11, 25] == 0))] = 2  # never a no-op
        self.save(name)

    def save(self, name):
        editors = NIFTI_EDITORS if name == LABEL_MAP_FILE else NRRD_EDITORS
        # Without a T1ce there is no enhancing tumour to renumber, so 4 would be ambiguous.
        editor = self.rng.choice(
            [other for other in editors if self.has_t1ce or other is not save_label_4_with_nibabel]
        )
        editor(Volume(self.arrays[name], self.grid), self.output_directory / name, self.rng)
        self.edited_names.add(name)

    def get_expected_labels(self):
        """Return None if the two files hold conflicting edits."""
        label_map, labels = self.arrays[LABEL_MAP_FILE], self.arrays[SEGMENTATION_FILE]
        if len(self.edited_names) == 2 and not np.array_equal(label_map, labels * (labels != 5)):
            return None
        if self.edited_names == {LABEL_MAP_FILE}:
            labels = np.where((label_map == 0) & (labels == 5), labels, label_map)
        return labels if self.has_t1ce else np.where(np.isin(labels, (1, 3)), np.uint8(2), labels)

    def resolve_conflict(self):
        self.arrays[LABEL_MAP_FILE] = self.arrays[SEGMENTATION_FILE] * (self.arrays[SEGMENTATION_FILE] != 5)
        self.save(LABEL_MAP_FILE)

    def read_mask_bytes(self):
        return [(self.output_directory / name).read_bytes() for name in self.arrays]

    def run_command(self, command):
        arguments = {
            "review": ["review", self.output_directory],
            "review_done": ["review", self.output_directory, "--done"],
            "export": ["export", self.output_directory, self.directory / "export.nii.gz", "--overwrite"],
            "report": ["report", self.output_directory],
            "batch": ["batch", self.directory / "cohort", "-o", self.output_directory.parent],
            "rerun": ["segment", self.directory / "cohort/study", "-o", self.output_directory],
        }
        return run_command([str(argument) for argument in arguments[command]])


def read_nifti_array(path):
    return np.asarray(nibabel.load(path).dataobj).T


def check_command(session, command):
    expected, mask_bytes = session.get_expected_labels(), session.read_mask_bytes()
    exit_code = session.run_command(command)
    if expected is None or command != "review_done":
        assert session.read_mask_bytes() == mask_bytes
    if expected is None:
        assert exit_code == (1 if command == "batch" else 2)
        session.resolve_conflict()
        return
    assert exit_code == (2 if command == "rerun" else 0)
    result, tumour = open_result(session.output_directory), expected * (expected != 5)
    assert np.array_equal(result.labels.array, expected)
    if command == "review_done":
        assert result.reviewed
        assert np.array_equal(
            sitk.GetArrayFromImage(sitk.ReadImage(session.output_directory / SEGMENTATION_FILE)), expected
        )
        assert np.array_equal(read_nifti_array(session.output_directory / LABEL_MAP_FILE), tumour)
        session.reset_model(expected)
    elif command == "export":
        assert np.array_equal(read_nifti_array(session.directory / "export.nii.gz"), tumour)
    elif command == "report":
        assert f"<td>{result.volumes_ml['WT']:.1f} mL</td>" in (session.output_directory / "report.html").read_text(
            "utf-8"
        )
    elif command == "batch":
        (row,) = csv.DictReader((session.output_directory.parent / "volumes.csv").read_text("utf-8-sig").splitlines())
        assert float(row["WT_ml"]) == pytest.approx(np.count_nonzero(tumour) * session.grid.voxel_ml, abs=1e-3)
    elif command == "rerun":
        with pytest.raises(InputError, match="edited or reviewed"):
            save_result(session.automatic, session.output_directory)


@pytest.mark.parametrize("seed", range(16))
def test_no_edit_is_lost(tmp_path, seed):
    rng = np.random.default_rng(seed)
    session = EditSession(tmp_path, rng, ("t1ce", "flair") if seed % 4 else ("t2", "flair"))
    for _ in range(STEP_COUNT):
        if rng.random() < 0.5:
            session.edit(rng.choice([LABEL_MAP_FILE, SEGMENTATION_FILE]).item())
        else:
            check_command(session, rng.choice(COMMANDS).item())
    check_command(session, "review_done")
