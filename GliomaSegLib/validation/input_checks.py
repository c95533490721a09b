"""The checks that need no preprocessing: of a study's sequences, DICOM identities and intensities."""

from collections.abc import Collection, Iterator

import numpy as np

from ..core.sequences import FLUID_PREFERENCE, SEQUENCES, SequenceName
from ..core.study import Study
from ..imaging.intensity import compute_median
from ..imaging.volume import Volume
from ..preprocessing.brain_extraction import (
    is_skull_stripped,
    remove_background,
    remove_background_noise,
    remove_non_finite,
)
from ..utils.errors import CheckFailure, InputError

SAMPLE_SPACING_MM = 3


def require_sequences(sequences: Collection[str], needs_all_sequences: bool) -> None:
    if not any(sequence in sequences for sequence in FLUID_PREFERENCE):
        raise InputError("The study has neither FLAIR nor T2, so the tumour's extent cannot be seen. Add one of them.")
    if len(sequences) < 2:
        raise InputError("The study has only one sequence. Add at least one more.")
    if needs_all_sequences and len(sequences) < len(SEQUENCES):
        raise InputError("This method needs all of T1, T1ce, T2 and FLAIR. Use the ensemble for this study.")


def require_usable_study(study: Study, needs_all_sequences: bool) -> None:
    """Raise `InputError` for the faults that cannot be overridden."""
    require_sequences(study.scans, needs_all_sequences)
    for sequence, scan in study.scans.items():
        sample = _subsample_volume(scan.volume)
        if np.count_nonzero(sample != compute_median(sample)) < 100:
            raise InputError(f"The {study.describe_scan(sequence)} is blank. Choose a scan that shows the brain.")


def check_inputs(study: Study) -> Iterator[CheckFailure]:
    yield from _check_identities(study)
    for sequence, scan in study.scans.items():
        name, sample = study.describe_scan(sequence), _subsample_volume(scan.volume)
        if not scan.volume.has_orientation:
            yield CheckFailure(
                f"no_orientation:{sequence}",
                f"The {name} has no orientation in its header, so left and right cannot be told. "
                "Convert it from DICOM again.",
            )
        if _is_ct(sample):
            yield CheckFailure(f"ct:{sequence}", f"The {name} looks like a CT. Choose an MR scan.")
        elif _is_label_map(sample):
            message = f"The {name} looks like a label map or mask. Choose an MR scan."
            yield CheckFailure(f"label_map:{sequence}", message)
    can_be_stripped = study.brain_mask or SequenceName.T1 in study.scans or SequenceName.T1CE in study.scans
    if not can_be_stripped and not is_skull_stripped(remove_background(study.scans[study.reference].volume)):
        yield CheckFailure(  # deepbet then includes scalp, whose fat is segmented as edema
            "skull_without_t1",
            f"The {study.describe_scan(study.reference)} shows the skull, and removing it reliably needs a T1 or a "
            "T1ce. Add one of them, or supply a brain mask.",
        )


def _check_identities(study: Study) -> Iterator[CheckFailure]:
    identities = {sequence: scan.identity for sequence, scan in study.scans.items() if scan.identity}
    if not identities:
        return
    reference = min(identities, key=lambda sequence: sequence != study.reference)
    expected = identities[reference]
    for sequence, actual in identities.items():
        if actual != expected:
            key = (
                "patient" if actual.patient != expected.patient else "date" if actual.date != expected.date else "exam"
            )
            yield CheckFailure(
                f"other_{key}:{sequence}",
                f"By its DICOM tags, the {study.describe_scan(sequence)} is of another {key} than the "
                f"{study.describe_scan(reference)}. Choose scans of one study.",
            )


def _subsample_volume(volume: Volume) -> np.ndarray:
    return remove_background_noise(remove_non_finite(volume.subsample(SAMPLE_SPACING_MM).astype(np.float32)))


def _is_ct(sample: np.ndarray) -> bool:
    """Return whether the brain is near 0 Hounsfield units or, in any units, uniform and far from air and bone."""
    air, bone = np.percentile(sample, (5, 99.7))
    tissue = sample[sample > air + 0.15 * (bone - air)]
    if not tissue.size:
        return False
    low, brain, high = np.percentile(tissue, (30, 45, 60))
    is_hounsfield = air < -900 and -50 < brain < 100
    return bool(is_hounsfield or 0 < 30 * (high - low) < min(brain - air, bone - brain))


def _is_label_map(sample: np.ndarray) -> bool:
    """Return whether `sample` has few distinct values, or is piecewise constant."""
    values, counts = np.unique(sample, return_counts=True)
    is_foreground = ~np.isin(sample, values[counts.argsort()[-2:]])  # neither background nor padding
    is_constant = is_foreground[1:, 1:, 1:] & (sample[1:, 1:, 1:] == sample[:-1, :-1, :-1])
    return bool(len(values) < 16 or is_constant.sum() > 0.4 * is_foreground.sum())
