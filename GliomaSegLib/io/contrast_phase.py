"""Telling the T1-weighted scans before the contrast injection from those after it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from ..core.sequences import T1_CHANNEL, T1CE_CHANNEL
from .acquisition import Acquisition, parse_time

type ContentClassifier[Key] = Callable[[Key], Sequence[float] | None]
"""Returns the logits of T1, T1ce, T2 and FLAIR for a scan's image, or None if the image cannot be classified."""

NATIVE_LOG_ODDS, CONTRAST_LOG_ODDS = -0.5, 1.5
"""Of T1ce against T1. Between them, an image decides only in comparison with the study's others."""
MAX_CLASSIFIED_COUNT = 10
"""Classifying an image takes seconds, so with more doubtful scans the user is asked."""
MAX_STUDY_SECONDS = 4 * 3600
DAY_SECONDS = 24 * 3600
IMAGE_EVIDENCE = "its image"
_BOLUS_PATTERN = r"dsc|dce|ep2d perf|bolus"


@dataclass(frozen=True)
class ContrastPhase:
    has_contrast: bool | None
    reason: str
    is_certain: bool = True


def compute_acquisition_order[Key](scans: Mapping[Key, Acquisition]) -> tuple[dict[Key, float], bool]:
    """Return values that ascend with the order of acquisition, and whether they are times, not series numbers."""
    times = {key: seconds for key, scan in scans.items() if (seconds := scan.start_seconds)}
    if len(set(times.values())) > 1:
        latest = max(times.values())  # a study can span midnight
        return {key: time + DAY_SECONDS * (latest - time > DAY_SECONDS / 2) for key, time in times.items()}, True
    return {key: number for key, scan in scans.items() if (number := scan.get_number("SeriesNumber"))}, False


def assign_contrast_phases[Key](
    scans: Mapping[Key, Acquisition],
    t1_keys: Sequence[Key],
    assigned: Mapping[Key, bool],
    classify: ContentClassifier[Key] | None,
) -> dict[Key, ContrastPhase]:
    """Return the phase of each of `t1_keys`. The study's other `scans` show when the injection was.

    `assigned` holds the phases that the user chose. `classify` is called only where names, tags and order leave doubt.
    """
    originals = {key: scan for key, scan in scans.items() if key in t1_keys or not scan.is_derived}
    order, has_times = compute_acquisition_order(originals)
    sources = {key: _find_source(key, scans, t1_keys, order, has_times) for key in t1_keys}
    assigned = {sources.get(key, key): has_contrast for key, has_contrast in assigned.items()}
    originals = {key: scan for key, scan in originals.items() if sources.get(key, key) == key}
    timeline = _Timeline(originals, [key for key in t1_keys if key in originals], order, has_times, assigned)
    phases = timeline.infer_phases()
    if classify and sum(not phase.is_certain for phase in phases.values()) <= MAX_CLASSIFIED_COUNT:
        phases |= _classify_images(phases, classify)
    return {key: phases[source] for key, source in sources.items()}


def _find_source[Key](
    key: Key, scans: Mapping[Key, Acquisition], t1_keys: Sequence[Key], order: Mapping[Key, float], has_times: bool
) -> Key:
    """Return the first reconstruction of the acquisition that `key` is a reformat, echo or copy of, or else `key`."""
    scan = scans[key]
    originals = [
        other
        for other in t1_keys
        if not scans[other].is_derived
        and scans[other].timing[0] == scan.timing[0]
        and scan.named_contrast in (None, scans[other].named_contrast)
        and scan.has_agent in (None, scans[other].has_agent)
    ]
    if has_times and key in order:
        for other in originals:
            if order.get(other) == order[key] and _get_statements(scans[other]) == _get_statements(scan):
                return other
    if not scan.is_derived or not scan.repetition_time:
        return key
    # A reformat's own time and number are often those of its computation, which can follow the injection.
    originals = [other for other in originals if scans[other].has_agent == scan.has_agent] or originals
    originals = [other for other in originals if scans[other].description in scan.description] or originals
    earlier = [other for other in originals if order.get(other, 0) <= order.get(key, 0)] or originals
    if not earlier:
        return key
    return _find_source(max(earlier, key=lambda other: order.get(other, 0)), scans, t1_keys, order, has_times)


def _get_statements(scan: Acquisition) -> tuple[bool | None, bool | None]:
    return scan.named_contrast, scan.has_agent


@dataclass
class _Timeline[Key]:
    scans: Mapping[Key, Acquisition]
    t1_keys: Sequence[Key]
    order: Mapping[Key, float]
    has_times: bool
    assigned: Mapping[Key, bool]

    def infer_phases(self) -> dict[Key, ContrastPhase]:
        # Some sites record the agent on every series of a study, so the tag counts only if a T1 or another lacks it.
        tagged = [key for key, scan in self.scans.items() if scan.has_agent]
        is_tag_specific = len(self.t1_keys) == 1 or not set(self.t1_keys) <= set(tagged)
        stated = {key: phase for key in self.t1_keys if (phase := self._get_stated_phase(key, is_tag_specific))}
        markers = [key for key, phase in stated.items() if phase.has_contrast and phase.is_certain]
        markers += [key for key in self.scans if key not in self.t1_keys and self._shows_injection(key)]
        markers += tagged if is_tag_specific else []
        injection = min((self.order[key] for key in markers if key in self.order), default=None)
        native_orders = [
            self.order[key] for key, phase in stated.items() if not phase.has_contrast and key in self.order
        ]
        last_native = max(native_orders, default=None)
        phases = {
            key: stated.get(key) or self._infer_phase(key, stated, injection, last_native, bool(tagged))
            for key in self.t1_keys
        }
        is_contradictory = injection is not None and last_native is not None and last_native >= injection
        # A term that every description has belongs to the name of the exam.
        is_contradictory |= 1 < len(self.t1_keys) < len(self.scans) and all(
            scan.named_contrast for scan in self.scans.values()
        )
        has_native = any(phase.has_contrast is False for phase in phases.values())
        for key, phase in phases.items():
            is_unsupported = key not in stated and len(phases) > 1 and phase.has_contrast and not has_native
            if (is_contradictory or is_unsupported) and key not in self.assigned:
                phases[key] = replace(phase, is_certain=False)
        return phases

    def _shows_injection(self, key: Key) -> bool:
        scan = self.scans[key]
        return bool(scan.named_contrast) or (scan.matches_description(_BOLUS_PATTERN) and scan.volume_count > 1)

    def _get_stated_phase(self, key: Key, is_tag_specific: bool) -> ContrastPhase | None:
        scan = self.scans[key]
        if key in self.assigned:
            return ContrastPhase(self.assigned[key], "the user's choice")
        if scan.named_contrast is not None:
            return ContrastPhase(scan.named_contrast, "its name" if scan.is_named_by_user else "its description")
        injection_seconds = parse_time(scan.tags.get("ContrastBolusStartTime", ""))
        if injection_seconds and scan.start_seconds and not is_tag_specific:
            delay_seconds = scan.start_seconds - injection_seconds
            if 0 < abs(delay_seconds) < MAX_STUDY_SECONDS:
                return ContrastPhase(delay_seconds > 0, "the time of the injection")
        has_named_contrast = any(self.scans[other].named_contrast for other in self.t1_keys)
        if scan.has_agent is None or (not is_tag_specific and (has_named_contrast or any(self.assigned.values()))):
            return None
        return ContrastPhase(scan.has_agent, "its contrast agent tags", is_certain=is_tag_specific)

    def _infer_phase(
        self,
        key: Key,
        stated: Mapping[Key, ContrastPhase],
        injection: float | None,
        last_native: float | None,
        has_tags: bool,
    ) -> ContrastPhase:
        position, reason = self.order.get(key), "the order of acquisition"
        enhanced = [self.scans[other] for other, phase in stated.items() if phase.has_contrast]
        if position is not None and injection is not None and position > injection:
            return ContrastPhase(True, reason, is_certain=self.has_times)
        if position is not None and position == injection and self.has_times:  # computed from the first contrast scan
            return ContrastPhase(True, reason, is_certain=False)
        if position is not None and last_native is not None and position < last_native:
            return ContrastPhase(False, reason)
        if position is not None and injection is not None:
            # The first scan after the injection is not always the first that is named for it.
            is_first = position == min(self.order[other] for other in self.t1_keys if other in self.order)
            is_tag_absent = has_tags and not self.scans[key].has_agent
            return ContrastPhase(False, reason, is_certain=is_first or is_tag_absent)
        is_only_unstated = len(self.t1_keys) == len(stated) + 1
        if enhanced or len(self.t1_keys) == 1:
            return ContrastPhase(False, "the absence of any sign of it", is_certain=is_only_unstated)
        return ContrastPhase(None, "", is_certain=False)


def _classify_images[Key](
    phases: Mapping[Key, ContrastPhase], classify: ContentClassifier[Key]
) -> dict[Key, ContrastPhase]:
    """Return the new phase of each uncertain scan that its image decides."""
    logits = {key: classify(key) for key, phase in phases.items() if not phase.is_certain}
    log_odds = {key: values[T1CE_CHANNEL] - values[T1_CHANNEL] for key, values in logits.items() if values is not None}
    decisions = {key: _decide_contrast(value, log_odds.values()) for key, value in log_odds.items()}
    return {key: ContrastPhase(value, IMAGE_EVIDENCE) for key, value in decisions.items() if value is not None}


def _decide_contrast(log_odds: float, all_log_odds: Collection[float]) -> bool | None:
    if not NATIVE_LOG_ODDS <= log_odds <= CONTRAST_LOG_ODDS:
        return log_odds > 0
    if log_odds < max(all_log_odds) - CONTRAST_LOG_ODDS:
        return False
    return True if log_odds > min(all_log_odds) + CONTRAST_LOG_ODDS else None
