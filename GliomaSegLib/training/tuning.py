"""Choosing fusion weights, thresholds, the views' priors and the CRF's settings on the tuning cases."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch

from ..core.labels import LABEL_SCHEMA, Label
from ..imaging.grid import Grid
from ..imaging.overlap import compute_dice
from ..inference.crf import apply_crf
from ..inference.ensemble import predict_ensemble
from ..inference.fusion import compute_weighted_vote
from ..inference.multiview import fuse_views, predict_views
from ..inference.prediction import Prediction
from ..models.backend import Backend
from ..models.config import PAPER_FUSION, UNET_NAMES, CrfSettings, ModelConfig, Thresholds
from ..models.onnx_backend import OnnxBackend
from ..models.torch_backend import TorchBackend
from ..postprocessing.component_filters import postprocess_regions
from ..utils.progress import ignore_progress
from .cases import TrainingCase

MIN_DICE_GAIN = 0.001
"""The score of a dozen cases is noisy, so a setting changes from its default only for this gain in mean Dice."""
THRESHOLD_CANDIDATES = {
    "lesion_confidence": (0.85, 0.9, 0.95),
    "enhancing_confidence": (0.7, 0.85, 0.95, 0.98),
    "ambiguous_core_fraction": (0.2, 0.4),
}
CRF_CANDIDATES = {
    "spatial_weight": (0.3, 1.0, 3.0),
    "appearance_weight": (0.3, 1.0, 3.0, 6.0),
    "appearance_mm": (4.0, 10.0),
}
OFFSET_CANDIDATES = {Label.BACKGROUND: (-1, -0.5, 0.5, 1), Label.NCR: (-0.6, 0.6), Label.ET: (-0.6, 0.6)}
DEFAULT_FUSION = {"unet3d": [2.0, 2.0, 2.0], "miunet3d": [1.0, 1.0, 1.0], "miunet2d": [1.0, 1.0, 1.0]}
"""The 2D network reads the 3D MI-UNet's output, so the two together weigh as much as the 3D UNet."""
FUSION_CANDIDATES = (
    {"unet3d": [1.0, 1.0, 1.0], "miunet3d": [1.0, 1.0, 1.0], "miunet2d": [1.0, 1.0, 1.0]},
    {"unet3d": [1.0, 1.0, 1.0], "miunet3d": [1.0, 1.0, 1.0], "miunet2d": [1.0, 0.0, 0.0]},
    PAPER_FUSION,
)


def tune_ensemble(model: ModelConfig, cases: Sequence[TrainingCase], device: torch.device) -> None:
    backend = _create_backend(model, device)
    raw = [predict_ensemble(backend, case.images.float().numpy(), PAPER_FUSION, ignore_progress) for case in cases]

    def fuse_members(weights: Mapping[str, Sequence[float]]) -> list[Prediction]:
        return [replace(prediction, regions=compute_weighted_vote(prediction.members, weights)) for prediction in raw]

    weights = _select_best(
        DEFAULT_FUSION,
        FUSION_CANDIDATES,
        lambda weights: _compute_mean_dice(fuse_members(weights), cases, Thresholds()),
    )
    model.fusion = {"paper": PAPER_FUSION, "tuned": {name: weights[name] for name in UNET_NAMES}}
    model.thresholds = _tune_thresholds(fuse_members(weights), cases)


def tune_views(model: ModelConfig, cases: Sequence[TrainingCase], device: torch.device) -> None:
    cases = [case for case in cases if case.has_sequence.all()]
    if not cases:
        return
    model.view_offsets = [1.0, 0.0, 0.0, 0.0]
    backend = _create_backend(model, device)
    outputs = [predict_views(backend, case.images.float().numpy(), ignore_progress) for case in cases]

    def apply_offsets(offsets: tuple[float, ...]) -> list[Prediction]:
        prior = np.exp(offsets, dtype=np.float32)[:, None, None, None]
        return [
            fuse_views(box, {name: classes * prior / (classes * prior).sum(axis=0) for name, classes in views.items()})
            for box, views in outputs
        ]

    offsets: tuple[float, ...] = (0.0,) * 4
    for label, values in OFFSET_CANDIDATES.items():
        candidates = [(*offsets[:label], value, *offsets[label + 1 :]) for value in values]
        offsets = _select_best(
            offsets, candidates, lambda offsets: _compute_mean_dice(apply_offsets(offsets), cases, Thresholds())
        )
    model.view_offsets = np.add(model.view_offsets, offsets).tolist()
    inputs = list(zip(apply_offsets(offsets), (case.images.float().numpy() for case in cases), strict=True))

    def refine_predictions(settings: CrfSettings) -> list[Prediction]:
        return [apply_crf(prediction, images, settings) for prediction, images in inputs]

    model.crf = _run_coordinate_search(
        CrfSettings(), CRF_CANDIDATES, lambda crf: _compute_mean_dice(refine_predictions(crf), cases, Thresholds())
    )
    model.view_thresholds = _tune_thresholds(refine_predictions(model.crf), cases)


def _create_backend(model: ModelConfig, device: torch.device) -> Backend:
    """Not cached, since tuning changes `model` before it saves it."""
    return OnnxBackend(model) if device.type == "cpu" else TorchBackend(model, device)


def _tune_thresholds(predictions: Sequence[Prediction], cases: Sequence[TrainingCase]) -> Thresholds:
    return _run_coordinate_search(
        Thresholds(), THRESHOLD_CANDIDATES, lambda thresholds: _compute_mean_dice(predictions, cases, thresholds)
    )


def _select_best[Setting](
    default: Setting, candidates: Iterable[Setting], score: Callable[[Setting], float]
) -> Setting:
    scores = [(score(candidate), candidate) for candidate in candidates if candidate != default]
    return max([(score(default) + MIN_DICE_GAIN, default), *scores], key=lambda pair: pair[0])[1]


def _run_coordinate_search(
    settings: Any, candidates: Mapping[str, Iterable[float]], score: Callable[[Any], float]
) -> Any:
    """Return the dataclass `settings` with the best of `candidates` for one field after the other."""
    score = cache(score)
    for name, values in candidates.items():
        settings = _select_best(settings, [replace(settings, **{name: value}) for value in values], score)
    return settings


def _compute_mean_dice(
    predictions: Sequence[Prediction], cases: Sequence[TrainingCase], thresholds: Thresholds
) -> float:
    scores: list[float] = []
    for prediction, case in zip(predictions, cases, strict=True):
        grid, labels = Grid.create_canonical(prediction.regions.shape[1:]), np.zeros(case.shape, np.uint8)
        labels[prediction.box] = postprocess_regions(prediction.regions, grid, thresholds)[0]
        scores += map(compute_dice, LABEL_SCHEMA.compute_masks(labels), LABEL_SCHEMA.compute_masks(case.labels.numpy()))
    return float(np.mean(scores))
