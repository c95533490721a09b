"""Correcting a sequence assignment that came from names or tags, where the images contradict it."""

from collections.abc import Sequence
from dataclasses import replace

from ..core.findings import Finding, FindingKind
from ..core.sequences import SequenceName
from ..core.study import Scan, Study
from ..utils.errors import CheckFailure

CONTRAST_IN_T1 = "has_contrast:t1"
NOT_A_T2 = "wrong_weighting:t2"


def correct_inferred_sequences(
    study: Study, failures: Sequence[CheckFailure], needs_all_sequences: bool
) -> tuple[Study, Finding] | None:
    """Return the corrected study and a finding, or None. A sequence that the user assigned is never changed."""
    scans: dict[SequenceName, Scan]
    failure_ids = {failure.id for failure in failures}
    if CONTRAST_IN_T1 in failure_ids and SequenceName.T1 not in study.explicit_sequences:
        scans = {
            SequenceName.T1CE if sequence == SequenceName.T1 else sequence: scan
            for sequence, scan in study.scans.items()
        }
        message = "The scan named as a T1 shows a contrast agent, so it is used as the T1ce."
        return replace(study, scans=scans), Finding(FindingKind.REASSIGNED_SEQUENCE, message)
    # A proton density scan often passes for the T2 of its dual echo. Beside a FLAIR, the networks hardly need a T2.
    is_t2_optional = SequenceName.FLAIR in study.scans and len(study.scans) > 2 and not needs_all_sequences
    is_only_t2_wrong = NOT_A_T2 in failure_ids and failure_ids <= {NOT_A_T2, "other_anatomy:t2"}
    if is_only_t2_wrong and is_t2_optional and SequenceName.T2 not in study.explicit_sequences:
        scans = {sequence: scan for sequence, scan in study.scans.items() if sequence != SequenceName.T2}
        unused_inputs = {**study.unused_inputs, study.scans[SequenceName.T2].name: "the image is not T2-weighted"}
        message = "The scan named as a T2 is not T2-weighted, so it is left out."
        return replace(study, scans=scans, unused_inputs=unused_inputs), Finding(
            FindingKind.REASSIGNED_SEQUENCE, message
        )
    return None
