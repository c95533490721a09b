"""The criteria by which one candidate for a sequence is preferred to another, in order of precedence."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..core.sequences import SequenceName
from .acquisition import Acquisition

TYPICAL_T2_ECHO_TIME_MS = 100


@dataclass(frozen=True)
class Criterion:
    advantage: str
    """A predicate of the preferred scan."""
    compute_score: Callable[[Acquisition], float]
    tolerance: float = 0
    """Scores within this of the highest are equal to it."""


def iterate_criteria(sequence: SequenceName, is_doubtful: Callable[[Acquisition], bool]) -> Iterator[Criterion]:
    yield Criterion("covers more of the brain", lambda scan: _compute_log(scan.coverage), np.log(1.2))
    yield Criterion("is not named as a scan of the spine", lambda scan: not scan.is_named_as_spine)
    yield Criterion("is intact", lambda scan: not scan.defect)
    yield Criterion("is more clearly an anatomical scan", lambda scan: not is_doubtful(scan))
    yield Criterion("is not marked as faulty", lambda scan: not scan.matches_description(_FAULT_PATTERN))
    yield Criterion("is an original", lambda scan: not scan.is_derived)
    yield Criterion("has a more usual contrast", lambda scan: not _has_unusual_contrast(scan))
    # The networks work at 1 mm, so finer voxels are no advantage yet.
    yield Criterion("has a higher resolution", lambda scan: -np.log(np.maximum(scan.spacing, 1)).sum(), np.log(1.4))
    yield Criterion("is the better Dixon image", _score_dixon_image)
    yield Criterion("is an original", lambda scan: not (scan.is_named_as_reformat or _is_postprocessed(scan)))
    yield Criterion("is corrected for distortion", _score_distortion_correction)
    yield Criterion("is corrected for shading", _score_shading_correction)
    yield Criterion("combines the echoes", lambda scan: "MEAN" in scan.image_type or scan.matches_description("rms"))
    yield Criterion("is marked as a repeat", lambda scan: scan.matches_description(_REPEAT_PATTERN))
    yield Criterion("is axial", lambda scan: scan.plane == "axial" and scan.spacing[-1] > 2)
    if sequence in (SequenceName.T1, SequenceName.T1CE):
        yield Criterion("is a gradient echo scan", lambda scan: scan.is_gradient_echo and scan.spacing[-1] <= 2)
    else:
        yield Criterion("precedes the contrast agent", lambda scan: not (scan.named_contrast or scan.has_agent))
    yield Criterion("has no fat suppression", lambda scan: not _is_fat_suppressed(scan))
    yield Criterion("has a higher resolution", lambda scan: -np.log(scan.spacing).sum(), np.log(1.05))
    if sequence == SequenceName.T2:
        yield Criterion("has a more usual echo time", lambda scan: -abs(scan.echo_time - TYPICAL_T2_ECHO_TIME_MS), 5)
    elif sequence != SequenceName.FLAIR:
        yield Criterion("has a shorter echo time", lambda scan: -_compute_log(scan.echo_time), np.log(1.1))
    yield Criterion("is axial", lambda scan: scan.plane == "axial")
    yield Criterion("is coronal", lambda scan: scan.plane == "coronal")


_FAULT_PATTERN = r"motion(?! ?corr)|moved|bad|art[ie]fa[ck]t\w*|aborted|do not use|bewegt|verwackelt|bouge|movido|mosso"
_REPEAT_PATTERN = r"repeat\w*|rpt|rep|redo|rescan|wdh|wiederholung|bis|repet\w+|ripet\w+|herhaling|повтор\w*"


def _compute_log(value: float) -> float:
    return float(np.log(max(value, 1e-9)))


def _has_unusual_contrast(scan: Acquisition) -> bool:
    """Single-shot and echo-planar scans are blurred, and an echo time made for cisternography shows only fluid."""
    is_single_shot = scan.matches_description("haste|ssfse|ssh|fase") or scan.pulse_sequence_name.startswith("*h2d")
    is_cisternography = scan.echo_time > 160 and scan.repetition_time < 2000
    return is_single_shot or is_cisternography or scan.is_echo_planar or "UNI" in scan.image_type


def _is_postprocessed(scan: Acquisition) -> bool:
    """Philips numbers an acquisition 801, and what is computed from it 802 and up, although it marks both ORIGINAL."""
    number = scan.get_number("SeriesNumber")
    return scan.tags.get("Manufacturer", "").upper().startswith("PHILIPS") and number > 100 and number % 100 > 1


def _score_dixon_image(scan: Acquisition) -> int:
    """Water (and any scan that is not Dixon), then in-phase, opposed-phase, and fat."""
    if scan.matches_description(r"fat$|(?:dixon|ideal|flex).* f"):
        return -3
    if scan.image_type & {"OP", "OPP", "OUT"} or scan.matches_description(r"opp?|out ?(?:of )?phase"):
        return -2
    return -bool(scan.image_type & {"IP", "IN_PHASE"} or scan.matches_description(r"in ?phase|dixon.* in|ip"))


def _score_distortion_correction(scan: Acquisition) -> int:
    if scan.matches_description("nd"):
        return -2
    return -("ND" in scan.image_type and not scan.image_type & {"DIS2D", "DIS3D"})


def _score_shading_correction(scan: Acquisition) -> int:
    """Siemens marks the corrected copy as NORM, and GE the uncorrected one as ORIG."""
    is_corrected = "NORM" in scan.image_type or scan.matches_description("norm|pure?|pu|scic")
    return is_corrected - scan.matches_description("orig")


def _is_fat_suppressed(scan: Acquisition) -> bool:
    is_tagged = scan.get_terms("ScanOptions", "SpectrallySelectedSuppression") & {"FS", "SFS", "FAT"}
    return bool(is_tagged) or scan.matches_description("fs|fat ?sat|spir|spair")
