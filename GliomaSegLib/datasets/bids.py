"""The tumour labels of a BIDS data set, and the scans that they belong to."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from ..core.labels import Region
from ..io.image_files import get_image_stem
from ..io.listing import UnusedCallback, format_list
from ..utils.errors import InputError
from ..utils.tables import read_table
from .label_conventions import LabelConvention, create_named_convention, parse_label_name

DESCRIPTION_FILE = "dataset_description.json"
DERIVATIVES_DIRECTORY = "derivatives"
GENERATOR_NAME = "GliomaSeg"
_LABEL_SUFFIXES = {"dseg", "seg", "segmentation", "label", "labels", "truth", "gt"}
_MASK_SUFFIXES = {"mask", "roi", "lesion"}
_ANATOMY_PATTERN = re.compile(r"brain(?!tumo)|head|skull|deface|tissue|ribbon|aseg|aparc|^(gm|wm|csf)$", re.IGNORECASE)
_TISSUE_PIPELINE_PATTERN = re.compile(r"mriprep|qsiprep|aslprep|freesurfer|fastsurfer|cat12", re.IGNORECASE)


def find_anat_directories(root: Path) -> list[Path]:
    return sorted([*root.glob("sub-*/anat"), *root.glob("sub-*/ses-*/anat")])


def get_case_name(anat_directory: Path) -> str:
    """Return `sub-01_ses-1` or `sub-01`, as a batch names the study."""
    parent = anat_directory.parent
    return f"{parent.parent.name}_{parent.name}" if parent.name.startswith("ses-") else parent.name


def get_raw_directory(anat_directory: Path) -> Path:
    """Return the raw data set's directory for a derivative's `anat_directory`, or else `anat_directory`."""
    root = _get_root(anat_directory).resolve()
    derivatives = next((path for path in (root, *root.parents[:2]) if path.name == DERIVATIVES_DIRECTORY), None)
    relative_path = anat_directory.relative_to(_get_root(anat_directory))
    return derivatives.parent / relative_path if derivatives else anat_directory


def read_description(root: Path) -> dict[str, Any]:
    """Return the data set's description, which is empty if the file is missing or damaged."""
    try:
        return dict(json.loads((root / DESCRIPTION_FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def is_generated_dataset(root: Path) -> bool:
    generators = read_description(root).get("GeneratedBy")
    return isinstance(generators, list) and any(
        isinstance(item, dict) and item.get("Name") == GENERATOR_NAME for item in generators
    )


def find_label_files(root: Path, on_unused: UnusedCallback) -> dict[Path, list[Path]]:
    """Return the tumour's label files by `anat` directory: those in `root`, or else in its one derivative with any."""
    label_files = find_own_label_files(root)
    if not label_files:
        candidates = {}
        for pipeline in (root / DERIVATIVES_DIRECTORY, *sorted(root.glob(f"{DERIVATIVES_DIRECTORY}/*/"))):
            if is_generated_dataset(pipeline) or _TISSUE_PIPELINE_PATTERN.search(pipeline.name):
                on_unused(pipeline, "this derivative holds no reference labels of a tumour")
            elif files := find_own_label_files(pipeline):
                candidates[pipeline] = files
        if len(candidates) > 1:
            raise InputError(
                f"Several derivatives hold labels: {format_list(list(candidates))}. Give one in place of {root}."
            )
        label_files = next(iter(candidates.values()), {})
    labelled_names = set(map(get_case_name, label_files))
    for directory in find_anat_directories(root):
        if label_files and get_case_name(directory) not in labelled_names:
            on_unused(directory, "the session has no label file like sub-01_dseg.nii.gz")
    return label_files


def find_own_label_files(root: Path) -> dict[Path, list[Path]]:
    """Return each `anat` directory's label maps or, if it has none, its masks of the whole tumour or else of a part."""
    label_files = {}
    for directory in find_anat_directories(root):
        files_by_rank = defaultdict(list)
        for file in sorted(directory.iterdir()):
            entities, suffix = _parse_file_name(file)
            is_anatomy = any(_ANATOMY_PATTERN.search(entities.get(key, "")) for key in ("label", "desc", "seg"))
            if suffix in _LABEL_SUFFIXES | _MASK_SUFFIXES and not is_anatomy:
                is_template_space = entities.get("space", "").upper().startswith(("MNI", "SRI"))
                files_by_rank[is_template_space, get_masked_part(file) is not None, suffix in _MASK_SUFFIXES].append(
                    file
                )
        if files_by_rank:
            label_files[directory] = files_by_rank[min(files_by_rank)]
    return label_files


def get_masked_part(file: Path) -> str | None:
    """Return the name of the part of the tumour that `file` marks alone, if its name has one."""
    entities, _ = _parse_file_name(file)
    names = (entities.get(key, "") for key in ("label", "desc"))
    parts = (name for name in names if not re.search("flair|t2", name, re.IGNORECASE))  # these name the labelled scan
    return next((name for name in parts if parse_label_name(name) not in (None, Region.WT)), None)


def get_space(file: Path) -> str:
    return _parse_file_name(file)[0].get("space", "")


def read_convention(label_file: Path) -> LabelConvention | None:
    """Return the convention of the nearest lookup table that applies to `label_file`, by the inheritance principle."""
    entities, suffix = _parse_file_name(label_file)
    root = _get_root(label_file.parent)
    for directory in label_file.parents[: len(label_file.relative_to(root).parts)]:
        for table in sorted(directory.glob(f"*{suffix}.tsv"), key=lambda path: -len(path.name)):
            if _parse_entities(table.stem).items() <= entities.items():
                return _read_lookup_table(table)
    return None


def _read_lookup_table(table: Path) -> LabelConvention:
    values_by_name = defaultdict(list)
    for row in read_table(table, ("index", "name")):
        if not row.get("index", "").isdecimal():
            raise InputError(f"{table} has a row whose 'index' is not an integer.")
        values_by_name[row.get("name", "")].append(int(row["index"]))
    return create_named_convention(values_by_name, table)


def _get_root(anat_directory: Path) -> Path:
    return anat_directory.parents[2 if anat_directory.parent.name.startswith("ses-") else 1]


def _parse_file_name(file: Path) -> tuple[dict[str, str], str]:
    """Return the entities and the suffix of an image. Any other file has neither."""
    stem = (get_image_stem(file) or "").removesuffix("-manual")
    return _parse_entities(stem), re.split("[_.]", stem)[-1].lower()


def _parse_entities(stem: str) -> dict[str, str]:
    return dict(re.findall(r"([a-z]+)-([^_]+)", stem))
