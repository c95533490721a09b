"""Checking the preprocessed images against their sequence names, which are often wrong."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from ..core.sequences import SEQUENCES, SequenceName
from ..core.study import Study
from ..imaging.bounding_box import crop_or_pad
from ..imaging.similarity import SAME_SCAN_CORRELATION, compute_detail_correlation, has_focal_hyperintensity
from ..models.activations import compute_softmax
from ..models.config import ModelConfig
from ..models.devices import get_backend
from ..models.slabs import SLAB_COUNT, SLAB_MM, compute_slab_projections
from ..preprocessing.preprocessor import PreprocessedStudy
from ..utils.errors import CheckFailure
from ..utils.threads import map_in_threads
from .brain_mask_check import check_brain_mask
from .reassignment import CONTRAST_IN_T1

T1_WEIGHTED = (SequenceName.T1, SequenceName.T1CE)
MIN_WEIGHTING_PROBABILITY = 0.02
SWAP_MARGIN = 1.5
NO_CONTRAST_LOG_ODDS = -0.5
HAS_CONTRAST_LOG_ODDS = 1.5
"""These three are log odds of T1ce against T1."""
SAME_PROTOCOL_CORRELATION = 0.88
"""A contrast agent lowers the detail correlation of T1 and T1ce below this."""

SequenceLogits = Mapping[SequenceName, np.ndarray]


def check_content(study: Study, preprocessed: PreprocessedStudy, model: ModelConfig) -> list[CheckFailure]:
    """Return every failed check. The classifier runs in float32 on the CPU, so all machines decide alike."""
    images = {sequence: preprocessed.images[sequence.channel] for sequence in SEQUENCES if sequence in study.scans}
    correlations = {(a, b): compute_detail_correlation(images[a], images[b]) for a, b in combinations(images, 2)}
    logits = map_in_threads(lambda _, image: classify_sequence(model, image), images)
    return [
        *_check_duplicates(study, correlations),
        *check_brain_mask(preprocessed, is_supplied=study.brain_mask is not None),
        *_check_anatomy(study, preprocessed),
        *_check_weightings(study, logits),
        *_check_contrast(study, logits, images, correlations.get(T1_WEIGHTED)),
    ]


def classify_sequence(model: ModelConfig, image: np.ndarray) -> np.ndarray:
    """Return the logits of T1, T1ce, T2 and FLAIR, from the slices around the middle of what `image` covers."""
    areas = np.count_nonzero(image[:, ::4, ::4], axis=(1, 2))
    start = round(np.average(range(len(areas)), weights=areas)) - SLAB_COUNT * SLAB_MM // 2
    box = (slice(start, start + SLAB_COUNT * SLAB_MM), *(slice(0, size) for size in image.shape[1:]))
    slabs = compute_slab_projections(crop_or_pad(image, box))
    has_content = slabs.any(axis=(1, 2, 3))
    return get_backend(model).compute_logits("sequences", (slabs[has_content] if has_content.any() else slabs)[None])[0]


def _check_duplicates(
    study: Study, correlations: Mapping[tuple[SequenceName, SequenceName], float]
) -> Iterator[CheckFailure]:
    for (first, second), correlation in correlations.items():
        if correlation > SAME_SCAN_CORRELATION:
            note = " or the T1ce has no contrast in it" if (first, second) == T1_WEIGHTED else ""
            message = f"{_describe_pair(study, first, second)} are the same scan{note}. Replace one."
            yield CheckFailure(f"same_scan:{first}:{second}", message)


def _check_anatomy(study: Study, preprocessed: PreprocessedStudy) -> Iterator[CheckFailure]:
    for sequence in preprocessed.mirrored_sequences:
        yield CheckFailure(
            f"mirrored:{sequence}",
            f"The {study.describe_scan(sequence)} is mirrored left to right against the other scans. Convert the "
            "study from DICOM again, or leave it out.",
        )
    for sequence in preprocessed.mismatched_sequences:
        yield CheckFailure(
            f"other_anatomy:{sequence}",
            f"The {study.describe_scan(sequence)} does not show the same anatomy as the other scans: it is another "
            "patient's, or its registration failed. Check it, or leave it out.",
        )


def _check_weightings(study: Study, logits: SequenceLogits) -> Iterator[CheckFailure]:
    accepted = {sequence: T1_WEIGHTED if sequence in T1_WEIGHTED else (sequence,) for sequence in logits}
    predicted = {sequence: SEQUENCES[int(values.argmax())] for sequence, values in logits.items()}
    failed = [
        sequence
        for sequence, values in logits.items()
        if compute_softmax(values)[[name.channel for name in accepted[sequence]]].sum() < MIN_WEIGHTING_PROBABILITY
    ]
    while failed:
        sequence = failed.pop(0)
        partners = [b for b in logits if predicted[sequence] in accepted[b] and predicted[b] in accepted[sequence]]
        if partners:
            failed = [other for other in failed if other != partners[0]]
            yield _create_swap_failure(study, *sorted((sequence, partners[0]), key=SEQUENCES.index))
        else:
            yield CheckFailure(
                f"wrong_weighting:{sequence}",
                f"The {study.describe_scan(sequence)} looks like a {predicted[sequence].display_name}. Choose the "
                "right scan, or leave it out.",
            )


def _check_contrast(
    study: Study, logits: SequenceLogits, images: Mapping[SequenceName, np.ndarray], correlation: float | None
) -> Iterator[CheckFailure]:
    """`correlation` is the detail correlation of T1 and T1ce, or None if the study lacks one of them."""
    t1, t1ce = T1_WEIGHTED
    log_odds = {name: float(logits[name][t1ce.channel] - logits[name][t1.channel]) for name in logits}
    if t1ce not in logits:
        if t1 in logits and logits[t1].argmax() == t1ce.channel and log_odds[t1] > HAS_CONTRAST_LOG_ODDS:
            message = f"The {study.describe_scan(t1)} shows a contrast agent. Give it as the T1ce."
            yield CheckFailure(CONTRAST_IN_T1, message, T1_WEIGHTED)
        return
    if correlation is None:
        lacks_contrast = log_odds[t1ce] < NO_CONTRAST_LOG_ODDS
    elif log_odds[t1] > log_odds[t1ce] + SWAP_MARGIN:
        yield _create_swap_failure(study, t1, t1ce)
        return
    else:  # contrast is faint in some scans, so the comparison with the T1 decides
        is_candidate = log_odds[t1ce] < 3 * NO_CONTRAST_LOG_ODDS or correlation > SAME_PROTOCOL_CORRELATION
        lacks_contrast = is_candidate and not has_focal_hyperintensity(images[t1ce], images[t1])
    if lacks_contrast:
        yield CheckFailure(
            "no_contrast:t1ce",
            f"The {study.describe_scan(t1ce)} shows no contrast agent. Choose the scan after contrast, or leave the "
            "T1ce out.",
        )


def _create_swap_failure(study: Study, first: SequenceName, second: SequenceName) -> CheckFailure:
    message = f"{_describe_pair(study, first, second)} look swapped. Exchange them."
    return CheckFailure(f"swapped:{first}:{second}", message, (first, second))


def _describe_pair(study: Study, first: SequenceName, second: SequenceName) -> str:
    return f"The {study.describe_scan(first)} and the {study.describe_scan(second)}"
