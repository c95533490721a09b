"""Finding and reading the existing predictions of labelled cases."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..core.labels import Label
from ..core.result import Result
from ..datasets import bids
from ..datasets.label_conventions import LABEL_CONVENTIONS, LabelConvention
from ..datasets.labelled_cases import LabelledCase, read_declared_convention
from ..datasets.reference_files import LABEL_DIRECTORY_PATTERN, get_reference_name
from ..datasets.study_names import MAX_DIRECTORY_NAME_LENGTH, sanitize_directory_name
from ..imaging.resampling import resample_volume
from ..imaging.volume import Volume
from ..io.image_files import IMAGE_EXTENSIONS, get_image_stem
from ..io.label_maps import read_label_map
from ..io.result_directory import LABEL_MAP_FILE, MEASUREMENTS_FILE, SEGMENTATION_FILE, open_result
from ..utils.errors import InputError
from ..utils.progress import ProgressCallback

MAX_COMPARED_CASES = 8


class Predictions:
    """A directory with a result directory or a label file for each case, or one result."""

    def __init__(
        self,
        path: Path,
        cases: Sequence[LabelledCase],
        convention: LabelConvention | None,
        on_message: ProgressCallback,
    ) -> None:
        """`convention` applies to the label files, and takes precedence over one that their data set declares."""
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if _is_single_prediction(path) and len(cases) > 1:
            raise InputError(
                f"{path} is one result, but there are {len(cases)} cases. "
                "Give --predictions a directory with a result for each case, or evaluate one case."
            )
        self.path, self._convention, self._on_message = path, convention, on_message
        self._files_by_name = defaultdict(list)
        for file in sorted(filter(get_image_stem, path.glob("*"))):
            for name in {get_reference_name(file), get_image_stem(file)}:
                self._files_by_name[name].append(file)
        for directory, files in bids.find_own_label_files(path.resolve()).items():
            self._files_by_name[bids.get_case_name(directory)] += files
        self._has_edema_first = False
        if not convention and (is_edema_first := self._infer_edema_first(cases)) is not None:
            self._has_edema_first = is_edema_first
            meaning = "edema, as in the references" if is_edema_first else "core, as in BraTS"
            on_message(f"In the predictions, 1 was read as {meaning}. --prediction-labels states their convention.")

    def read(self, case: LabelledCase) -> Result | Volume:
        """A result defines its label values. In an undeclared file, 4 is a cavity if it is one in the reference."""
        path = self._find(case)
        if path.is_dir():
            result = open_result(path)
            if result.edited:
                self._on_message(f"The mask in {path} was edited, so the scores of {case.name} are not the model's.")
            return result
        if convention := self._convention or read_declared_convention(path):
            return read_label_map(path, convention.label_mapping)
        is_like_reference = Label.CAVITY in case.label_mapping.values() and not _is_edema_first(case.convention)
        is_like_reference |= self._has_edema_first and _is_edema_first(case.convention)
        return read_label_map(path, case.label_mapping if is_like_reference else None)

    def _find(self, case: LabelledCase) -> Path:
        """Return a result directory or a label file."""
        if _is_single_prediction(self.path):
            return _get_result_directory(self.path)
        name = case.name
        for directory in (self.path / candidate for candidate in (*_list_batch_names(case), name) if candidate):
            if _is_single_prediction(directory):
                return directory
        stems = ("segmentation", f"{name}_seg", f"{name}-seg")
        candidates = (self.path / name / f"{stem}{extension}" for stem in stems for extension in IMAGE_EXTENSIONS)
        files = [*self._files_by_name.get(name, ()), *filter(Path.is_file, candidates)]
        files = files or self._files_by_name.get(get_reference_name(case.label_file) or name, [])
        if not files:
            raise InputError(f"{self.path} has no result for {name}: neither a directory nor a file of that name.")
        if len(files) > 1:
            raise InputError(f"{self.path} has several results for {name}: {files[0]} and {files[1]}. Keep one.")
        return files[0]

    def _infer_edema_first(self, cases: Sequence[LabelledCase]) -> bool | None:
        """Return whether the undeclared predictions have 1 for edema as the references do, or None if none does.

        Such references are scored against nnU-Net's files, which share their values, and against BraTS's, in which 1
        and 2 are exchanged. One reading agrees with them on most of these voxels, and applies to all cases.
        """
        margins: list[int] = []
        for case in (case for case in cases if _is_edema_first(case.convention)):
            with suppress(InputError):  # raised again when the case is scored
                path = self._find(case)
                if path.is_dir() or read_declared_convention(path):
                    continue
                reference = case.read_labels()
                labels = resample_volume(read_label_map(path), reference.grid, nearest=True)
                is_compared = np.isin(labels, (1, 2)) & np.isin(reference.array, (1, 2))
                margins.append(int(np.where(labels[is_compared] == reference.array[is_compared], -1, 1).sum()))
            if len(margins) == MAX_COMPARED_CASES:
                break
        return sum(margins) > 0 if margins else None


def _list_batch_names(case: LabelledCase) -> list[str]:
    """Return the directory that a batch on each ancestor of `case` gives it, such as `HGG_case1`, longest first."""
    directory = case.label_file.absolute().parent
    parts = [part for part in directory.parts[1:] if not LABEL_DIRECTORY_PATTERN.fullmatch(part)]
    names = ["_".join(parts[index:]) for index in range(len(parts))]
    if case.name in names:
        names = names[: names.index(case.name) + 1]
    elif case.name != directory.resolve().name:  # the case is a file in a flat directory, and no symbolic link
        names = [f"{prefix}_{case.name}" for prefix in names]
    return [sanitize_directory_name(name) for name in names if len(name) <= MAX_DIRECTORY_NAME_LENGTH]


def _is_edema_first(convention: LabelConvention) -> bool:
    return all(
        convention.label_mapping.get(value) is LABEL_CONVENTIONS["decathlon"].label_mapping[value] for value in (1, 2)
    )


def _is_single_prediction(path: Path) -> bool:
    return path.is_file() or all((path / name).is_file() for name in (MEASUREMENTS_FILE, LABEL_MAP_FILE))


def _get_result_directory(path: Path) -> Path:
    """Return the directory of `path` if that is a result's mask file, and else `path`."""
    is_mask_file = path.name in (LABEL_MAP_FILE, SEGMENTATION_FILE) and (path.parent / MEASUREMENTS_FILE).is_file()
    return path.parent if is_mask_file else path
