"""The name of a study, for its result and exported files. It is never taken from a DICOM header's patient fields."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from GliomaSegLib.core.study import StudyIdentity, compute_uid_digest
from GliomaSegLib.io.image_files import get_image_stem

from .study_selection import get_study_key

DEFAULT_NAME = "Study"


def get_study_name(scan_nodes: Collection[Any]) -> str:
    """Return a digest of the DICOM study's UID, else the scans' common prefix, else the name of their directory."""
    keys = [get_study_key(node) for node in scan_nodes]
    if identity := next((key for key in keys if isinstance(key, StudyIdentity)), None):
        return f"{DEFAULT_NAME}-{compute_uid_digest(identity.study)[:6]}"
    if any(node.GetAttribute("DICOM.instanceUIDs") for node in scan_nodes):
        return DEFAULT_NAME
    files = [node.GetStorageNode() and node.GetStorageNode().GetFileName() for node in scan_nodes]
    stems = [
        (get_image_stem(Path(file)) if file else node.GetName()) or ""
        for file, node in zip(files, scan_nodes, strict=True)
    ]
    if not all(stems):  # DICOM files that were loaded without the database: their directory is often the patient's name
        return DEFAULT_NAME
    prefix = re.sub(r"[\W_]*[^\W_]*$", "", os.path.commonprefix(stems))  # noqa: RUF071  up to the last separator
    return prefix or next((key.name for key in keys if isinstance(key, Path)), "") or DEFAULT_NAME
