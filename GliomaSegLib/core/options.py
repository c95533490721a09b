"""The options of a run. This module has no heavy imports, so that `--help` is fast."""

from dataclasses import dataclass, field, fields
from enum import StrEnum
from pathlib import Path
from typing import Any

from ..utils.errors import InputError


class MethodName(StrEnum):
    """Each has an entry in `inference.methods.METHODS`."""

    ENSEMBLE = "ensemble"
    FAST = "fast"
    MULTIVIEW = "multiview"


def _define_option(default: Any, description: str, choices: tuple[Any, ...] | None = None) -> Any:
    return field(default=default, metadata={"help": description, "choices": choices})


@dataclass(frozen=True)
class Options:
    """The options of a run. Each field's metadata holds its `help` text and its `choices`, as plain values.

    `method` also accepts its string value, and `models` a string. A value outside `choices` raises `InputError`.
    """

    method: MethodName = _define_option(
        MethodName.ENSEMBLE,
        "three UNets, the 3D UNet alone, or the three-view dense network",
        tuple(method.value for method in MethodName),
    )
    device: str = _define_option("auto", "where the networks run", ("auto", "cpu", "cuda", "mps"))
    models: Path | None = _define_option(None, "a model directory to use in place of the shipped one")
    fusion: str = _define_option(
        "tuned", "the ensemble's weights: tuned with the model, or the paper's", ("tuned", "paper")
    )
    small_enhancing: str = _define_option(
        "confident",
        "enhancing tumour under 500 mm3: keep what is confident, relabel all as the paper does, or keep all",
        ("confident", "paper", "keep"),
    )
    crf: bool = _define_option(False, "refine the UNets' result with the CRF, as multiview always does")
    bias_correction: bool = _define_option(False, "correct each sequence's bias field with N4")
    override_checks: bool = _define_option(False, "go on when a content check fails, and record that in the result")
    enhancing_label: int = _define_option(3, "the label of enhancing tumour in segmentation.nii.gz", (3, 4))

    def __post_init__(self) -> None:
        for option in fields(self):
            choices, value = option.metadata["choices"], getattr(self, option.name)
            if choices and value not in choices:
                raise InputError(f"{value!r} is no {option.name}. Choose from {', '.join(map(str, choices))}.")
        object.__setattr__(self, "method", MethodName(self.method))
        if self.models is not None:
            object.__setattr__(self, "models", Path(self.models))
