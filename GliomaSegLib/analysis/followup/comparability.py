"""The regions in which two visits differ for a reason other than the tumour."""

from dataclasses import dataclass

from ...core.labels import Region
from ...core.result import Result
from ...core.sequences import SequenceName

ALL_REGIONS = frozenset(Region)
AFFECTED_REGIONS = {
    SequenceName.T1CE: ALL_REGIONS,
    SequenceName.T1: frozenset({Region.ET, Region.TC, Region.NCR, Region.ED}),
    SequenceName.T2: frozenset({Region.WT, Region.ED, Region.TC, Region.NCR}),
    SequenceName.FLAIR: frozenset({Region.WT, Region.ED}),
}
"""The regions whose borders are read from each sequence."""
MASK_OPTIONS = ("method", "fusion", "small_enhancing", "crf", "bias_correction")
"""The fields of `Options` that change a mask."""


@dataclass(frozen=True)
class Mismatch:
    regions: frozenset[Region]
    cause: str
    """A sentence without its full stop."""
    remedy: str = ""


def find_mismatches(earlier: Result, later: Result, earlier_name: str, later_name: str) -> list[Mismatch]:
    """Return each difference in how the two visits were segmented. The names are for the messages."""
    mismatches = []
    for sequence, regions in AFFECTED_REGIONS.items():
        if (sequence in earlier.record.sequences) != (sequence in later.record.sequences):
            names = (later_name, earlier_name) if sequence in earlier.record.sequences else (earlier_name, later_name)
            cause = f"{names[0].capitalize()} has no {sequence.display_name}, and {names[1]} has"
            mismatches.append(Mismatch(regions, cause, "Segment the visits with the same sequences."))
    first, second = earlier.record.provenance, later.record.provenance
    options = [name for name in MASK_OPTIONS if getattr(first.options, name) != getattr(second.options, name)]
    subject = f"{earlier_name.capitalize()} and {later_name} were segmented with different"
    if first.model_version != second.model_version:
        cause = f"{subject} models ({first.model_version}, {second.model_version})"
        mismatches.append(Mismatch(ALL_REGIONS, cause, "Segment the visits with the same model."))
    if options:
        cause = f"{subject} options ({', '.join(options)})"
        mismatches.append(Mismatch(ALL_REGIONS, cause, "Segment the visits with the same options."))
    return mismatches


class Comparability:
    """Which regions can be compared between any two of a patient's visits, which are given by index."""

    def __init__(self, results: list[Result]) -> None:
        self.results = results
        self.lower_bounds = [frozenset(result.at_least) for result in results]

    def list_alike_visits(self, index: int, *regions: Region) -> list[int]:
        """Return the visits before `index` that were segmented like it in `regions`."""
        return [
            other
            for other in range(index)
            if all(mismatch.regions.isdisjoint(regions) for mismatch in self._find_mismatches(other, index))
        ]

    def list_comparable_visits(self, index: int, *regions: Region) -> list[int]:
        """Return those of `list_alike_visits` at which, as at `index`, the scans show all of `regions`."""
        return [
            other
            for other in self.list_alike_visits(index, *regions)
            if (self.lower_bounds[other] | self.lower_bounds[index]).isdisjoint(regions)
        ]

    def describe_limits(self, index: int) -> list[str]:
        """Return why changes at visit `index` are withheld, with what to do about it."""
        notes = [
            f"{mismatch.cause}, so no change between them is given for {_list_regions(mismatch.regions)}. "
            + mismatch.remedy
            for mismatch in self._find_mismatches(0, index)
        ]
        if truncated := self.lower_bounds[index]:
            notes.append(
                f"At visit {index + 1} the tumour reaches the end of the scans, "
                f"so no change from or to it is given for {_list_regions(truncated)}."
            )
        return notes

    def _find_mismatches(self, first: int, second: int) -> list[Mismatch]:
        return find_mismatches(self.results[first], self.results[second], f"visit {first + 1}", f"visit {second + 1}")


def _list_regions(regions: frozenset[Region]) -> str:
    return "any measurement" if regions == ALL_REGIONS else ", ".join(region for region in Region if region in regions)
