"""Checking a brain mask's size, shape and position against an independent estimate of the brain."""

import numpy as np

from ..imaging.morphology import dilate_mask
from ..imaging.resampling import resample_volume
from ..imaging.volume import Volume
from ..preprocessing.preprocessor import PreprocessedStudy
from ..utils.errors import CheckFailure

COMPARISON_SPACING_MM = 4
MAX_OFFSET_MM = 9
"""For a supplied mask, which can be misregistered. One from skull stripping cannot be shifted as a whole."""
MAX_MISSING_FRACTION = 0.03
MAX_EXCESS_FRACTION = 0.04
"""Of the expected brain's volume: what a mask may lack or add, apart from a tolerance around the outline."""


def compare_brain_masks(mask: Volume, expected: Volume) -> tuple[float, float, float]:
    """Return the fractions of the brain that `mask` lacks and adds, and the distance of their centroids in mm.

    `expected` holds the probability of brain.
    """
    grid = mask.grid.crop(
        mask.grid.find_enclosing_box(np.concatenate([mask.grid.get_corners(), expected.grid.get_corners()]))
    )
    grid = grid.change_spacing(COMPARISON_SPACING_MM)
    actual, probability = resample_volume(mask, grid) > 0.5, resample_volume(expected, grid)
    brain_size = int(np.count_nonzero(probability > 0.5)) or 1
    missing = (probability > 0.8) & ~dilate_mask(actual, 1)
    excess = actual & ~dilate_mask(probability > 0.2, 1)
    centroids = [np.argwhere(array).sum(axis=0) / (array.sum() or 1) for array in (actual, probability > 0.5)]
    offset_mm = float(np.linalg.norm(centroids[0] - centroids[1])) * COMPARISON_SPACING_MM
    return int(missing.sum()) / brain_size, int(excess.sum()) / brain_size, offset_mm


def check_brain_mask(preprocessed: PreprocessedStudy, *, is_supplied: bool) -> list[CheckFailure]:
    """Return a failure if the size, shape or position of the mask does not fit the head."""
    if preprocessed.expected_brain is None:
        return []
    mask, expected = Volume(preprocessed.brain, preprocessed.grid), preprocessed.expected_brain
    missing, excess, offset_mm = compare_brain_masks(mask, expected)
    limits = (
        (missing > MAX_MISSING_FRACTION, f"leaves out {missing:.0%} of the brain"),
        (excess > MAX_EXCESS_FRACTION, f"includes other tissue of {excess:.0%} of the brain's volume"),
        (is_supplied and offset_mm > MAX_OFFSET_MM, f"lies {offset_mm:.0f} mm off the brain's centre"),
    )
    causes = [cause for is_exceeded, cause in limits if is_exceeded]
    if not causes:
        return []
    if is_supplied:
        name, remedy = (
            "supplied brain mask",
            "Check that it is this study's and has its geometry, or omit it.",
        )
    else:
        name, remedy = "brain mask from skull stripping", "Check the scans' voxel size, or supply a brain mask."
    return [CheckFailure("brain_mask", f"The {name} {' and '.join(causes)}. {remedy}")]
