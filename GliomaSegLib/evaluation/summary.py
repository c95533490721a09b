"""The mean of each score with its confidence interval, over all cases and in each group."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..core.labels import NESTED_REGIONS
from ..datasets.study_names import parse_study_name
from .evaluator import METRIC_COLUMNS, ScoreRow

ALL_CASES = "all"
RESAMPLE_COUNT = 2000
SUMMARY_COLUMNS = ("group", "region", "metric", "cases", "failed_cases", "mean", "ci_low", "ci_high", "median")


def summarize_scores(rows: Sequence[ScoreRow], groups: Mapping[str, str]) -> list[dict[str, Any]]:
    """Return a row of `SUMMARY_COLUMNS` for each group, region and metric. `groups` holds each case's group."""
    rows_by_group = defaultdict(list)
    for row in rows if groups else ():
        rows_by_group[groups[row["case"]]].append(row)
    return [
        summary
        for group, group_rows in [(ALL_CASES, list(rows)), *sorted(rows_by_group.items())]
        for summary in _summarize_group(group, group_rows)
    ]


def compute_bootstrap_interval(values: Sequence[float], subjects: Sequence[str]) -> tuple[float, float] | None:
    """Return the 95% percentile interval of the mean of `values`, or None for one subject.

    Whole subjects are resampled, since a subject's sessions are not independent. The seed is fixed.
    """
    _, indices = np.unique(subjects, return_inverse=True)
    sums, counts = np.bincount(indices, values), np.bincount(indices)
    if len(counts) < 2:
        return None
    samples = np.random.default_rng(0).integers(len(counts), size=(RESAMPLE_COUNT, len(counts)), dtype=np.int32)
    low, high = np.percentile(sums[samples].sum(axis=1) / counts[samples].sum(axis=1), (2.5, 97.5))
    return float(low), float(high)


def _summarize_group(group: str, rows: Sequence[ScoreRow]) -> Iterator[dict[str, Any]]:
    failure_count = sum(bool(row["cause"]) for row in rows)
    empty_summary = dict.fromkeys(SUMMARY_COLUMNS) | {"group": group, "cases": 0, "failed_cases": failure_count}
    if failure_count == len(rows):
        yield empty_summary
    for region in NESTED_REGIONS:
        for metric in METRIC_COLUMNS:
            scored_rows = [row for row in rows if row["region"] == region and row[metric] is not None]
            if values := [row[metric] for row in scored_rows]:
                subjects = [parse_study_name(row["case"])[0] for row in scored_rows]
                low, high = compute_bootstrap_interval(values, subjects) or (None, None)
                yield empty_summary | {
                    "region": region.value,
                    "metric": metric,
                    "cases": len(values),
                    "mean": float(np.mean(values)),
                    "ci_low": low,
                    "ci_high": high,
                    "median": float(np.median(values)),
                }
