"""The patient, study and frame of reference of a DICOM export, copied from a source that may not conform."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

from pydicom import Dataset
from pydicom.charset import python_encoding
from pydicom.datadict import dictionary_VR
from pydicom.uid import generate_uid
from pydicom.valuerep import MAX_VALUE_LEN

IDENTIFYING_KEYWORDS = ("PatientName", "PatientID")
"""Copied even if invalid, since an archive matches the patient by them."""
REQUIRED_TEXT_KEYWORDS = (*IDENTIFYING_KEYWORDS, "AccessionNumber", "StudyID", "ReferringPhysicianName")
"""Type 2: present even if empty. Anonymizers delete them."""
OPTIONAL_TEXT_KEYWORDS = ("IssuerOfPatientID", "StudyDescription")
PATIENT_SEXES = {"M": "M", "MALE": "M", "F": "F", "FEMALE": "F", "O": "O"}


def copy_study_attributes(source: Dataset) -> Dataset:
    """Return the attributes that an export shares with `source`, whose text values must not have been accessed.

    Text is copied as bytes with its character set, so that it equals the source's in any reader. A date, time or sex
    in another notation is converted, and any other invalid value is left empty.
    """
    texts = {keyword: _get_bytes(source, keyword) for keyword in (*REQUIRED_TEXT_KEYWORDS, *OPTIONAL_TEXT_KEYWORDS)}
    dataset = Dataset()
    if character_set := _select_character_set(source, b" ".join(texts.values())):
        dataset.SpecificCharacterSet = character_set
    for keyword, text in texts.items():
        if text and (keyword in IDENTIFYING_KEYWORDS or _is_valid_text(source, keyword)):
            setattr(dataset, keyword, text)
        elif keyword in REQUIRED_TEXT_KEYWORDS:
            setattr(dataset, keyword, "")
    dataset.PatientBirthDate = _normalize_date(_get_text(source, "PatientBirthDate"))
    dataset.PatientSex = PATIENT_SEXES.get(_get_text(source, "PatientSex").upper(), "")
    dataset.StudyDate = _normalize_date(_get_text(source, "StudyDate"))
    dataset.StudyTime = _normalize_time(_get_text(source, "StudyTime"))
    if _get_text(source, "PatientIdentityRemoved") == "YES":
        dataset.PatientIdentityRemoved = "YES"
        dataset.DeidentificationMethod = "Copied from a de-identified series"
    for keyword in ("StudyInstanceUID", "FrameOfReferenceUID"):  # a derived UID is the same in each export
        derived_uid = generate_uid(entropy_srcs=[keyword, str(source.SeriesInstanceUID)])
        setattr(dataset, keyword, _get_text(source, keyword) or derived_uid)
    return dataset


def _get_bytes(source: Dataset, keyword: str) -> bytes:
    value = source.get_item(keyword).value if keyword in source else None
    return value.rstrip(b" \0") if value else b""


def _get_text(source: Dataset, keyword: str) -> str:
    return str(source.get(keyword) or "").strip()


def _is_valid_text(source: Dataset, keyword: str) -> bool:
    max_length = MAX_VALUE_LEN.get(dictionary_VR(keyword), 64)
    return source[keyword].VM == 1 and len(text := _get_text(source, keyword)) <= max_length and text.isprintable()


def _select_character_set(source: Dataset, text: bytes) -> list[str] | None:
    """Return the source's character set with its spelling corrected or, if it has none, the one that fits `text`."""
    if text.isascii() and b"\x1b" not in text:
        return None
    declared: Any = source.get("SpecificCharacterSet") or ""
    terms = [
        re.sub(r"^ISO IR ", "ISO_IR ", re.sub(r"[-_]", " ", term.strip().upper()))
        for term in ([declared] if isinstance(declared, str) else declared)
    ]
    if set(terms) - {"", "ISO_IR 6"} and python_encoding.keys() >= set(terms):
        return terms
    with suppress(UnicodeDecodeError):
        text.decode()
        return ["ISO_IR 192"]
    return ["ISO_IR 100"]


def _normalize_date(text: str) -> str:
    if match := re.fullmatch(r"([12]\d{3})[-./]?(\d\d)[-./]?(\d\d)", text):
        with suppress(ValueError):
            return datetime.strptime("".join(match.groups()), "%Y%m%d").strftime("%Y%m%d")
    return ""


def _normalize_time(text: str) -> str:
    text = text.replace(":", "")
    return text if re.fullmatch(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", text) else ""
