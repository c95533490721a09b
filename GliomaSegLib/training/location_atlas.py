"""A symmetric atlas in which every voxel has a `BrainRegion`, from a T1 and a map of AAL-style named regions."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
from scipy import ndimage

from ..core.brain_regions import BrainRegion
from ..imaging.bounding_box import find_bounding_box
from ..imaging.grid import Grid
from ..imaging.intensity import normalize_intensity
from ..imaging.resampling import resample_volume
from ..io.image_files import read_volume
from ..utils.errors import InputError

REGION_PATTERNS = {
    BrainRegion.FRONTAL: "Precentral* Frontal* Supp_Motor* Olfactory* Rectus* Cingulum_Ant*",
    BrainRegion.PARIETAL: "Postcentral* Parietal* SupraMarginal* Angular* Precuneus* Cingulum_Post*",
    BrainRegion.TEMPORAL: "Temporal* Heschl* Hippocampus* ParaHippocampal* Amygdala*",
    BrainRegion.OCCIPITAL: "Occipital* Calcarine* Cuneus* Lingual*",
    BrainRegion.INSULA: "Insula*",
    BrainRegion.BASAL_GANGLIA: "Caudate* Putamen* Pallidum*",
    BrainRegion.THALAMUS: "Thalamus*",
    BrainRegion.CORPUS_CALLOSUM: "CorpusCallosum*",
    BrainRegion.BRAINSTEM: "Pons*",
    BrainRegion.CEREBELLUM: "Cerebelum* Vermis*",
}
"""The fusiform and middle cingulate gyri, the Rolandic operculum and the paracentral lobule each span two lobes, so
they are divided like unlabelled voxels."""
DISTANCE_FACTORS = {
    BrainRegion.INSULA: 2.5,
    BrainRegion.BASAL_GANGLIA: 3.0,
    BrainRegion.THALAMUS: 2.5,
    BrainRegion.CORPUS_CALLOSUM: 2.5,
    BrainRegion.CEREBELLUM: 1.2,
}
"""An unlabelled voxel takes the nearest region. These factors leave most white matter to the lobes."""
CALLOSUM_HALF_WIDTH_MM = 9
BRAINSTEM_HALF_WIDTH_MM = 13
SEPTUM_HALF_WIDTH_MM = 4


@dataclass(frozen=True)
class LocationAtlas:
    """Arrays at 1 mm along superior, posterior and left. The midline is the centre of the last axis."""

    t1: np.ndarray
    regions: np.ndarray
    """Each voxel's index into `BrainRegion`, also outside the brain."""
    septum: np.ndarray
    """The septum pellucidum and the third ventricle, as a mask of the sagittal plane."""

    @classmethod
    def read(cls, directory: Path) -> "LocationAtlas":
        t1_file, map_file, names_file = (
            next(directory.glob(pattern), None) for pattern in ("*t1.nii*", "*regions.nii*", "*regions.txt")
        )
        if not (t1_file and map_file and names_file):
            raise InputError(
                f"{directory} is no atlas for the location: it needs files that end in t1.nii.gz, regions.nii.gz and "
                "regions.txt."
            )
        t1, region_map = read_volume(t1_file), read_volume(map_file)
        grid = t1.grid.to_canonical_orientation().change_spacing(1)
        grid = _centre_on_midline(grid, resample_volume(t1, grid) != 0)
        image, labels = resample_volume(t1, grid), resample_volume(region_map, grid, nearest=True)
        image = (image + image[..., ::-1]) / 2 * ((image != 0) & (image[..., ::-1] != 0))
        names = {int(row[0]): row[1] for row in map(str.split, names_file.read_text().splitlines()) if row}

        def select_labels(patterns: str) -> np.ndarray:
            values = [value for value, name in names.items() if any(fnmatchcase(name, p) for p in patterns.split())]
            if not (mask := np.isin(labels, values)).any():
                raise InputError(f"{map_file} has no region that {names_file.name} names as one of {patterns}.")
            return mask

        image = normalize_intensity(image, image != 0)
        seeds = {region: select_labels(patterns) for region, patterns in REGION_PATTERNS.items()}
        lateral_mm = np.abs(np.arange(grid.shape[2]) - (grid.shape[2] - 1) / 2)
        _extend_midline_seeds(seeds, (labels == 0) & (image != 0) & (image > -0.6), lateral_mm)
        septum = (select_labels("*Ventricle*") & (lateral_mm < SEPTUM_HALF_WIDTH_MM)).any(axis=2)
        return cls(image, _fill_regions(seeds), ndimage.binary_closing(septum, iterations=2))


def _centre_on_midline(grid: Grid, brain: np.ndarray) -> Grid:
    """Return `grid` cropped to `brain` with a margin, and symmetric about the brain's centroid from left to right."""
    superior, posterior, left = find_bounding_box(brain, margin=6) or ()
    doubled_centre = round(2 * float(np.nonzero(brain)[2].mean()))
    start = min(left.start, doubled_centre + 1 - left.stop)
    return grid.crop((superior, posterior, slice(start, doubled_centre + 1 - start)))


def _extend_midline_seeds(seeds: dict[BrainRegion, np.ndarray], unlabelled: np.ndarray, lateral_mm: np.ndarray) -> None:
    """The atlas labels only a sagittal slab of the corpus callosum, and of the brainstem only the pons."""
    callosum = seeds[BrainRegion.CORPUS_CALLOSUM].any(axis=2, keepdims=True)
    seeds[BrainRegion.CORPUS_CALLOSUM] |= callosum & unlabelled & (lateral_mm < CALLOSUM_HALF_WIDTH_MM)
    thalamus_bottom = np.nonzero(seeds[BrainRegion.THALAMUS])[0].min()
    pons_front = np.nonzero(seeds[BrainRegion.BRAINSTEM])[1].min()
    column = np.zeros_like(unlabelled)
    column[:thalamus_bottom, pons_front + 4 : pons_front + 40] = lateral_mm < BRAINSTEM_HALF_WIDTH_MM
    seeds[BrainRegion.BRAINSTEM] |= column & unlabelled


def _fill_regions(seeds: dict[BrainRegion, np.ndarray]) -> np.ndarray:
    """Return the index of the nearest region, with distances averaged over both hemispheres."""
    distances = np.stack(
        [
            ndimage.distance_transform_edt(~seeds[region]).astype(np.float32) * DISTANCE_FACTORS.get(region, 1)
            for region in BrainRegion
        ]
    )
    return (distances + distances[..., ::-1]).argmin(axis=0).astype(np.uint8)
