"""The content checks: python -m Testing.benchmarks.checks [SPLIT ...]

Without a split, it counts the simulated input errors that are refused. With splits, it lists their refused studies.
"""

import re
import sys
from collections import Counter

from GliomaSegLib import ContentError, InputError
from GliomaSegLib.core.options import Options
from GliomaSegLib.models.config import ModelConfig
from GliomaSegLib.pipeline import load_study
from GliomaSegLib.validation.content_checks import check_content
from GliomaSegLib.validation.reassignment import correct_inferred_sequences
from Testing.benchmarks.common import format_table, iterate_cases, publish_tables
from Testing.support.mistakes import MISTAKES
from Testing.support.studies import create_study


def get_refusal(study):
    """Return the message with which `study` is refused, or an empty string."""
    try:
        loaded = load_study(study, Options())
    except InputError as error:
        return str(error)
    failures = loaded.failures + check_content(study, loaded.preprocessed, ModelConfig.open())
    correction = correct_inferred_sequences(study, failures, needs_all_sequences=False)
    return get_refusal(correction[0]) if correction else str(ContentError(failures))


def publish_mistake_counts():
    studies, refused_counts, named_counts = [volumes for _, volumes, _ in iterate_cases()], Counter(), Counter()
    for volumes, other in zip(studies, studies[1:] + studies[:1], strict=True):
        for mistake, (make_mistake, cause) in MISTAKES.items():
            faulty = make_mistake(volumes, other)
            message = get_refusal(create_study(faulty, explicit_sequences=frozenset(faulty)))
            refused_counts[mistake] += bool(message)
            named_counts[mistake] += bool(re.search(cause, message))
    rows = [[mistake, refused_counts[mistake], named_counts[mistake]] for mistake in MISTAKES]
    publish_tables("validation.md", mistakes=format_table(["Mistake", "Refused", "With the right cause"], rows))


def print_refusals(splits):
    for split in splits:
        for name, volumes, _ in iterate_cases(split):
            if message := get_refusal(create_study(volumes)):
                print(f"{name}: {message}")


if __name__ == "__main__":
    print_refusals(sys.argv[1:]) if sys.argv[1:] else publish_mistake_counts()
