"""Fits `weights/clicks.npz` to simulated clicks on training cases: python -m Testing.benchmarks.fit_click_model"""

import numpy as np

from GliomaSegLib.analysis.click_correction import preview_click
from GliomaSegLib.analysis.click_features import ClickFeatures
from GliomaSegLib.analysis.click_regions import EXTENTS
from GliomaSegLib.analysis.click_scores import compute_geodesic_scores, compute_model_scores
from GliomaSegLib.analysis.nesting import NESTING_DEPTHS
from GliomaSegLib.imaging.morphology import dilate_mask
from GliomaSegLib.imaging.pooling import upsample_nearest
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from Testing.benchmarks.click_simulation import apply_best_edit, find_errors, select_click
from Testing.benchmarks.perceptron_fitting import (
    fit_perceptron,
    iterate_training_cases,
    perturb_layers,
    perturb_prediction,
    save_perceptron,
)

CLICK_COUNT = 4
VOXELS_PER_CLICK = 3000
HIDDEN_SIZES = (48, 24)
STEP_COUNT = 10_000
NOISE = 0.25


def sample_voxels(context, features, reference, rng):
    """Return the features and the targets of voxels that are mostly near the click or near another label."""
    indices = np.flatnonzero(features.mask)
    is_marginal = dilate_mask(context.labels != context.source_label.value, 2).take(indices)
    weights = 0.01 + 0.15 * is_marginal + upsample_nearest(1 / (1 + (features.geodesic_mm / 20) ** 2)).take(indices)
    rows = rng.choice(len(indices), VOXELS_PER_CLICK, p=weights / weights.sum())
    expected = NESTING_DEPTHS[resample_volume(reference, context.grid, nearest=True).take(indices[rows])].astype(int)
    source_error, target_error = (
        abs(expected - NESTING_DEPTHS[label]) for label in (context.source_label, context.target_label)
    )
    targets = (np.sign(source_error - target_error) + 1) / 2
    return features.gather_rows(indices[rows]).T.astype(np.float16), targets[:, None]


def sample_stroke(grid, reference, error, rng):
    """Return the vertices and the label of a click at or near the deepest voxel of `error`, or of a scribble in it."""
    position, label = select_click(grid, reference, error)
    box, mask = error
    points = grid.crop(box).index_to_lps(np.argwhere(mask))
    kind = rng.choice(["deepest", "near", "scribble"], p=(0.5, 0.35, 0.15))
    other = rng.choice(points[np.linalg.norm(points - position, axis=1) < (15 if kind == "scribble" else 5)])
    return {"deepest": [position], "near": [other], "scribble": [position, other]}[kind], label


def simulate_clicks(result, reference, perceptron, rng):
    """Return the samples of a series of clicks on large errors, which `perceptron`, or else the geodesic, corrects."""
    samples = []

    def compute_scores(context):
        features = ClickFeatures(context)
        samples.append(sample_voxels(context, features, Volume(reference, result.labels.grid), rng))
        return compute_model_scores(context, perceptron, features) if perceptron else compute_geodesic_scores(context)

    for _ in range(CLICK_COUNT):
        if errors := find_errors(result.labels.array, reference, min(rng.geometric(0.35), 10)):
            stroke, label = sample_stroke(result.labels.grid, reference, errors[-1], rng)
            preview = preview_click(result, stroke, label, compute_scores)
            result, _ = apply_best_edit(result, reference, [preview.get_edit(extent) for extent in EXTENTS])
    return samples


def main():
    rng, cases, samples, perceptron = np.random.default_rng(0), list(iterate_training_cases()), [], None
    for is_perturbed in (True, False, False, False):
        for _, result, reference in cases:
            perturbed = perturb_layers(perturb_prediction(result, rng) if is_perturbed else result, reference, rng)
            samples += simulate_clicks(*perturbed, perceptron, rng)
        perceptron = fit_perceptron(samples, HIDDEN_SIZES, STEP_COUNT, NOISE)
    save_perceptron("clicks", perceptron)


if __name__ == "__main__":
    main()
