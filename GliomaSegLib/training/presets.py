"""The architecture and the schedule of each network. A plan's field names are the keys of `--set`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from ..models.config import VIEW_NAMES
from ..utils.errors import InputError


@dataclass(frozen=True)
class TrainingPlan:
    architecture: dict[str, Any]
    steps: int
    batch: int
    patch: int
    """The side of a patch. For the three views, of the square of pixels that are classified together."""
    rate: float = 0.01
    finishing: float = 0.15
    """The final fraction of the schedule, in which batch norm uses its running statistics, as in inference."""
    sgd_tenfold_every: int = 0
    """If set, plain SGD whose rate is divided by ten after this many steps, in place of Muon."""
    l1: float = 0.0
    label_smoothing: float = 0.1
    edema_image: bool = True
    clinical: bool = True
    """Whether patches get simulated artifacts and lesions, besides flips and intensity changes."""
    warp: bool = False
    """Whether most patches are deformed and changed in contrast, against overfitting in a long run."""
    mining: bool = True
    """Whether the 3D MI-UNet is also shown where the 3D UNet errs, which takes one pass over all cases."""
    minutes: float = 0.0
    """If positive, the schedule is compressed so that the stage ends after this training time at the latest."""
    compile: bool = False
    """Whether the loss runs through `torch.compile`."""
    continues: str | None = None
    """The network whose weights this one starts from."""


def _describe_unet(dims: int, widths: list[int], depths: list[int]) -> dict[str, Any]:
    return {"kind": "unet", "dims": dims, "widths": widths, "depths": depths}


_UNET = _describe_unet(3, [32, 64, 96, 96], [1, 2, 2, 2])
_DENSE = {"kind": "dense"}
_CPU = {
    "sequences": TrainingPlan({"kind": "classifier"}, 1200, batch=8, patch=128),
    "pose": TrainingPlan(_describe_unet(3, [16, 32, 64], [1, 1, 2]), 6000, batch=8, patch=40, finishing=0),
    "parcellation": TrainingPlan(_describe_unet(3, [16, 32, 48], [1, 1, 1]), 1600, batch=4, patch=64, rate=0.015),
    "localizer": TrainingPlan(_describe_unet(3, [24, 48, 64], [1, 1, 1]), 4000, batch=6, patch=40, finishing=0.05),
    "location": TrainingPlan(_describe_unet(3, [16, 32, 48], [1, 1, 2]), 3200, batch=2, patch=40),
    "unet3d": TrainingPlan(_UNET, 8000, batch=4, patch=64),
    "miunet3d": TrainingPlan(_UNET, 7000, batch=4, patch=64),
    "axial": TrainingPlan(_DENSE, 4000, batch=8, patch=32, l1=1e-6),
    **dict.fromkeys(
        VIEW_NAMES[1:], TrainingPlan(_DENSE, 1400, batch=8, patch=32, rate=0.005, l1=1e-6, continues="axial")
    ),
    "miunet2d": TrainingPlan(_describe_unet(2, [32, 48, 64], [1, 1, 1]), 1200, batch=3, patch=64),
}

_GPU_UNET = TrainingPlan(_UNET, 30_000, batch=6, patch=128, rate=0.006, finishing=0, warp=True, compile=True)
_GPU = {
    "sequences": replace(_CPU["sequences"], steps=8000, batch=16, finishing=0),
    "pose": replace(_CPU["pose"], steps=20_000, batch=24),
    "parcellation": replace(_CPU["parcellation"], steps=6400, batch=8),
    "localizer": replace(_CPU["localizer"], steps=20_000, batch=8, patch=64, rate=0.006, finishing=0),
    "location": replace(_CPU["location"], steps=12_000, batch=8),
    "unet3d": _GPU_UNET,
    "miunet3d": replace(_GPU_UNET, batch=8, patch=96),
    **{
        view: replace(_CPU[view], steps=20_000, batch=32, patch=48, rate=0.006, finishing=0, compile=True)
        for view in VIEW_NAMES
    },
    "miunet2d": replace(_CPU["miunet2d"], steps=4000, batch=6, patch=80, rate=0.005, finishing=0, warp=True),
}

_EPOCH = 40 * 155 * 228 // 64
"""The three-view paper's epoch: 40 patches from each slice of 228 cases, in batches of 64."""
_PAPER_UNET = TrainingPlan(_describe_unet(3, [32, 64, 128, 256, 320], [2] * 5), 250_000, batch=2, patch=128, rate=0.003)

PRESETS = {
    "cpu": _CPU,
    "gpu": _GPU,
    "paper": _CPU
    | {
        "parcellation": replace(_CPU["parcellation"], steps=20_000, patch=128),
        "unet3d": _PAPER_UNET,
        "miunet3d": _PAPER_UNET,
        "miunet2d": replace(_PAPER_UNET, architecture=_describe_unet(2, [32, 64, 128, 256, 512], [2] * 5)),
        **dict.fromkeys(
            VIEW_NAMES,
            TrainingPlan(_DENSE, 90 * _EPOCH, 64, 1, rate=1e-4, finishing=0, sgd_tenfold_every=30 * _EPOCH, l1=1e-4),
        ),
    },
    # A site has few cases, so batch norm keeps the statistics of the many.
    "finetune": {
        name: replace(plan, steps=plan.steps // 8, rate=0.001, finishing=1.0, continues=None)
        for name, plan in _CPU.items()
    },
}


def validate_plan_changes(changes: Mapping[str, Any]) -> None:
    """Raise `InputError` unless each of `changes` names a numeric or boolean field of `TrainingPlan`, and fits it."""
    types: dict[str, Any] = {
        field.name: field.type for field in fields(TrainingPlan) if field.type in (int, float, bool)
    }
    for name, value in changes.items():
        if name not in types:
            raise InputError(f"'{name}' is no field of a preset: {', '.join(types)}.")
        minimum = 1 if name in ("steps", "batch", "patch") else 0
        expected, accepted_types = {
            bool: ("true or false", (bool, int)),
            int: (f"a whole number of at least {minimum}", (int,)),
            float: ("a number of at least 0", (int, float)),
        }[types[name]]
        if type(value) not in accepted_types or not minimum <= value < math.inf:
            raise InputError(f"'{name}' is {value}, but must be {expected}.")
