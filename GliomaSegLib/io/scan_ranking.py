"""Choosing one scan for each sequence among a study's DICOM series, image files or loaded volumes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from ..core.provenance import ScanRecord
from ..core.sequences import SEQUENCES, SequenceName
from .acquisition import Acquisition
from .contrast_phase import (
    IMAGE_EVIDENCE,
    MAX_CLASSIFIED_COUNT,
    ContentClassifier,
    ContrastPhase,
    assign_contrast_phases,
    compute_acquisition_order,
)
from .scan_comparison import has_less_motion, is_same_image
from .scan_preferences import iterate_criteria
from .weighting import UNIDENTIFIED, Weighting, classify_weighting

T1, T1CE, T2, FLAIR = SequenceName
MIN_RELATIVE_COVERAGE = 0.35
MIN_DOUBTFUL_COVERAGE = 0.8
MIN_IDENTIFYING_PROBABILITY = 0.8
USER_CHOICE_REASON = "the user chose it"


type SelectionCallback = Callable[[Selection[Any]], None]


@dataclass
class Selection[Key]:
    scans: Mapping[Key, Acquisition]
    chosen: dict[SequenceName, Key] = field(default_factory=dict)
    ties: dict[SequenceName, list[Key]] = field(default_factory=dict)
    """The candidates between which the user must choose."""
    sequences: dict[Key, SequenceName | None] = field(default_factory=dict)
    """What each scan was taken for."""
    reasons: dict[Key, str] = field(default_factory=dict)
    """Why each scan was chosen or not, as a clause that holds no name or description."""

    def create_record(self, sequence: SequenceName) -> ScanRecord:
        key = self.chosen[sequence]
        return self.scans[key].create_record(self.reasons[key])


def select_scans[Key](
    scans: Mapping[Key, Acquisition],
    sequences: Collection[SequenceName] = SEQUENCES,
    *,
    choices: Mapping[SequenceName, Sequence[Key]] | None = None,
    classify: ContentClassifier[Key] | None = None,
) -> Selection[Key]:
    """Choose among the `scans` of one study for each of `sequences`.

    `choices` restricts a sequence to the scans that the user named, such as the echoes of one series.
    `classify` is called at most once for a scan, and only where names and tags do not decide.
    """
    ranker = _Ranker(scans, choices or {}, cache(classify) if classify else None)
    ranker.assign_sequences(sequences)
    for sequence in sorted(sequences, key=lambda sequence: sequence not in ranker.choices):
        ranker.choose_scan(sequence)
    return ranker.selection


class _Ranker[Key]:
    def __init__(
        self,
        scans: Mapping[Key, Acquisition],
        choices: Mapping[SequenceName, Sequence[Key]],
        classify: ContentClassifier[Key] | None,
    ) -> None:
        self.scans, self.choices, self.classify = scans, choices, classify
        self.selection = Selection(scans)
        self.weightings = _classify_study(scans)
        self.undecided: dict[Key, Collection[SequenceName]] = {}
        """The sequences that each scan could be, if nothing identifies it as one."""
        self.evidence: dict[Key, str] = {}

    def assign_sequences(self, sequences: Collection[SequenceName]) -> None:
        self._identify_by_content(sequences)
        selection = self.selection
        for key, weighting in self.weightings.items():
            selection.sequences[key], selection.reasons[key] = weighting.sequence, weighting.reason
            if weighting.sequence:
                name = "FLAIR" if weighting.sequence == FLAIR else f"{weighting.sequence.display_name}-weighted"
                self.evidence[key] = f"{name} by {weighting.reason}"
            elif weighting is UNIDENTIFIED:
                self.undecided[key] = SEQUENCES
        t1_keys = [key for key, weighting in self.weightings.items() if weighting.sequence == T1]
        assigned = {key: sequence == T1CE for sequence in (T1, T1CE) for key in self.choices.get(sequence, ())}
        needs_content = any(sequence in sequences and sequence not in self.choices for sequence in (T1, T1CE))
        phases = assign_contrast_phases(self.scans, t1_keys, assigned, self.classify if needs_content else None)
        for key, phase in phases.items():
            if self.classify and self.weightings[key].reason == IMAGE_EVIDENCE:
                phase = ContrastPhase(_get_predicted_sequence(self.classify(key)) == T1CE, IMAGE_EVIDENCE)
            if phase.has_contrast is None:
                selection.sequences[key], self.undecided[key] = None, (T1, T1CE)
                selection.reasons[key] = "it is T1-weighted, but nothing says whether it has contrast"
            else:
                selection.sequences[key] = T1CE if phase.has_contrast else T1
                self.evidence[key] += f", {'with' if phase.has_contrast else 'without'} contrast by {phase.reason}"
        for key, sequence in selection.sequences.items():
            if sequence:
                selection.reasons[key] = f"another scan is the {sequence.display_name}"

    def choose_scan(self, sequence: SequenceName) -> None:
        selection = self.selection
        if sequence in self.choices:
            keys = list(self.choices[sequence])
            candidates = [key for key in keys if selection.sequences[key] == sequence]
            candidates = candidates or [key for key in keys if selection.sequences[key]] or keys
        else:
            keys = [key for key in self.scans if key not in selection.chosen.values()]
            candidates = [key for key in keys if selection.sequences[key] == sequence]
            if not candidates and (undecided := [key for key in keys if sequence in self.undecided.get(key, ())]):
                selection.ties[sequence] = undecided
        if not candidates:
            return
        best, advantages = self._rank_candidates(sequence, candidates)
        if len(best) > 1:
            selection.ties[sequence] = best
            selection.reasons |= dict.fromkeys(best, f"it is as good a {sequence.display_name} as another scan")
            return
        key = selection.chosen[sequence] = best[0]
        selection.sequences[key] = sequence
        comparison = f"; of {len(candidates)} candidates, it {' and '.join(advantages)}" if advantages else ""
        evidence = USER_CHOICE_REASON if sequence in self.choices else f"it is {self.evidence[key]}"
        selection.reasons[key] = evidence + comparison

    def _rank_candidates(self, sequence: SequenceName, candidates: list[Key]) -> tuple[list[Key], list[str]]:
        """Return the best of `candidates`, and their advantages over the others."""
        advantages: list[str] = []

        def retain(keys: list[Key], advantage: str) -> None:
            if keys and len(keys) < len(candidates):
                for key in set(candidates).difference(keys):
                    self.selection.reasons[key] = f"the preferred {sequence.display_name} {advantage}"
                candidates[:] = keys
                advantages.extend({advantage}.difference(advantages))

        candidates = list(candidates)
        if len({self.scans[key].visit_key for key in candidates}) > 1:
            return candidates, advantages
        doubtful = {self.scans[key] for key in candidates if self.weightings[key].is_doubtful}
        for criterion in iterate_criteria(sequence, doubtful.__contains__):
            if len(candidates) > 1:
                scores = {key: criterion.compute_score(self.scans[key]) for key in candidates}
                min_score = max(scores.values()) - criterion.tolerance
                retain([key for key in candidates if scores[key] >= min_score], criterion.advantage)
        if len(candidates) > 1 and self._is_one_acquisition(candidates):
            retain(candidates[:1], "is the first reconstruction of the acquisition")
        if 1 < len(candidates) <= MAX_CLASSIFIED_COUNT and self.classify:
            matching = [key for key in candidates if _get_predicted_sequence(self.classify(key)) == sequence]
            retain(matching, "shows the expected contrast in its image")
        if 1 < len(candidates) <= MAX_CLASSIFIED_COUNT:
            retain(self._find_successful_repeat(candidates), "repeats a scan that shows more motion")
        return candidates, advantages

    def _is_one_acquisition(self, keys: Sequence[Key]) -> bool:
        order, has_times = compute_acquisition_order(self.scans)
        is_simultaneous = len({(order.get(key), self.scans[key].timing) for key in keys}) == 1
        first, *others = (self.scans[key] for key in keys)
        return has_times and keys[0] in order and is_simultaneous and is_same_image(first, others)

    def _find_successful_repeat(self, keys: Sequence[Key]) -> list[Key]:
        """Return the last acquired of `keys`, if it has less motion than each of the others. Otherwise return none."""
        order, _ = compute_acquisition_order(self.scans)
        if not all(key in order for key in keys):
            return []
        *earlier, last = sorted(keys, key=order.__getitem__)
        is_repeat = order[last] > order[earlier[-1]]
        return [last] if is_repeat and has_less_motion(self.scans[last], [self.scans[key] for key in earlier]) else []

    def _identify_by_content(self, sequences: Collection[SequenceName]) -> None:
        """The classifier knows only the four sequences, so it counts only if every scan is a distinct missing one."""
        keys = [key for key, weighting in self.weightings.items() if weighting is UNIDENTIFIED]
        keys = [key for key in keys if not any(key in chosen for chosen in self.choices.values())]
        known = [weighting.sequence for weighting in self.weightings.values()]
        missing = [T1 if name == T1CE else name for name in sequences if name not in self.choices]
        for sequence in known:
            if sequence in missing:
                missing.remove(sequence)
        if not self.classify or len(keys) > len(missing):
            return
        predicted = {}
        for key in keys:
            sequence = _get_predicted_sequence(self.classify(key), MIN_IDENTIFYING_PROBABILITY)
            if sequence is None or (sequence := T1 if sequence == T1CE else sequence) not in missing:
                return
            missing.remove(sequence)
            predicted[key] = Weighting(sequence, IMAGE_EVIDENCE)
        self.weightings |= predicted


def _get_predicted_sequence(logits: Sequence[float] | None, min_probability: float = 0) -> SequenceName | None:
    """Return the likeliest sequence, if its weighting has `min_probability`."""
    if logits is None:
        return None
    probabilities = np.exp(np.subtract(logits, max(logits)))
    sequence = SEQUENCES[int(probabilities.argmax())]
    channels = [T1.channel, T1CE.channel] if sequence in (T1, T1CE) else [sequence.channel]
    return sequence if probabilities[channels].sum() >= min_probability * probabilities.sum() else None


def _classify_study[Key](scans: Mapping[Key, Acquisition]) -> dict[Key, Weighting]:
    """Return the weighting of each scan, less those that the comparison with the others rules out."""
    weightings = {key: classify_weighting(scan) for key, scan in scans.items()}
    for key, scan in scans.items():
        planes = {other.plane for other in scans.values() if weightings[key].sequence and _is_same_series(other, scan)}
        if len(planes - {""}) == 3:
            weightings[key] = Weighting(None, "it is a localizer in three planes")
    candidates = {key: scan for key, scan in scans.items() if weightings[key].sequence and scan.grid}
    if not candidates:
        return weightings
    max_coverage = max(scan.coverage for scan in candidates.values())
    median_pixel_mm = np.median([scan.spacing[1] for scan in candidates.values()])
    for key, scan in candidates.items():
        if scan.is_named_by_user:
            continue
        min_coverage = MIN_DOUBTFUL_COVERAGE if weightings[key].is_doubtful else MIN_RELATIVE_COVERAGE
        is_unnamed_gradient_echo = scan.is_gradient_echo and not (scan.named_sequence or scan.has_inversion)
        if scan.coverage < min_coverage * max_coverage and not scan.defect:
            weightings[key] = Weighting(None, "it covers only a part of the brain")
        elif is_unnamed_gradient_echo and scan.spacing[1] > max(1.5, 1.5 * median_pixel_mm):
            weightings[key] = Weighting(None, "it has the resolution of a calibration scan or field map")
        elif is_unnamed_gradient_echo and any(_is_late_echo(other, scan) for other in scans.values()):
            weightings[key] = Weighting(None, "it is an echo of a T2*-weighted scan")
    return weightings


def _is_same_series(other: Acquisition, scan: Acquisition) -> bool:
    number = scan.get_number("SeriesNumber")
    is_same_number = other.get_number("SeriesNumber") == number and other.series_digest == scan.series_digest
    return bool(number or scan.series_digest) and is_same_number and other.repetition_time == scan.repetition_time


def _is_late_echo(other: Acquisition, scan: Acquisition) -> bool:
    return _is_same_series(other, scan) and other.echo_time >= 15
