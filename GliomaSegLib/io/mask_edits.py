"""The current mask of a result directory, from whichever of its two mask files was edited."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..core.labels import LEGACY_ET, Label
from ..core.result import compute_mask_digest
from ..imaging.overlap import compute_dice
from ..imaging.volume import Volume
from ..utils.errors import InputError
from .label_maps import fit_labels_to_grid, has_legacy_enhancing_value, read_label_map, read_segmentation, remove_cavity

MIN_RENUMBERED_DICE = 0.7


def read_current_labels(
    label_map_path: Path, segmentation_path: Path, automatic: Volume, measurements: Mapping[str, Any]
) -> np.ndarray:
    """Return the edited labels on the grid of `automatic`. `measurements` has the digests of the last write."""
    grid = automatic.grid
    label_map = fit_labels_to_grid(read_label_map(label_map_path), grid, label_map_path)
    had_cavity = measurements["mask"] != measurements["label_map"]
    labels = read_segmentation(segmentation_path, grid, reference=label_map, allow_cavity=had_cavity).array
    is_label_map_edited = compute_mask_digest(label_map) != measurements["label_map"]
    is_segmentation_edited = compute_mask_digest(labels) != measurements["mask"]
    if measurements["produced_by"]["options"]["enhancing_label"] != LEGACY_ET:
        if is_label_map_edited:
            _check_value_4_is_enhancing(label_map_path, label_map, automatic.array)
        if is_segmentation_edited:
            _check_value_4_is_enhancing(segmentation_path, labels, automatic.array)
    if not is_label_map_edited or np.array_equal(label_map, remove_cavity(labels)):
        return labels
    if is_segmentation_edited:
        raise InputError(
            f"{label_map_path.name} and {segmentation_path.name} in {label_map_path.parent} were both edited, "
            "and differ. Make them agree."
        )
    return np.where((labels == Label.CAVITY.value) & (label_map == 0), labels, label_map)


def _check_value_4_is_enhancing(path: Path, labels: np.ndarray, automatic: np.ndarray) -> None:
    """In a result written with 3, accept 4 only as a renumbering of its ET: in BraTS 2024, 4 is a cavity."""
    overlap = compute_dice(labels == Label.ET.value, automatic == Label.ET.value)
    if overlap < MIN_RENUMBERED_DICE and has_legacy_enhancing_value(path):
        raise InputError(
            f"{path} holds the value 4, which can mean enhancing tumour or a resection cavity. This result uses 3 for "
            "enhancing tumour: change 4 to 3, or to 0 for a cavity."
        )
