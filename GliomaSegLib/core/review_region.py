"""A region that a reader should check."""

from dataclasses import dataclass

from .findings import FindingKind
from .sequences import SequenceName


@dataclass(frozen=True)
class ReviewRegion:
    kind: FindingKind
    reason: str
    volume_ml: float
    position_lps: list[float]
    radius_mm: float
    sequence: SequenceName
    """The sequence on which to display the region."""
