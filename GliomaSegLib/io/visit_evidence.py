"""Detecting that a directory of converted images holds several visits, although dcm2niix omits their identifiers."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise
from pathlib import Path

from .acquisition import Acquisition, parse_time
from .contrast_phase import DAY_SECONDS, MAX_STUDY_SECONDS
from .image_files import get_image_stem
from .sidecars import STUDY_TIME_PATTERN, is_converter_name
from .weighting import classify_weighting

MAX_SERIES_SECONDS = 15 * 60
MAX_PAUSE_SECONDS = 45 * 60
MAX_RECONSTRUCTION_SECONDS = 5 * 60
"""A series is numbered when it is reconstructed, which can be after the next has started."""
_STUDY_KEYWORDS = ("PatientID", "StudyInstanceUID", "DeviceSerialNumber", "ManufacturersModelName", "StationName")
_LOCALIZER_PATTERN = r"\w*scout|survey|smart ?brain|loc|locali[sz]\w+|3 ?pl(?:ane)?"


def find_second_visit_evidence(scans: Mapping[Path, Acquisition]) -> str | None:
    """Return a clause that says why `scans` appear to be of different studies, or None if nothing suggests it."""
    return next(_iterate_evidence(scans), None)


def _iterate_evidence(scans: Mapping[Path, Acquisition]) -> Iterator[str]:
    for keyword in _STUDY_KEYWORDS:
        if len({scan.tags[keyword] for scan in scans.values() if keyword in scan.tags}) > 1:
            yield f"their sidecars differ in {keyword}"
    if len({time for file in scans for time in STUDY_TIME_PATTERN.findall(file.name)[-1:]}) > 1:
        yield "their names have different dates or times"
    times = _compute_elapsed_times(scans)
    times_by_number = defaultdict(list)
    for file, seconds in times.items():
        times_by_number[scans[file].series_label or file].append(seconds)
    if any(max(group) - min(group) >= MAX_SERIES_SECONDS for group in times_by_number.values()):
        yield "two acquisitions have one series number"
    if max(times.values(), default=0) >= MAX_STUDY_SECONDS:
        yield f"they were acquired over {MAX_STUDY_SECONDS // 3600} hours apart"
    # The remaining evidence also occurs in some single studies, so it does not count against an identifier.
    is_identified = all(
        STUDY_TIME_PATTERN.search(file.name) or "StudyInstanceUID" in scans[file].tags for file in times
    )
    converted = [file for file in times if is_converter_name(get_image_stem(file) or file.name, scans[file].tags)]
    if not is_identified:
        yield from _iterate_timeline_evidence([(times[file], scans[file]) for file in converted])


def _iterate_timeline_evidence(timeline: Collection[tuple[float, Acquisition]]) -> Iterator[str]:
    first_reconstructions: dict[float, Acquisition] = {}
    for seconds, scan in sorted(timeline, key=lambda entry: (entry[0], entry[1].get_number("SeriesNumber"))):
        first_reconstructions.setdefault(seconds, scan)
    for (start, earlier), (end, later) in pairwise(first_reconstructions.items()):
        if end - start > MAX_PAUSE_SECONDS:
            yield f"{(end - start) / 60:.0f} minutes separate series {earlier.series_label} and {later.series_label}"
    localizer_names, has_anatomical_scan = set(), False
    for seconds, scan in first_reconstructions.items():
        for other_seconds, other in first_reconstructions.items():
            is_numbered_later = other.get_number("SeriesNumber") > scan.get_number("SeriesNumber")
            if is_numbered_later and other_seconds < seconds - MAX_RECONSTRUCTION_SECONDS:
                yield f"series {scan.series_label} was acquired after series {other.series_label}"
        is_anatomical = bool(classify_weighting(scan).sequence)
        is_localizer = not is_anatomical and scan.matches_description(_LOCALIZER_PATTERN)
        has_anatomical_scan |= is_anatomical
        if is_localizer and not has_anatomical_scan:
            localizer_names.add(scan.description)
        elif is_localizer and scan.description in localizer_names:
            yield f"series {scan.series_label} repeats the localizer with which a study starts"


def _compute_elapsed_times(scans: Mapping[Path, Acquisition]) -> dict[Path, float]:
    """Return the seconds from the first acquisition to that of each original. The interval may include midnight."""
    times = {
        file: seconds
        for file, scan in scans.items()
        if "DERIVED" not in scan.image_type and (seconds := parse_time(scan.tags.get("AcquisitionTime", "")))
    }
    first = min(times.values(), key=lambda start: max((end - start) % DAY_SECONDS for end in times.values()), default=0)
    return {file: (seconds - first) % DAY_SECONDS for file, seconds in times.items()}
