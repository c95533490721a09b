"""Finding labelled cases: BraTS-style or flat directories, and nnU-Net, Decathlon and BIDS data sets."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..core.labels import Label, Region
from ..imaging.volume import Volume
from ..io.image_files import get_image_stem
from ..io.label_maps import read_label_map
from ..io.listing import UnusedCallback, format_list, ignore_unused
from ..io.source_discovery import find_sources, get_named_sequences, select_sources
from ..io.sources import StudySources
from ..utils.errors import InputError
from . import bids
from .label_conventions import LabelConvention, get_convention, infer_convention
from .nnunet import NnunetDataset
from .reference_files import Reference, find_references, get_reference_name


@dataclass(frozen=True)
class LabelledCase:
    name: str
    label_file: Path
    convention: LabelConvention
    get_sources: Callable[[], StudySources]
    label_error: str = ""
    """Why `label_file` cannot be the reference. It fails this case alone."""

    @property
    def label_mapping(self) -> Mapping[int, Label]:
        return self.convention.label_mapping

    @property
    def regions(self) -> tuple[Region, ...]:
        """The regions that the labels delineate. Any other region must not count in a loss or a score."""
        return self.convention.regions

    def read_labels(self) -> Volume:
        """Return the reference labels: `Label.CAVITY` for a resection cavity, `Label.ED` for a whole-tumour mask."""
        if self.label_error:
            raise InputError(self.label_error)
        return read_label_map(self.label_file, self.label_mapping)


def find_labelled_cases(
    directory: Path, labels: str | None = None, *, on_unused: UnusedCallback = ignore_unused
) -> list[LabelledCase]:
    """Return the cases in or below `directory`, which may also be one label file.

    `labels` is a key of `LABEL_CONVENTIONS`. Without it, the convention is the one that the data set declares, or is
    inferred from all label files. `on_unused` is called for each directory or case that is skipped.
    """
    convention = get_convention(labels) if labels else None
    if directory.is_file():
        references = [Reference(get_reference_name(directory), [directory], partial(find_sources, directory.parent))]
    elif not directory.is_dir():
        raise InputError(f"{directory} does not exist.")
    elif dataset := NnunetDataset.find(directory.resolve()):
        references = _find_nnunet_references(dataset, directory.resolve(), on_unused)
    elif label_files := bids.find_label_files(directory.resolve(), on_unused):
        references = [
            Reference(bids.get_case_name(anat_directory), files, partial(_find_bids_sources, files[0]))
            for anat_directory, files in label_files.items()
        ]
    else:
        references = [] if bids.find_anat_directories(directory) else find_references(directory, on_unused)
    if not references:
        raise InputError(
            f"{directory} holds no labelled cases: directories with the scans and a file like CASE_seg.nii.gz, "
            "a directory of label files, or an nnU-Net or BIDS data set with labels."
        )
    name, case_count = Counter(reference.name for reference in references).most_common(1)[0]
    if case_count > 1:
        raise InputError(f"{directory} holds {case_count} cases named {name}. Give each its own name.")
    return _create_cases(references, convention)


def read_declared_convention(label_file: Path) -> LabelConvention | None:
    """Return the convention that the nnU-Net or BIDS data set of `label_file` declares, if any."""
    label_file = label_file.absolute()
    if _is_bids_file(label_file):
        return bids.read_convention(label_file)
    dataset = NnunetDataset.find(label_file.parent)
    return dataset.read_convention() if dataset else None


def _create_cases(references: Sequence[Reference], convention: LabelConvention | None) -> list[LabelledCase]:
    errors = [_describe_label_error(reference.label_files) for reference in references]
    files = [reference.label_files[0] for reference in references]
    file_by_directory = {file.parent: file for file in files}
    conventions = {path: convention or read_declared_convention(file) for path, file in file_by_directory.items()}
    inferred_convention = infer_convention(
        [file for file, error in zip(files, errors, strict=True) if not error and not conventions[file.parent]]
    )
    return [
        LabelledCase(
            reference.name, file, conventions[file.parent] or inferred_convention, reference.find_sources, error
        )
        for reference, file, error in zip(references, files, errors, strict=True)
    ]


def _describe_label_error(files: Sequence[Path]) -> str:
    if _is_bids_file(files[0]) and (part := bids.get_masked_part(files[0])):
        return f"{files[0]} marks only '{part}'. Merge the tumour's masks into one label map, named _dseg."
    return f"A case has several label files: {format_list(files)}. Keep one." if len(files) > 1 else ""


def _is_bids_file(file: Path) -> bool:
    return file.parent.name == "anat" and file.parent.parent.name.startswith(("sub-", "ses-"))


def _find_nnunet_references(dataset: NnunetDataset, directory: Path, on_unused: UnusedCallback) -> list[Reference]:
    """The data set's root means its training cases. A directory such as `labelsTs` or `imagesTs` means that split."""
    root = dataset.file.parent
    split = "Tr" if directory == root else directory.name[len("labels") :]
    if dataset.is_stacked and split == "Tr":
        label_files = {get_image_stem(image) or image.name: label_file for image, label_file in dataset.listed_cases}
        images = dataset.group_images(image for image, _ in dataset.listed_cases)
    else:
        label_directory = root / f"labels{split}"  # nnU-Net writes its predictions beside a copy of the description
        files = _list_images(label_directory if label_directory.exists() or directory != root else root)
        label_files = {get_image_stem(file) or "": file for file in files}
        images = dataset.group_images(_list_images(root / f"images{split}"))
    for name in sorted(images.keys() - label_files.keys()):
        on_unused(images[name][0], f"labels{split} has no label file of {name}")
    for other_directory in sorted(root.glob("labels*/")) if directory == root else ():
        if other_directory.name != "labelsTr":
            on_unused(other_directory, "only labelsTr is read, unless this directory is given")
    return [
        Reference(name, [file], partial(dataset.select_sources, name, images.get(name, [])))
        for name, file in label_files.items()
    ]


def _find_bids_sources(label_file: Path) -> StudySources:
    """Prefer the scans beside `label_file`, which a derivative has if it preprocessed them, to the raw scans."""
    directory = label_file.parent
    if not get_named_sequences(directory, _list_images(directory)):
        if (space := bids.get_space(label_file)).upper().startswith(("MNI", "SRI")):
            raise InputError(f"{label_file} is in the space {space}, and has no scans in that space beside it.")
        directory = bids.get_raw_directory(directory)
    return select_sources(directory, [file for file in _list_images(directory) if file != label_file], [])


def _list_images(directory: Path) -> list[Path]:
    return sorted(filter(get_image_stem, directory.glob("*")))
