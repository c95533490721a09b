"""Fits `weights/errors.npz` to training cases: python -m Testing.benchmarks.fit_error_model"""

import numpy as np

from GliomaSegLib.analysis.error_features import ErrorFeatures, find_tumour_grid
from GliomaSegLib.imaging.bounding_box import find_bounding_box
from GliomaSegLib.imaging.morphology import dilate_mask
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from Testing.benchmarks.perceptron_fitting import (
    fit_perceptron,
    iterate_training_cases,
    perturb_layers,
    save_perceptron,
)

VOXELS_PER_SAMPLE = 8000
SAMPLES_PER_CASE = 2
HIDDEN_SIZES = (32, 16)
STEP_COUNT = 4000
NOISE = 0.15


def sample_voxels(result, reference, rng):
    """Return the features and the one-hot reference labels of voxels that are mostly in or next to the tumour."""
    grid = find_tumour_grid(result, find_bounding_box(result.automatic.array))
    features = ErrorFeatures(result, grid)
    indices = np.flatnonzero(features.mask)
    weights = 0.2 + dilate_mask(features.labels != 0, 2).take(indices)
    indices = rng.choice(indices, VOXELS_PER_SAMPLE, p=weights / weights.sum())
    expected = resample_volume(Volume(reference, result.labels.grid), grid, nearest=True).take(indices)
    return features.gather_rows(indices).T.astype(np.float16), np.eye(4, dtype=np.float16)[expected]


def main():
    rng, samples = np.random.default_rng(0), []
    for _, result, reference in iterate_training_cases():
        samples += [sample_voxels(*perturb_layers(result, reference, rng), rng) for _ in range(SAMPLES_PER_CASE)]
    save_perceptron("errors", fit_perceptron(samples, HIDDEN_SIZES, STEP_COUNT, NOISE))


if __name__ == "__main__":
    main()
