"""Grouping of one directory's image files into studies, by file name."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.sequences import SEQUENCES
from ..datasets.study_names import WORD_PATTERN, iterate_prefixes
from ..io.image_files import get_image_stem
from ..io.sequence_names import OTHER_SEQUENCE, parse_contrast, parse_sequence

_ACQUISITION_WORD = re.compile(
    r"ax|axial|tra|sag|sagittal|cor|coronal|[23]d|se|tse|fse|space|spc|fs|weighted|w|c|dark|fluid|with|without|no|non|"
    r"wo|\d*mm",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _ParsedName:
    file: Path
    sequence: str | None
    study: str
    """The name without the words that describe the scan: `P1` for `P1_ax_T2_FLAIR_reg`."""
    prefix: str
    """The name up to the sequence: `P1_ax`."""
    suffix: str
    """What follows the sequence, without the words that describe the scan: `reg`."""


def group_flat_files(files: Sequence[Path]) -> dict[str, list[Path]]:
    """Return the files by study name. A file that names no sequence joins the study that its name starts with."""
    parsed_names = [_parse_name(file) for file in files]
    by_study = defaultdict(list)
    for name in filter(None, parsed_names):
        by_study[name.study].append(name)
    studies: dict[str, list[Path]] = defaultdict(list)
    for study, names in by_study.items():
        for visit, visit_names in _split_visits(study, names).items():
            studies[visit] += [name.file for name in visit_names]
    named_studies = set(studies)
    for file in (file for file, name in zip(files, parsed_names, strict=True) if not name):
        prefixes = list(iterate_prefixes(get_image_stem(file) or ""))
        default_study = prefixes[1] if len(prefixes) > 1 else ""
        studies[next(filter(named_studies.__contains__, prefixes), default_study)].append(file)
    return studies


def _parse_name(file: Path) -> _ParsedName | None:
    """Return None if no word of the name is a sequence."""
    stem = get_image_stem(file) or ""
    words = list(WORD_PATTERN.finditer(stem))
    last_index = max((index for index, word in enumerate(words) if _is_sequence_word(word[0])), default=None)
    if last_index is None:
        return None
    first_index = last_index
    while first_index > 1 and _describes_scan(words[first_index - 1][0]):
        first_index -= 1
    if first_index == 1 and _is_sequence_word(words[0][0]):
        first_index = 0
    suffix = "_".join(word[0] for word in words[last_index + 1 :] if not _describes_scan(word[0]))
    study, prefix = (re.sub(r"[\W_]$", "", stem[: words[index].start()]) for index in (first_index, last_index))
    return _ParsedName(
        file, sequence=parse_sequence(stem[words[last_index].start() :]), study=study, prefix=prefix, suffix=suffix
    )


def _is_sequence_word(word: str) -> bool:
    return parse_sequence(word) in SEQUENCES


def _describes_scan(word: str) -> bool:
    return bool(parse_sequence(word) or parse_contrast(word) is not None or _ACQUISITION_WORD.fullmatch(word))


def _split_visits(study: str, names: Sequence[_ParsedName]) -> dict[str, Sequence[_ParsedName]]:
    """Split `P1_pre_T1, P1_pre_T2, P1_post_T1, P1_post_T2`, or `T1_P1, T2_P1, T1_P2, T2_P2`, into two studies."""
    variants = defaultdict(list)
    for name in names:
        variants["_".join(filter(None, (name.prefix, name.suffix)))].append(name)
    visits = {key: group for key, group in variants.items() if len(_get_sequences(group)) > 1}
    sequence_counts = [len(_get_sequences(group)) for group in visits.values()]
    repeats_sequence = sum(sequence_counts) > len(_get_sequences(name for group in visits.values() for name in group))
    # A suffix with a digit that two sequences share identifies a patient or a visit; another suffix is a different one.
    has_id_suffix = any(re.search(r"\d", group[0].suffix) for group in visits.values())
    if repeats_sequence or has_id_suffix:
        return dict(variants)
    prefixes = {name.prefix for name in names if name.sequence != OTHER_SEQUENCE}
    return {prefixes.pop() if len(prefixes) == 1 and visits else study: names}


def _get_sequences(names: Iterable[_ParsedName]) -> set[str]:
    return {name.sequence for name in names if name.sequence and name.sequence in SEQUENCES}
