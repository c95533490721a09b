"""Small drawn results for the tests of measuring and follow-up."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy import ndimage

from GliomaSegLib.core.options import Options
from GliomaSegLib.core.provenance import Provenance
from GliomaSegLib.core.record import RunRecord
from GliomaSegLib.core.result import Result
from GliomaSegLib.core.sequences import SEQUENCES
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume

GRID = Grid.create_canonical((64, 96, 96))
CENTRE = np.array([47.5, 47.5, 31.5])


def draw_labels(*shapes, grid=GRID):
    """Return labels for ellipsoids of (LPS centre, diameter or LPS diameters in mm, label). Later ones overwrite."""
    labels = np.zeros(grid.shape, np.uint8)
    for centre, diameters, label in shapes:
        box = grid.find_sphere_box(np.array(centre, float), np.max(diameters) / 2)
        points = grid.index_to_lps(np.moveaxis(np.mgrid[box], 0, -1))
        labels[box][np.linalg.norm((points - centre) / diameters, axis=-1) <= 0.5] = label
    return Volume(labels, grid)


@cache
def create_head_layers(seed=0):
    """Return the review layers of an ellipsoidal brain at 2 mm, with a random texture by which it registers."""
    grid = GRID.change_spacing(2.0)
    brain = draw_labels((CENTRE, (90, 94, 62), 1), grid=grid)
    texture = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(grid.shape), 1.5)
    scan = Volume(np.clip(110 + 30 * texture / texture.std(), 1, 255).astype(np.uint8) * brain.array, grid)
    return {"brain": brain} | dict.fromkeys(SEQUENCES, scan)


def draw_result(*shapes, grid=GRID, sequences=SEQUENCES, model="abc", seed=0, **record_fields):
    """Return a reviewed `Result` whose mask holds `shapes`."""
    labels = draw_labels(*shapes, grid=grid)
    layers = {name: layer for name, layer in create_head_layers(seed).items() if name in ("brain", *sequences)}
    record = RunRecord(Provenance("0", model, Options(device="cpu")), list(sequences), **record_fields)
    return Result(labels, labels, record, layers).mark_reviewed()


def transform_result(result, transform):
    """Return `result` with all its grids moved by the 4x4 matrix `transform`."""
    labels = Volume(result.labels.array, result.labels.grid.apply_transform(transform))
    layers = {name: Volume(layer.array, layer.grid.apply_transform(transform)) for name, layer in result.layers.items()}
    return replace(result, labels=labels, automatic=labels, layers=layers)


def replace_record(result, **record_fields):
    return replace(result, record=replace(result.record, **record_fields))
