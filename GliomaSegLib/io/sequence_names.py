"""Parsing sequences from the names of files, series and scene nodes."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise, takewhile
from operator import eq
from typing import Final, Literal

from ..core.sequences import SEQUENCES, SequenceName
from .contrast_terms import BOTH_PHASES, CONTRAST_TERMS

OTHER_SEQUENCE: Final = "other"
"""An image whose name identifies it as none of the four sequences."""
type ParsedSequence = SequenceName | Literal["other"] | None
"""None if the name identifies nothing."""

SEQUENCE_ALIASES = frozenset({*SEQUENCES, "t1n", "t1w", "t1c", "t1gd", "t2w", "t2f", "t2flair"})
"""The standard one-word names of BraTS, BIDS and the Decathlon, in lower case. `parse_sequence` accepts many more."""


def compile_word_pattern(pattern: str) -> re.Pattern[str]:
    """Compile `pattern` so that it matches only whole words of a normalized name. Digits and CJK also end a word."""
    return re.compile(f"(?<![a-z\u0430-\u044f])(?:{pattern})(?![a-z\u0430-\u044f])")


_OTHER_PATTERN = compile_word_pattern(
    r"(?:d|prob)?seg[sm]?|segmentation|labels?|labelmap|\w*mask|truth|gt|roi|"
    r"dwi|dti|diff|diffusion|adc|trace[w]?|swi|swan|"
    r"t2 ?starw?|t[12] ?map|pdw?|perf|perfusion|dsc|dce|asl|bold|tof|mip|ct(?!1)|pet|"
    r"locali[sz]er|loc|\w*scout|survey|subtraction|subtract|sub(?! ?[a-z]*\d)$|"
    r"smart ?brain|calibration|field ?map\w*|ciss|ci3d|fiesta|mra|part (?:phase|real|imag)|(?:ph|real|imaginary)$"
)
_FLAIR_PATTERN = compile_word_pattern(
    r"(?:t2w?|[23]d|[se])?flair(?:3d)?|t2f|fla|flr|dark ?fluid|da ?fl|tirm|spcir|флаир|флеир"
)
_T1_PATTERN = compile_word_pattern(
    r"(?:ce|c|gd|pre|post|[23]d|[se](?=t1w))?t1(?!\d)[wn]?i?(?:ce|c|gd|gad|km|post|pre|nativ\w*|flair|[tf]?se|[tf]fe)?|"
    r"(?:me)?mp ?rage|(?:ir)?f?spgr|bravo"
)
_T2_PATTERN = compile_word_pattern(r"(?:[23]d|[se](?=t2w))?t2(?!\d)w?i?(?:tse|fse)?")
_CONTRAST_PATTERNS = [(compile_word_pattern(pattern), has_contrast) for has_contrast, pattern in CONTRAST_TERMS]
_BOTH_PHASES_PATTERN = compile_word_pattern(BOTH_PHASES)
_PLUS_AGENT_PATTERN = re.compile(r"\+ ?[ckg](?![a-z])|(?<![a-z])[ck] ?\+", re.IGNORECASE)
_MINUS_AGENT_PATTERN = re.compile(
    r"(?<![a-z])(?:c|km?|gd|gado?|ce)(?:-(?![^\W_])| ?\(-\))|(?<=[ _(])-(?:c|km?|gd|gado?|ce)(?![a-z])", re.IGNORECASE
)


@lru_cache(maxsize=1024)
def normalize_name(name: str) -> str:
    """Return `name` as lower-case words without accents, with `+C` as `plusc`, `C-` as `minusc` and `*` as `star`."""
    if not name.isascii():
        letters = (letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter))
        name = unicodedata.normalize("NFC", "".join(letters))
        # Cyrillic letters that look like those of "T1" and "+C".
        name = re.sub(r"\+ ?[\u0421\u0441\u041a\u043a]\b", "+C", re.sub(r"[\u0422\u0442](?=[12])", "T", name))
    name = _MINUS_AGENT_PATTERN.sub(" minusc ", _PLUS_AGENT_PATTERN.sub(" plusc ", name.replace("*", "star")))
    name = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    return re.sub(r"[\W_]+", " ", name.lower()).strip()


def split_words(name: str) -> list[str]:
    """Return the words of `name` in lower case, split at punctuation and at camel-case boundaries."""
    return normalize_name(name).split()


def parse_contrast(name: str) -> bool | None:
    """Return whether `name` denotes a contrast-enhanced scan, or None if it has no term for either."""
    text = _BOTH_PHASES_PATTERN.sub("", normalize_name(name))
    return next((has_contrast for pattern, has_contrast in _CONTRAST_PATTERNS if pattern.search(text)), None)


def parse_sequence(name: str) -> ParsedSequence:
    """Return the sequence that `name` identifies, `OTHER_SEQUENCE` for another kind of image, or None."""
    text = normalize_name(name)
    if _OTHER_PATTERN.search(text):
        return OTHER_SEQUENCE
    t1_match, t2_match = _T1_PATTERN.search(text), _T2_PATTERN.search(text)
    if t1_match and t2_match:
        return None
    if t1_match:  # a "T1 FLAIR" is T1-weighted
        return SequenceName.T1CE if parse_contrast(name) else SequenceName.T1
    return SequenceName.FLAIR if _FLAIR_PATTERN.search(text) else SequenceName.T2 if t2_match else None


def group_names_by_sequence[Key](names: Mapping[Key, str]) -> dict[ParsedSequence, list[Key]]:
    """Group the keys of `names` by the sequence that each name identifies.

    A common prefix is the study's name, and can contain a sequence term ("post_07_t1"). The names are parsed with
    each common prefix removed, and the prefix that resolves the most sequences is selected.
    """
    common_prefixes = {_get_common_prefix(*pair) for pair in pairwise(sorted(names.values()))}
    prefixes = {re.sub(r"[^\W_]*$", "", prefix) for prefix in common_prefixes} | {""}
    parsed = {key: parse_sequence(name) for key, name in names.items()}
    # Each prefix's entry holds only the names that start with it, which keeps the time linear in their number.
    parsed_by_prefix: dict[str, dict[Key, ParsedSequence]] = {prefix: {} for prefix in prefixes}
    for key, name in names.items():
        for separator in re.finditer(r"[\W_]", name):
            if name[: separator.end()] in parsed_by_prefix:
                parsed_by_prefix[name[: separator.end()]][key] = parse_sequence(name[separator.end() :])
    parsed_counts = Counter(parsed.values())

    def score_prefix(prefix: str) -> float:
        counts = (
            parsed_counts
            + Counter(parsed_by_prefix[prefix].values())
            - Counter(parsed[key] for key in parsed_by_prefix[prefix])
        )
        return sum(1 / counts[sequence] + 1 for sequence in SEQUENCES if counts[sequence])

    best_prefix = max(sorted(prefixes, key=lambda text: (len(text), text)), key=score_prefix)
    groups = defaultdict(list)
    for key, sequence in (parsed | parsed_by_prefix[best_prefix]).items():
        groups[sequence].append(key)
    return dict(groups)


def _get_common_prefix(first: str, second: str) -> str:
    return first[: sum(takewhile(bool, map(eq, first, second)))]
