"""Removal of small components of each region, which lesion-wise metrics and readers would count as lesions."""

import numpy as np

from ..core.labels import LABEL_SCHEMA, Label, Region
from ..imaging.morphology import ConnectedComponent, find_connected_components

MIN_COMPONENT_ML = 0.05
"""BraTS does not score a reference lesion of this size."""
MIN_FOCUS_ML = 0.02
"""The minimum volume at which a confident enhancing focus is kept."""


def remove_small_components(labels: np.ndarray, enhancing: np.ndarray, voxel_ml: float, min_confidence: float) -> None:
    """Give each component of ET, TC and WT under `MIN_COMPONENT_ML` the label of the enclosing region, in place.

    An enhancing focus is kept if the probabilities in `enhancing` reach `min_confidence`, and so are the components of
    TC and WT around it. A `min_confidence` of 0 keeps every focus. The largest component of WT is always kept.
    """
    if min_confidence > 0:
        for component in _select_small_components(find_connected_components(labels == Label.ET.value), voxel_ml):
            if component.size * voxel_ml < MIN_FOCUS_ML or compute_confidence(component, enhancing) < min_confidence:
                labels[component.box][component.mask] = Label.NCR.value
    core_components = find_connected_components(LABEL_SCHEMA.compute_mask(labels, Region.TC))
    _relabel_components(labels, _select_small_components(core_components, voxel_ml), Label.ED)
    tumour_components = find_connected_components(LABEL_SCHEMA.compute_mask(labels, Region.WT))
    _relabel_components(labels, _select_small_components(tumour_components[1:], voxel_ml), Label.BACKGROUND)


def compute_confidence(component: ConnectedComponent, probability: np.ndarray) -> float:
    """Return the upper quartile of `probability`: a small lesion is mostly border, where probabilities are low."""
    return float(np.percentile(probability[component.box][component.mask], 75))


def _select_small_components(components: list[ConnectedComponent], voxel_ml: float) -> list[ConnectedComponent]:
    return [component for component in components if component.size * voxel_ml < MIN_COMPONENT_ML - 1e-9]


def _relabel_components(labels: np.ndarray, components: list[ConnectedComponent], label: Label) -> None:
    """Assign `label` to each of `components` that contains no ET."""
    for component in components:
        if Label.ET.value not in labels[component.box][component.mask]:
            labels[component.box][component.mask] = label.value
