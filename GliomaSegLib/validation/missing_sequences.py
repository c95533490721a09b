"""The findings about sequences that a study lacks."""

from collections.abc import Container

from ..core.findings import Finding, FindingKind
from ..core.sequences import SEQUENCES, SequenceName

_MESSAGES = {
    SequenceName.T1CE: "There is no T1ce, so only the whole tumour is segmented. The other volumes are not assessable.",
    SequenceName.FLAIR: "There is no FLAIR, so the tumour's extent comes from the T2, and is less certain.",
}


def create_missing_sequence_findings(available: Container[str]) -> list[Finding]:
    """Return one finding for each sequence that is not in `available`."""
    return [
        Finding(FindingKind.MISSING_SEQUENCE, _MESSAGES.get(sequence, f"There is no {sequence.display_name}."))
        for sequence in SEQUENCES
        if sequence not in available
    ]
