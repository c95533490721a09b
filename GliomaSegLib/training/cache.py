"""Preprocessing labelled cases once, through the stages that inference uses, into arrays for training."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..core.labels import LABEL_SCHEMA
from ..core.provenance import StepKind
from ..core.sequences import T1_CHANNEL, T1CE_CHANNEL
from ..core.study import Study
from ..datasets.labelled_cases import LabelledCase
from ..imaging.resampling import resample_volume
from ..imaging.volume import Volume
from ..inference.fusion import assign_labels
from ..models.pose_cube import SOURCE_SPACING_MM
from ..preprocessing.brain_extraction import remove_background
from ..preprocessing.preprocessor import PreprocessedStudy, preprocess_study
from ..utils.atomic import open_atomic_directory, open_atomic_file
from ..utils.errors import InputError
from ..validation.input_checks import require_usable_study
from .atlas import Atlas
from .cases import TrainingCase, write_case

CACHE_VERSION = 2
HEAD_MARGIN_MM = 36


def cache_cases(cases: Sequence[LabelledCase], cache_directory: Path) -> None:
    """Write each case into `cache_directory / case.name`, unless its files are unchanged since it was cached."""
    for case in tqdm(cases, "Preparing cases", disable=None):
        sources, status, directory = case.get_sources(), case.label_file.stat(), cache_directory / case.name
        fingerprint = json.dumps(
            [
                CACHE_VERSION,
                sources.compute_file_fingerprint(),
                status.st_size,
                status.st_mtime_ns,
                dict(case.label_mapping),
            ]
        )
        fingerprint_file = directory / "fingerprint.json"
        if fingerprint_file.is_file() and fingerprint_file.read_text() == fingerprint:
            continue
        study, reference = sources.read(), case.read_labels()
        require_usable_study(study, needs_all_sequences=False)
        preprocessed = preprocess_study(study)
        # Each region is interpolated linearly, so that the labels of a coarse scan get smooth borders.
        regions = LABEL_SCHEMA.compute_masks(reference.array)
        labels = assign_labels(
            np.stack([resample_volume(Volume(mask, reference.grid), preprocessed.grid) for mask in regions])
        )
        labels *= preprocessed.brain
        if np.count_nonzero(labels) / 1000 < 0.5 * np.count_nonzero(regions[0]) * reference.grid.voxel_ml:
            raise InputError(f"{case.label_file} lies mostly outside the brain. Check that it has the scans' geometry.")
        with open_atomic_directory(directory) as temporary_directory:
            for outdated_file in directory.rglob("*.np[yz]"):
                outdated_file.unlink()
            write_case(temporary_directory, preprocessed.images, labels)
            if any(step.kind == StepKind.SKULL_STRIPPING for step in preprocessed.steps):
                np.save(temporary_directory / "head.npy", _resample_head(study, preprocessed))
            (temporary_directory / fingerprint_file.name).write_text(fingerprint)


def _resample_head(study: Study, preprocessed: PreprocessedStudy) -> np.ndarray:
    """Return the pose network's training arrays: the brain mask, then each scan that registration has not moved."""
    box = tuple(slice(-HEAD_MARGIN_MM, size + HEAD_MARGIN_MM) for size in preprocessed.grid.shape)
    grid = preprocessed.grid.crop(box).change_spacing(SOURCE_SPACING_MM)
    moved = {step.sequences[0] for step in preprocessed.steps if step.kind == StepKind.REGISTRATION}
    scans = [remove_background(scan.volume) for sequence, scan in study.scans.items() if sequence not in moved]
    return np.stack(
        [resample_volume(volume, grid) for volume in (Volume(preprocessed.brain, preprocessed.grid), *scans)]
    )


def cache_parcellation_targets(cases: Sequence[TrainingCase], atlas_directory: Path) -> None:
    atlas = Atlas(atlas_directory)
    for case in tqdm(cases, "Making parcellation targets", disable=None):
        if case.has_sequence[[T1_CHANNEL, T1CE_CHANNEL]].any() and not (case.directory / "tissues.npy").exists():
            t1 = case.images[T1_CHANNEL if case.has_sequence[T1_CHANNEL] else T1CE_CHANNEL].numpy()
            with open_atomic_file(case.directory / "tissues.npy") as temporary_file:
                np.save(temporary_file, atlas.parcellate_brain(t1, case.labels.numpy() > 0))
