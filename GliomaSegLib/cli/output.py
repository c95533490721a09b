"""The commands' console output and CSV tables."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..export.overwrite import check_not_existing
from ..utils.errors import InputError

if TYPE_CHECKING:
    from ..core.result import Result

SUMMARY_METRICS = ("dice", "lesionwise_dice")


def print_stage(stage: str) -> None:
    if sys.stderr.isatty():
        print(stage, file=sys.stderr)


def print_result(result: "Result") -> None:
    from ..core.findings import summarize_findings
    from ..core.labels import Region

    for region, text in result.volume_texts.items():
        print(f"{region:<4}{Region(region).display_name:<32}{text:>18}")
    for message in summarize_findings(result.findings):
        print(message)
    for message in result.record.overridden_checks:
        print(f"Overridden: {message}")
    for name, reason in result.unused_inputs.items():
        print(_format_unused(name, reason))


def print_note(message: str) -> None:
    print(message, file=sys.stderr)


def print_unused(path: Path, reason: str) -> None:
    print_note(_format_unused(path, reason))


def _format_unused(name: Path | str, reason: str) -> str:
    return f"Not used: {name}: {reason}."


def report_failures(failures: Iterable[tuple[str, str]]) -> int:
    """Print the name and cause of each failure, and return the exit status."""
    lines = [f"{name}: {cause}\n" for name, cause in failures]
    sys.stderr.writelines(lines)
    return 1 if lines else 0


def check_table_path(path: Path | None, *, overwrite: bool) -> None:
    """Raise `InputError` if `show_table` must not write to `path`. Call it before the table is computed."""
    if path and path.is_dir():
        raise InputError(f"{path} is a directory. Give the name of a CSV file.")
    if path:
        check_not_existing([path], overwrite=overwrite)


def show_table(rows: Sequence[Mapping[str, Any]], path: Path | None) -> None:
    """Print `rows`, and write them to `path` if it is given."""
    from ..utils.tables import write_table

    try:
        print_table(rows)
    finally:  # write the file even if stdout is a closed pipe
        if path:
            write_table(path, rows)


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    lines = [list(rows[0]), *([_format_cell(value) for value in row.values()] for row in rows)] if rows else []
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def print_summary(summaries: Sequence[Mapping[str, Any]]) -> None:
    """Print each group's mean Dice and lesion-wise Dice with their intervals, from `summarize_scores`."""
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for summary in (summary for summary in summaries if summary["metric"] in (*SUMMARY_METRICS, None)):
        columns = {column: summary[column] for column in ("group", "region", "cases", "failed_cases")}
        row = rows.setdefault((summary["group"], summary["region"]), columns | dict.fromkeys(SUMMARY_METRICS))
        if summary["metric"]:
            interval = "" if summary["ci_low"] is None else f" ({summary['ci_low']:.3f} to {summary['ci_high']:.3f})"
            row[summary["metric"]] = f"{summary['mean']:.3f}{interval}"
    if rows:
        print("\nMeans, with 95% bootstrap confidence intervals:")
        print_table(list(rows.values()))


def _format_cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{round(value, 4):g}"
    return "-" if value is None else str(value).replace("\n", " ")
