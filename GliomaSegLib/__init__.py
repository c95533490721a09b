"""Glioma segmentation from brain MRI."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .utils.errors import ContentError, InputError
from .utils.version import __version__

if TYPE_CHECKING:
    from .analysis.click_correction import apply_click
    from .analysis.lesions import measure_lesions
    from .analysis.review_candidates import find_review_candidates
    from .analysis.slice_filling import fill_between_slices
    from .api import open_result, save_result, segment
    from .cohort.api import segment_cohort
    from .cohort.outcome import StudyOutcome
    from .core.result import Result
    from .export.directories import export_aligned_scans
    from .export.exporters import export_result
    from .export.followup.api import analyze_followup
    from .export.report import write_report

__all__ = [
    "ContentError",
    "InputError",
    "Result",
    "StudyOutcome",
    "__version__",
    "analyze_followup",
    "apply_click",
    "export_aligned_scans",
    "export_result",
    "fill_between_slices",
    "find_review_candidates",
    "measure_lesions",
    "open_result",
    "save_result",
    "segment",
    "segment_cohort",
    "write_report",
]

_LAZY_ATTRIBUTE_MODULES = {
    "Result": ".core.result",
    "StudyOutcome": ".cohort.outcome",
    "analyze_followup": ".export.followup.api",
    "apply_click": ".analysis.click_correction",
    "export_aligned_scans": ".export.directories",
    "export_result": ".export.exporters",
    "fill_between_slices": ".analysis.slice_filling",
    "find_review_candidates": ".analysis.review_candidates",
    "measure_lesions": ".analysis.lesions",
    "open_result": ".api",
    "save_result": ".api",
    "segment": ".api",
    "segment_cohort": ".cohort.api",
    "write_report": ".export.report",
}


def __getattr__(name: str) -> Any:
    """Import `name` lazily, so that `--help` and Slicer's start-up import no numpy."""
    if name not in _LAZY_ATTRIBUTE_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY_ATTRIBUTE_MODULES[name], __name__), name)
