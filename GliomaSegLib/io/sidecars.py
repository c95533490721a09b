"""An image file as a candidate scan: its name, and the BIDS sidecar that dcm2niix writes beside it."""

import json
import re
from pathlib import Path

from ..core.sequences import SequenceName
from ..imaging.grid import Grid
from .acquisition import Acquisition, Tags, get_number
from .image_files import get_image_stem
from .sequence_names import ParsedSequence, normalize_name, parse_contrast, parse_sequence

_TIME_LIMITS_SECONDS = {"EchoTime": 1, "RepetitionTime": 30, "InversionTime": 10}
"""BIDS records these in seconds. A larger value is a hand-written one in milliseconds."""
_TECHNIQUE_PATTERN = re.compile(
    r"ax|axi?al|tra|trans|sag|sagittal|cor|coronal|[23]d|iso|[\d]*mm|thin|[tf]?se|tfe|ffe|space|spc|cube|vista|blade|"
    r"propeller|fs|dark|fluid|mpr|nd|norm|orig|rms|e\d|eq|crop|repeat|rpt|dixon|w|f|in|opp"
)
_BIDS_NAME_PATTERN = re.compile(r"sub-[a-zA-Z0-9]+(?:_[a-z]+-[a-zA-Z0-9]+)*_[a-zA-Z][a-zA-Z0-9]+")
_BIDS_ENTITY_PATTERN = re.compile(r"(?<=_)(?:acq|ce|rec|run|echo|part)-[a-zA-Z0-9]+")
STUDY_TIME_PATTERN = re.compile(r"(?<!\d)(?:19|20)\d{12}(?!\d)")
"""In dcm2niix's default file name."""


def get_sidecar_path(image: Path) -> Path:
    return image.with_name(f"{get_image_stem(image)}.json")


def read_sidecar(image: Path) -> Tags:
    """Return the sidecar of `image` in DICOM's units. It is empty if there is none, or the file is not a sidecar."""
    try:
        content = json.loads(get_sidecar_path(image).read_bytes(), strict=False)  # dcm2niix copies control characters
    except (OSError, ValueError):
        return {}
    if not isinstance(content, dict):
        return {}
    tags = {
        key: "\\".join(map(str, value)) if isinstance(value, list) else str(value)
        for key, value in content.items()
        if value is not None
    }
    for keyword, limit in _TIME_LIMITS_SECONDS.items():
        if 0 < (seconds := get_number(tags, keyword)) < limit:
            tags[keyword] = str(seconds * 1000)
    if "AcquisitionDateTime" in tags:
        tags["AcquisitionDateTime"] = re.sub("[-T:]", "", tags["AcquisitionDateTime"])
    return tags


def create_file_acquisition(
    name: str, named_sequence: ParsedSequence, tags: Tags, grid: Grid | None, volume_count: int = 1
) -> Acquisition:
    """Return the candidate for the file or volume `name`, whose sidecar is `tags`."""
    protocol = "" if tags.get("Manufacturer", "").upper().startswith("GE") else tags.get("ProtocolName", "")
    description = tags.get("SeriesDescription") or protocol
    contrast = True if named_sequence == SequenceName.T1CE else False if parse_contrast(name) is False else None
    is_named_by_user = not is_converter_name(name, tags)
    if is_named_by_user:
        is_named_by_user = named_sequence is not None
        named_sequence = named_sequence or parse_sequence(description)
        contrast = parse_contrast(description) if contrast is None else contrast
    else:  # the name also holds that of the DICOM directory, and GE's name of the exam
        named_sequence, contrast = parse_sequence(description), parse_contrast(description)
    number = int(get_number(tags, "SeriesNumber"))
    return Acquisition(
        f"{description} {name}" if is_named_by_user else description,
        named_sequence,
        contrast,
        tags,
        grid,
        is_named_by_user=is_named_by_user,
        volume_count=volume_count,
        series_label=str(number) if number else None,
        visit_key=_get_visit_key(name, tags),
    )


def is_converter_name(name: str, tags: Tags) -> bool:
    """Return whether `name` was generated from `tags`, and so adds nothing to them."""
    if not tags or _BIDS_NAME_PATTERN.fullmatch(name):
        return False
    if STUDY_TIME_PATTERN.search(name) and "SeriesNumber" in tags:
        return True
    number = get_number(tags, "SeriesNumber")
    has_number = any(int(digits) == number for digits in re.findall(r"(?<![a-zA-Z\d])\d+", name))
    has_description = _remove_descriptions(name, tags) != normalize_name(name)
    return has_number and (has_description or not re.search("[a-z]{2}|t[12]", name, re.IGNORECASE))


def _remove_descriptions(name: str, tags: Tags) -> str:
    text = normalize_name(name)
    descriptions = (normalize_name(tags.get(keyword, "")) for keyword in ("SeriesDescription", "ProtocolName"))
    for description in sorted(filter(None, descriptions), key=len, reverse=True):
        text = text.replace(description, "")
    return text


def _get_visit_key(name: str, tags: Tags) -> str:
    """Return the words of `name` that do not describe the scan, and so may name a patient or a visit."""
    if STUDY_TIME_PATTERN.search(name):  # `find_second_visit_evidence` compares it
        return ""
    text = _remove_descriptions(_BIDS_ENTITY_PATTERN.sub("", name), tags)
    text = re.sub(rf"\b0*{int(get_number(tags, 'SeriesNumber'))}[a-z]?\b", "", text) if tags else text
    return " ".join(word for word in text.split() if not (_TECHNIQUE_PATTERN.fullmatch(word) or parse_sequence(word)))
