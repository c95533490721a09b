"""A volume node's metadata in Slicer's DICOM database and subject hierarchy."""

from pathlib import Path
from typing import Any

import slicer

from GliomaSegLib.core.study import StudyIdentity, compute_uid_digest


def list_dicom_files(node: Any) -> list[Path]:
    """Return the existing DICOM files of `node`: none unless it was loaded from the database."""
    database = getattr(slicer, "dicomDatabase", None)  # absent if Slicer's DICOM module is disabled
    if not (node and database):
        return []
    files = (Path(database.fileForInstance(uid)) for uid in (node.GetAttribute("DICOM.instanceUIDs") or "").split())
    return [file for file in files if file.is_file()]


def get_dicom_identity(node: Any) -> tuple[StudyIdentity | None, str | None]:
    """Return the study identity of `node` and the digest of its series UID, or None for both."""
    hierarchy = node.GetScene().GetSubjectHierarchyNode()
    series = hierarchy.GetItemByDataNode(node)
    if not series or not hierarchy.GetItemUID(series, "DICOM"):
        return None, None
    study = hierarchy.GetItemParent(series)
    patient = hierarchy.GetItemAttribute(hierarchy.GetItemParent(study) or study, "DICOM.PatientID")
    identity = StudyIdentity(
        patient, hierarchy.GetItemAttribute(study, "DICOM.StudyDate"), hierarchy.GetItemUID(study, "DICOM")
    )
    return identity, compute_uid_digest(hierarchy.GetItemUID(series, "DICOM"))


def get_study_date(node: Any) -> str:
    """Return the date as YYYYMMDD, or "" if unknown. Slicer and older scanners also write it with separators."""
    identity = get_dicom_identity(node)[0] if node else None
    return "".join(filter(str.isdigit, identity.date)) if identity else ""
