"""A quick estimate and correction of strong shading: a log gain that is linear in position, plus a radial term."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..core.sequences import SequenceName

RADIUS_MM = 70
"""About half a brain. Coefficients are the log gain at this distance from the centre."""
STEP = 5
MIN_SAMPLE_COUNT = 3000
BANDWIDTHS = (0.2, 0.2, 0.14, 0.1, 0.07, 0.05, 0.05, 0.04, 0.04, 0.04)
"""Of the log-intensity histogram, in each iteration."""
BINS_PER_UNIT = 100
USUAL_SLOPES = np.array([0.144, 0.083, 0.072])
"""The root mean square estimate along superior, posterior and left in the training cases, which the networks know."""
STUDY_RAMP = (2.4, 3.0)
SEQUENCE_RAMP = (4.0, 5.0)
"""In units of `USUAL_SLOPES`, over a study's sequences and for one alone. The correction fades in along a ramp."""
DEVIATION_RAMP = (1.8, 2.6)
CURVATURE_RAMP = (0.45, 0.6)


@dataclass(frozen=True)
class Shading:
    centre: np.ndarray = field(default_factory=lambda: np.zeros(3))
    slopes: np.ndarray = field(default_factory=lambda: np.zeros(3))
    curvature: float = 0.0

    def correct_image(self, image: np.ndarray) -> np.ndarray:
        """Return the 1 mm `image` divided by this gain."""
        axes = ((np.arange(size) - middle) / RADIUS_MM for size, middle in zip(image.shape, self.centre, strict=True))
        z, y, x = (np.exp(-a * u - self.curvature * u**2).astype("f4") for u, a in zip(axes, self.slopes, strict=True))
        corrected = np.multiply(image, y[:, None] * x, dtype=np.float32)
        corrected *= z[:, None, None]
        return corrected


def find_strong_shading(images: Mapping[SequenceName, np.ndarray], brain: np.ndarray) -> dict[SequenceName, Shading]:
    """Return the shading of each upright 1 mm image that needs correction. Usual shading is left to the networks."""
    estimates = {sequence: estimate_shading(image, brain) for sequence, image in images.items()}
    slopes = np.array([estimate.slopes for estimate in estimates.values()])
    shared_slopes = slopes.mean(axis=0)
    distances, deviations = (
        np.linalg.norm(values / USUAL_SLOPES, axis=1) for values in (slopes, slopes - shared_slopes)
    )
    # A tumour biases the estimates of T2 and FLAIR, so a sequence's deviation from the mean counts only if it is large.
    deviation_weights = np.interp(deviations, DEVIATION_RAMP, (0, 1))[:, None]
    study_weight = np.interp(np.sqrt(np.square(distances).mean()), STUDY_RAMP, (0, 1))
    weights = np.maximum(study_weight, np.interp(distances, SEQUENCE_RAMP, (0, 1)))[:, None]
    slopes = weights * (shared_slopes + deviation_weights * (slopes - shared_slopes))
    strong = {}
    for (sequence, estimate), sequence_slopes in zip(estimates.items(), slopes, strict=True):
        curvature = estimate.curvature * float(np.interp(abs(estimate.curvature), CURVATURE_RAMP, (0, 1)))
        if sequence_slopes.any() or curvature:
            strong[sequence] = Shading(estimate.centre, sequence_slopes, curvature)
    return strong


def estimate_shading(image: np.ndarray, brain: np.ndarray) -> Shading:
    coarse, is_inside = image[::STEP, ::STEP, ::STEP], brain[::STEP, ::STEP, ::STEP]
    if np.count_nonzero(coarse[is_inside] < 0) > 0.05 * is_inside.sum():  # standardized, so zero is not zero signal
        return Shading()
    is_inside = np.pad(is_inside & (coarse > 0), 1)
    is_inside = np.logical_and.reduce([np.roll(is_inside, n, axis) for axis in range(3) for n in (-1, 0, 1)])
    indices = np.argwhere(is_inside) - 1
    if len(indices) < MIN_SAMPLE_COUNT:
        return Shading()
    centre = indices.mean(axis=0) * STEP
    positions = (indices * STEP - centre) / RADIUS_MM
    features = np.column_stack([positions, np.square(positions).sum(axis=1)])
    coefficients = _minimize_entropy(np.log(coarse[tuple(indices.T)], dtype=float), features - features.mean(axis=0))
    return Shading(centre, coefficients[:3], float(coefficients[3]))


def _minimize_entropy(log_values: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Return the coefficients of `features` whose removal gives `log_values` the sharpest histogram."""
    coefficients, projection = np.zeros(features.shape[1]), np.linalg.solve(features.T @ features, features.T)
    offsets = np.arange(-BINS_PER_UNIT, BINS_PER_UNIT + 1) / BINS_PER_UNIT
    for bandwidth in BANDWIDTHS:
        residuals = log_values - features @ coefficients
        bins = np.clip((residuals - residuals.mean() + 2) * BINS_PER_UNIT, 0, 4 * BINS_PER_UNIT - 1).astype(int)
        counts = np.bincount(bins, minlength=4 * BINS_PER_UNIT)
        density = np.convolve(counts, np.exp(-0.5 * (offsets / bandwidth) ** 2), "same")
        score = -np.gradient(density) * BINS_PER_UNIT / (density + 1e-3 * density.max())
        information = np.average(np.gradient(score), weights=counts) * BINS_PER_UNIT
        coefficients += projection @ score[bins] / max(information, 1)
    return coefficients
