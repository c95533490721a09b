"""The errors that the top five review candidates remove: python -m Testing.benchmarks.review"""

import time

import numpy as np

from GliomaSegLib.analysis.review_candidates import find_review_candidates
from Testing.benchmarks.click_simulation import compute_dice_scores, count_confusions, iterate_results
from Testing.benchmarks.clicks import format_scores
from Testing.benchmarks.common import format_table, publish_tables

TOP_COUNT = 5


def review_case(result, reference):
    """Return the wrong voxels before and after, the offered and accepted candidates, the CPU time and the Dice."""
    start = time.process_time()
    candidates = find_review_candidates(result)[:TOP_COUNT]
    seconds, accepted_count = time.process_time() - start, 0
    error_count = remaining_count = np.count_nonzero(result.labels.array != reference)
    for candidate in candidates:
        edited = candidate.accept(result)
        if (count := np.count_nonzero(edited.labels.array != reference)) < remaining_count:
            result, remaining_count, accepted_count = edited, count, accepted_count + 1
    scores = compute_dice_scores(count_confusions(result.labels.array, reference))
    return error_count, remaining_count, len(candidates), accepted_count, seconds, *scores


def main():
    columns = np.array([review_case(result, reference) for _, result, reference in iterate_results("validation")]).T
    errors, remaining, offered, accepted, seconds, *scores = columns
    rows = [
        ["Wrong voxels in all cases", f"{errors.sum():,.0f}"],
        ["Removed, of all cases together", f"{1 - remaining.sum() / errors.sum():.1%}"],
        [
            "Removed, mean and median of the cases",
            "{:.1%}, {:.1%}".format(*(f(1 - remaining / errors) for f in (np.mean, np.median))),
        ],
        ["Candidates that were right", f"{accepted.sum():.0f} of {offered.sum():.0f}"],
        ["Mean Dice afterwards, WT / TC / ET", format_scores(np.mean(scores, axis=1))],
        ["CPU-seconds for a list, median and most", f"{np.median(seconds):.2f}, {seconds.max():.2f}"],
    ]
    publish_tables("correction.md", candidates=format_table(["Top five candidates", ""], rows))


if __name__ == "__main__":
    main()
