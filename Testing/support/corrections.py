"""Drawn results whose scans show a tumour that differs from their mask."""

import numpy as np

from GliomaSegLib.core.labels import LABEL_SCHEMA
from GliomaSegLib.core.sequences import SEQUENCES
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.pooling import sum_neighbourhood
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.review_layers import LOGIT_LAYERS, quantize_image, quantize_probabilities
from Testing.support.studies import create_mask_result, draw_spheres

GRID = Grid.create_canonical((40, 44, 56))
INTENSITIES = {
    "t1": (0.2, -1.2, -0.4, -0.4, 0, -2.5),
    "t1ce": (0.0, -1.0, -0.3, 3.5, 0, -2.0),
    "t2": (-0.3, 2.4, 1.5, 1.0, 0, 3.5),
    "flair": (-0.1, 1.3, 2.4, 1.8, 0, -2.0),
}
"""In standard deviations, indexed by label."""


def create_drawn_result(true_spheres, mask_spheres, grid=GRID, sequences=SEQUENCES, has_logits=True, **record_fields):
    """Return a result on `grid` with the mask `mask_spheres`, and scans on `GRID` that show `true_spheres`."""
    truth, rng = draw_spheres(GRID, *true_spheres).array, np.random.default_rng(0)
    arrays = {
        str(name): quantize_image(
            np.float32(INTENSITIES[name])[truth] + rng.normal(0, 0.15, GRID.shape).astype(np.float32)
        )
        for name in sequences
    }
    predicted = draw_spheres(GRID, *mask_spheres).array
    arrays |= {"brain": np.ones(GRID.shape, np.uint8), "unprocessed": predicted}
    if has_logits:
        logits = sum_neighbourhood(LABEL_SCHEMA.compute_masks(predicted).astype(np.float32)) / 2 - 7
        arrays |= dict(zip(LOGIT_LAYERS, quantize_probabilities(1 / (1 + np.exp(-logits))), strict=True))
    layers = {name: Volume(array, GRID) for name, array in arrays.items()}
    return create_mask_result(draw_spheres(grid, *mask_spheres), layers, sequences, **record_fields)


def create_oblique_grid():
    """Return a grid of 4 mm slices, tilted by 20 degrees, with flipped rows, about the centre of `GRID`."""
    cosine, sine = np.cos(np.radians(20)), np.sin(np.radians(20))
    affine = np.eye(4)
    affine[:3, :3] = np.array([[0, 0, 1], [-sine, -cosine, 0], [cosine, -sine, 0]]) * (4, 0.8, 0.8)
    affine[:3, 3] = GRID.get_corners().mean(axis=0) - affine[:3, :3] @ (5, 27, 34)
    return Grid((11, 55, 69), affine)
