"""The division of a mask into enhancing masses and regions of whole tumour."""

import numpy as np
from scipy import ndimage

from ..core.diameters import LesionKind
from ..core.labels import LABEL_SCHEMA
from ..imaging.bounding_box import find_bounding_box
from ..imaging.morphology import find_connected_components, find_lesions
from ..imaging.volume import Volume

MIN_LESION_ML = 0.01
"""Smaller components, such as stray painted voxels, count toward the total volumes but are not listed."""
MIN_MASS_ML = 0.2
"""A smaller component, under about 7 mm across, belongs to any larger one within `LESION_GAP_MM`."""


def compute_mask_ml(mask: Volume) -> float:
    return np.count_nonzero(mask.array) * mask.grid.voxel_ml


def find_lesion_masks(labels: Volume, kind: LesionKind) -> list[Volume]:
    """Return the cropped mask of each connected component of `kind`'s tissue with its satellites, largest first."""
    if (box := find_bounding_box(labels.array)) is None:
        return []
    labels = labels.crop(box)
    masks = []
    for group in find_lesions(LABEL_SCHEMA.compute_mask(labels.array, kind.region), labels.grid.spacing):
        group_mask = Volume(group.mask, labels.grid.crop(group.box))
        masses = [
            Volume(component.mask, group_mask.grid.crop(component.box))
            for component in (
                find_connected_components(group.mask) if compute_mask_ml(group_mask) > MIN_MASS_ML else []
            )
            if component.size * labels.grid.voxel_ml >= MIN_MASS_ML
        ]
        masks += partition_mask(group_mask, masses) if masses else [group_mask]
    return sorted((mask for mask in masks if compute_mask_ml(mask) >= MIN_LESION_ML), key=compute_mask_ml, reverse=True)


def partition_mask(mask: Volume, seeds: list[Volume]) -> list[Volume]:
    """Return the part of `mask` that is nearest to each of `seeds`, which are disjoint crops of it."""
    if len(seeds) == 1:
        return [mask]
    seed_numbers = np.zeros(mask.grid.shape, np.int32)
    for number, seed in enumerate(seeds, 1):
        seed_numbers[find_crop_box(seed, mask)][seed.array] = number
    stride = 2 if mask.array.size > 100_000 else 1
    coarse = seed_numbers[::stride, ::stride, ::stride]
    nearest = ndimage.distance_transform_edt(
        coarse == 0, mask.grid.spacing, return_distances=False, return_indices=True
    )
    numbers = coarse[tuple(nearest)][np.ix_(*(np.arange(size) // stride for size in mask.grid.shape))]
    numbers = np.where(seed_numbers > 0, seed_numbers, np.maximum(numbers, 1)) * mask.array
    return [
        Volume(numbers[box] == number, mask.grid.crop(box))
        for number, box in enumerate(ndimage.find_objects(numbers), 1)
    ]


def find_crop_box(crop: Volume, volume: Volume) -> tuple[slice, ...]:
    """Return the box of `volume` that `crop`, which is on its lattice, covers."""
    starts = np.round(volume.grid.lps_to_index(crop.grid.affine[:3, 3])).astype(int)
    return tuple(slice(start, start + size) for start, size in zip(starts.tolist(), crop.grid.shape, strict=True))


def get_mask_points(mask: Volume) -> np.ndarray:
    """Return the LPS coordinates of the voxels of `mask`."""
    return mask.grid.index_to_lps(np.argwhere(mask.array))


def is_near_mask(point_lps: np.ndarray | list[float], mask: Volume, distance_mm: float) -> bool:
    """Return whether a voxel of `mask` has its centre within `distance_mm` of `point_lps`."""
    near = mask.crop(mask.grid.find_sphere_box(np.asarray(point_lps), distance_mm))
    return bool((np.linalg.norm(get_mask_points(near) - point_lps, axis=1) <= distance_mm).any())
