"""One class for each segmentation method, and their registry."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from ..core.options import MethodName, Options
from ..models.backend import Backend
from ..models.config import UNET_NAMES, VIEW_NAMES, ModelConfig, Thresholds
from ..utils.progress import ProgressCallback
from .ensemble import predict_ensemble, predict_fast
from .multiview import fuse_views, predict_views
from .prediction import Prediction


class SegmentationMethod(Protocol):
    needs_all_sequences: bool
    """Whether a study that lacks one of the four sequences is rejected."""
    always_uses_crf: bool
    """Whether the CRF runs even if `Options.crf` is false."""
    network_names: tuple[str, ...]
    """The networks that are loaded while the scans are read. Any other is loaded on first use."""

    def get_thresholds(self, model: ModelConfig) -> Thresholds:
        """Return the post-processing thresholds that `model` holds for this method."""

    def predict(self, backend: Backend, images: np.ndarray, options: Options, progress: ProgressCallback) -> Prediction:
        """Return the prediction for the normalized `images`, of shape (sequence, z, y, x)."""


class EnsembleMethod:
    """The weighted vote of the 3D UNet, the 3D MI-UNet and the 3D+2D MI-UNet."""

    network_names: tuple[str, ...] = ("localizer", "parcellation", *UNET_NAMES)
    needs_all_sequences = False
    always_uses_crf = False

    def get_thresholds(self, model: ModelConfig) -> Thresholds:
        return model.thresholds

    def predict(self, backend: Backend, images: np.ndarray, options: Options, progress: ProgressCallback) -> Prediction:
        return predict_ensemble(backend, images, backend.model.fusion[options.fusion], progress)


class FastMethod:
    """The 3D UNet alone."""

    network_names: tuple[str, ...] = ("localizer", "unet3d")
    needs_all_sequences = False
    always_uses_crf = False

    def get_thresholds(self, model: ModelConfig) -> Thresholds:
        return model.thresholds

    def predict(self, backend: Backend, images: np.ndarray, options: Options, progress: ProgressCallback) -> Prediction:
        return predict_fast(backend, images, progress)


class MultiviewMethod:
    """The majority vote of the axial, coronal and sagittal dense networks."""

    network_names: tuple[str, ...] = ("localizer", *VIEW_NAMES)
    needs_all_sequences = True
    always_uses_crf = True

    def get_thresholds(self, model: ModelConfig) -> Thresholds:
        return model.view_thresholds

    def predict(self, backend: Backend, images: np.ndarray, options: Options, progress: ProgressCallback) -> Prediction:
        return fuse_views(*predict_views(backend, images, progress))


METHODS: Mapping[MethodName, SegmentationMethod] = {
    MethodName.ENSEMBLE: EnsembleMethod(),
    MethodName.FAST: FastMethod(),
    MethodName.MULTIVIEW: MultiviewMethod(),
}
