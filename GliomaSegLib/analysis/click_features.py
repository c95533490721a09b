"""The features from which the click model scores a voxel. Any change here invalidates `weights/clicks.npz`."""

import numpy as np

from ..imaging.geodesic import compute_geodesic_distance
from ..imaging.morphology import dilate_mask
from ..imaging.pooling import compute_masked_mean, downsample_mean, sum_neighbourhood, upsample_nearest
from .click_context import MAX_DISTANCE_MM, ClickContext
from .feature_maps import COARSE_MM, FeatureMaps, LinearDiscriminant, compute_coarse_distances, compute_weighted_mean
from .nesting import NESTING_DEPTHS

NEIGHBOURHOOD_MM = 12
"""The decay length of the weights with which the labels' appearance near the click is estimated."""
BARRIER_COST = 12
"""The geodesic cost of 1 mm of another label."""


class ClickFeatures(FeatureMaps):
    """The feature maps of one click.

    Attributes:
        mask: The voxels to score.
        distances_mm: The coarse Euclidean distance to the seeds.
        geodesic_mm: The coarse geodesic distance to the seeds. Voxels that differ from them in the scans cost more.
    """

    def __init__(self, context: ClickContext) -> None:
        super().__init__(context.grid.shape)
        self._context = context
        self._seed_area = dilate_mask(context.seeds, 1) & context.editable
        self._coarse_seeds = downsample_mean(context.seeds) > 0
        self._source_fraction = downsample_mean(context.editable)
        self.distances_mm = compute_coarse_distances(self._coarse_seeds)
        self.mask = context.editable & upsample_nearest(self.distances_mm <= MAX_DISTANCE_MM)
        self._proximity = np.exp(-self.distances_mm / NEIGHBOURHOOD_MM)
        depths = NESTING_DEPTHS[[context.source_label.value, context.target_label.value]].tolist()
        self.coarse += [np.log1p(self.distances_mm) - 2.5]
        self.constants += [float(depth == index) for depth in depths for index in range(4)]
        target_fraction = self._add_label_features()
        costs = [*self._add_image_features(target_fraction), self._add_logit_features(*depths)]
        barrier = BARRIER_COST * (self._source_fraction == 0).astype(np.float32) + 1
        distances = COARSE_MM * compute_geodesic_distance(np.stack(costs) + barrier, self._coarse_seeds)
        self.geodesic_mm = distances[0]
        self.coarse += list(np.log1p(distances) - 3.5)

    def _add_label_features(self) -> np.ndarray:
        """Add the arrangement of the labels and of earlier edits. Return the target label's coarse fraction."""
        context = self._context
        is_target, is_edited = context.labels == context.target_label.value, context.labels != context.automatic
        for mask in (is_target, context.editable):
            self.fine.append(sum_neighbourhood(mask.view(np.uint8)) * np.float32(2 / 27))
        self.fine.append(is_edited)
        target_fraction = downsample_mean(is_target)
        maps = [
            np.log1p(compute_coarse_distances(mask)) - 1.5
            for mask in (target_fraction > 0.3, self._source_fraction < 0.7)
        ]
        for fraction in (target_fraction, downsample_mean(is_edited & is_target), downsample_mean(is_edited)):
            maps.append(sum_neighbourhood(sum_neighbourhood(fraction)) / 365)
        self.coarse += maps
        self.constants += [array[self._coarse_seeds].mean() for array in maps]
        return target_fraction

    def _add_image_features(self, target_fraction: np.ndarray) -> list[np.ndarray]:
        """Add the intensities, and two linear discriminants of them. Return two geodesic costs."""
        images = self._context.images
        coarse = downsample_mean(images)
        seed_mean = images[:, self._seed_area].mean(axis=1)
        differences = coarse - seed_mean[:, None, None, None]
        self.fine += [image / 2 for image in images]
        self.coarse += list(differences / 2)
        self.constants += list(seed_mean / 2)
        target_mean = compute_weighted_mean(coarse, target_fraction**2 * self._proximity)
        for mean in (seed_mean, target_mean):
            discriminant = LinearDiscriminant(coarse, self._source_fraction**2 * self._proximity, mean)
            fine, projection = discriminant.project_images(images), discriminant.project_images(coarse)
            self.fine.append(fine)
            self.coarse += [projection, compute_masked_mean(projection, self._source_fraction, 3)]
            self.constants += [np.log1p(discriminant.separation) - 1, fine[self._seed_area].mean()]
        squared_difference = np.square(differences).sum(axis=0)
        self.coarse.append(np.log(squared_difference + 0.05) / 2)
        shortfall = np.maximum(min(self.constants[-1], 1) - projection, 0)
        return [3 * np.minimum(squared_difference, 9), 20 * np.minimum(shortfall, 1.5) ** 2]

    def _add_logit_features(self, source_depth: int, target_depth: int) -> np.ndarray:
        """Add the networks' logits, and their margin in favour of the target label. Return a geodesic cost."""
        context = self._context
        logits = np.zeros((3, *context.grid.shape), np.float32) if context.logits is None else context.logits / 6
        crossed = logits[min(source_depth, target_depth, 2) : max(source_depth, target_depth)]
        margin = crossed.mean(axis=0) * (1 if target_depth > source_depth else -1)
        seed_margin = margin[self._seed_area].mean()
        relative = compute_masked_mean(downsample_mean(margin), self._source_fraction, 1) - seed_margin
        self.fine += [*logits, margin, np.tanh(3 * (margin - seed_margin))]
        self.coarse += [relative, compute_masked_mean(relative, self._source_fraction, 3)]
        self.constants += [seed_margin, float(context.logits is None)]
        return 20 * np.minimum(relative, 0) ** 2
