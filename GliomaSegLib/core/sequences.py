"""The four MRI sequences: their order, display names and order of preference."""

from collections.abc import Container, Iterable
from enum import StrEnum


class SequenceName(StrEnum):
    """In the order of the networks' input channels. The values are stored, and are the command's flags."""

    T1 = "t1"
    T1CE = "t1ce"
    T2 = "t2"
    FLAIR = "flair"

    @property
    def channel(self) -> int:
        return SEQUENCES.index(self)

    @property
    def display_name(self) -> str:
        return "T1ce" if self is SequenceName.T1CE else self.name


SEQUENCES = tuple(SequenceName)
T1_CHANNEL, T1CE_CHANNEL, T2_CHANNEL, FLAIR_CHANNEL = range(len(SEQUENCES))
SEQUENCE_DISPLAY_NAMES: dict[str, str] = {sequence: sequence.display_name for sequence in SEQUENCES}

ANATOMY_PREFERENCE = (SequenceName.T1CE, SequenceName.T1, SequenceName.FLAIR, SequenceName.T2)
"""For skull stripping and for registering two studies."""
FLUID_PREFERENCE = (SequenceName.FLAIR, SequenceName.T2)
"""For showing the whole tumour's extent."""
REFERENCE_PREFERENCE = (SequenceName.T1CE, *FLUID_PREFERENCE)
"""For the grid of the result, and for showing the core."""


def select_sequence(preference: Iterable[SequenceName], available: Container[str]) -> SequenceName:
    """Return the first sequence of `preference` that is in `available`, which must hold one."""
    return next(sequence for sequence in preference if sequence in available)
