"""`gliomaseg review`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...utils.errors import InputError
from ..output import print_table

if TYPE_CHECKING:
    from ...core.result import Result
    from ...core.review_candidate import ReviewCandidate

DESCRIPTION = "List the candidate corrections of a result, accept or reject them, or mark its mask as reviewed."
DECISIONS = {
    "accept": "apply these candidates; voxels that you have edited stay as they are",
    "reject": "record that these candidates are wrong",
    "revert": "take back the acceptance or rejection of these candidates",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("result_directory", type=Path, metavar="OUT")
    for name, description in DECISIONS.items():
        parser.add_argument(
            f"--{name}", type=int, nargs="+", action="extend", default=[], metavar="N", help=description
        )
    parser.add_argument(
        "--done", dest="mark_reviewed", action="store_true", help="mark the mask, as it then is, as reviewed"
    )


def run_command(arguments: Namespace) -> None:
    from ...analysis.review_candidates import find_review_candidates
    from ...io.result_directory import open_result, read_measurements, save_edits
    from ...utils.atomic import open_atomic_directory

    directory = arguments.result_directory
    decisions = {(number, name) for name in DECISIONS for number in getattr(arguments, name)}
    if not decisions and not arguments.mark_reviewed:
        result = open_result(directory)
        _print_review(result, find_review_candidates(result))
        return
    read_measurements(directory)  # locking would create a mistyped directory
    with open_atomic_directory(directory):  # another writer's edit between the read and the write would be lost
        result = open_result(directory)
        candidates = find_review_candidates(result) if decisions else []
        result = _apply_decisions(result, candidates, sorted(decisions))
        save_edits(result.mark_reviewed() if arguments.mark_reviewed else result, directory)
    if decisions:
        _print_review(result, candidates)
    if arguments.mark_reviewed:
        print("The mask is marked as reviewed.")


def _apply_decisions(
    result: "Result", candidates: Sequence["ReviewCandidate"], decisions: Sequence[tuple[int, str]]
) -> "Result":
    """Return `result` after `decisions`, each a candidate's number and a key of `DECISIONS`."""
    from ...core.review_candidate import CandidateStatus

    numbers = [number for number, _ in decisions]
    for number, name in decisions:
        if not 1 <= number <= len(candidates):
            raise InputError(f"--{name} {number} is no candidate: this result has {len(candidates)}.")
        if numbers.count(number) > 1:
            raise InputError(f"Candidate {number} is given to more than one of --accept, --reject and --revert.")
        candidate = candidates[number - 1]
        if name == "reject" and candidate.get_status(result) == CandidateStatus.ACCEPTED:
            raise InputError(f"Candidate {number} is already in the mask. Take it out with --revert {number} first.")
        result = getattr(candidate, name)(result)
    return result


def _print_review(result: "Result", candidates: Sequence["ReviewCandidate"]) -> None:
    from ...analysis.review_candidates import find_review_notes

    print_table(
        [
            {
                "N": candidate.number,
                "status": candidate.get_status(result),
                "correction": candidate.title,
                "mL": round(candidate.volume_ml, 2),
                "where": candidate.location,
                "at LPS mm": _format_position(candidate.position_lps),
                "on": candidate.sequence,
                "why": candidate.reason,
            }
            for candidate in candidates
        ]
    )
    if not candidates:
        print("There is no candidate correction. This does not mean that the mask is right.")
    for note in find_review_notes(result):
        print(f"Also check LPS {_format_position(note.position_lps)} on {note.sequence}: {note.reason}")


def _format_position(position_lps: Sequence[float]) -> str:
    return " ".join(f"{coordinate:.0f}" for coordinate in position_lps)
