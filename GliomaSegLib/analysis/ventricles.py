"""Whether a lesion touches a lateral ventricle of the model-labelled parcellation."""

import numpy as np

from ..core.labels import LABEL_SCHEMA, Region
from ..core.result import Result
from ..core.sequences import SequenceName
from ..core.tissues import VENTRICLES
from ..imaging.bounding_box import expand_bounding_box
from ..imaging.grid import Grid
from ..imaging.morphology import dilate_mask
from ..imaging.resampling import resample_volume
from ..imaging.volume import Volume
from ..inference.parcellation import parcellate_brain
from ..io.review_layers import dequantize_image
from ..models.backend import Backend

CONTACT_DISTANCE_MM = 2
MIN_CONTACT_MM3 = 15
"""At least this much ventricle must lie within `CONTACT_DISTANCE_MM` of the lesion along each axis."""
CONTEXT_MARGIN_MM = 10
VENTRICLE_BOX = (slice(10, 32), slice(8, 43), slice(11, 45))
"""The part of the location network's grid in which lateral ventricles can lie, even if enlarged or displaced."""


def find_ventricles(result: Result, tumour: Volume, location_grid: Grid, backend: Backend) -> Volume | None:
    """Return the lateral ventricles around the cropped mask `tumour`, at 1 mm, or None without a T1 or a T1ce."""
    t1 = result.layers.get(SequenceName.T1) or result.layers.get(SequenceName.T1CE)
    if t1 is None:
        return None
    grid = _crop_grid(_crop_grid(t1.grid, location_grid.crop(VENTRICLE_BOX), 0), tumour.grid, CONTEXT_MARGIN_MM)
    if not all(grid.shape):
        return Volume(np.zeros(grid.shape, bool), grid)
    tissues = parcellate_brain(backend, dequantize_image(resample_volume(t1, grid)))
    # Necrosis is as dark as CSF.
    is_core = LABEL_SCHEMA.compute_mask(resample_volume(result.labels, grid, nearest=True), Region.TC)
    return Volume((tissues == VENTRICLES) & ~is_core, grid)


def is_touching_ventricle(mask: Volume, ventricles: Volume) -> bool:
    grid = _crop_grid(ventricles.grid, mask.grid, CONTACT_DISTANCE_MM)
    if not all(grid.shape):
        return False
    neighbourhood = dilate_mask(resample_volume(mask, grid, nearest=True), CONTACT_DISTANCE_MM)
    return bool(np.count_nonzero(neighbourhood & resample_volume(ventricles, grid)) >= MIN_CONTACT_MM3)


def _crop_grid(grid: Grid, content: Grid, margin: int) -> Grid:
    return grid.crop(expand_bounding_box(grid.find_enclosing_box(content.get_corners()), margin, grid.shape))
