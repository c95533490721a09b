"""Region volumes, computed from a label array."""

from collections.abc import Collection, Mapping

import numpy as np

from ..imaging.bounding_box import find_bounding_box
from .labels import LABEL_SCHEMA, TUMOUR_SEGMENTS, Region

RegionVolumes = dict[str, float | None]
"""Keyed by the plain value of each `Region`, since users print it. None means not assessable."""
NOT_ASSESSABLE = "not assessable"


def compute_volumes_ml(labels: np.ndarray, voxel_ml: float, has_t1ce: bool = True) -> RegionVolumes:
    """Return the volume of each `Region` in `labels`. Unless `has_t1ce`, all but WT are None."""
    labels = labels[find_bounding_box(labels) or slice(0)]
    label_counts = {row.label: int(np.count_nonzero(labels == row.label.value)) for row in TUMOUR_SEGMENTS}
    volumes_ml: RegionVolumes = {}
    for region in Region:
        voxel_count = sum(label_counts[label] for label in LABEL_SCHEMA.get_labels(region))
        volumes_ml[region.value] = round(voxel_count * voxel_ml, 3) if has_t1ce or region is Region.WT else None
    return volumes_ml


def format_volumes(volumes: Mapping[str, float | None], at_least: Collection[str] = ()) -> dict[str, str]:
    """Return `volumes` as display text. The regions in `at_least` are lower bounds. Only 0 is shown as "0.0 mL"."""
    texts = {}
    for region, volume_ml in volumes.items():
        if volume_ml is None:
            texts[region] = NOT_ASSESSABLE
        elif region in at_least:
            texts[region] = f"at least {volume_ml:.1f} mL"
        else:
            texts[region] = "under 0.1 mL" if 0 < volume_ml < 0.05 else f"{volume_ml:.1f} mL"
    return texts
