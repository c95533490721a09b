"""A synthetic study, for the demo and for tests. It is generated procedurally, and is no measure of accuracy."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from ..core.labels import Label
from ..core.sequences import SEQUENCES, SequenceName
from ..imaging.grid import Grid
from ..imaging.volume import Volume
from ..io.image_files import read_volume, write_volume
from ..utils.atomic import open_atomic_directory
from ..utils.generated_files import create_foreign_file_error

SHAPE = (120, 156, 128)
TISSUE_INTENSITIES = {
    "fluid": (190, 180, 1500, 170),
    "grey": (470, 480, 720, 560),
    "white": (620, 590, 500, 450),
    "vessel": (420, 1500, 330, 300),
    "edema": (470, 460, 1150, 950),
    "enhancing": (450, 1250, 900, 800),
    "necrosis": (320, 310, 1450, 680),
}
"""Of each tissue, in the order of `SEQUENCES`."""
TISSUE_LABELS = {"edema": Label.ED, "enhancing": Label.ET, "necrosis": Label.NCR}


def create_phantom(seed: int = 0) -> tuple[dict[SequenceName, Volume], Volume]:
    """Return the four scans of a brain with a ring-enhancing tumour on the left, and its reference labels."""
    rng = np.random.default_rng(seed)
    z, y, x = (
        axis - np.float32(size / 2 - 0.5) for axis, size in zip(np.ogrid[tuple(map(slice, SHAPE))], SHAPE, strict=True)
    )

    def sample_smooth_noise(sigma: float) -> np.ndarray:
        noise = ndimage.gaussian_filter(rng.standard_normal(SHAPE, np.float32), sigma)
        return noise / noise.std()

    depth = 1 - np.sqrt((z / 56) ** 2 + (y / 75) ** 2 + (x / 61) ** 2)
    sulcus_noise, texture_noise, vessel_noise = (
        np.abs(sample_smooth_noise(5)),
        sample_smooth_noise(4),
        np.hypot(sample_smooth_noise(6), sample_smooth_noise(6)),
    )
    sulcus_distance = sulcus_noise + 12 * np.maximum(depth - 0.25, 0) ** 1.5
    ventricle_distance = np.sqrt(
        ((np.abs(x) - 7 - y**2 / 110) / 5) ** 2 + (y / 34) ** 2 + ((z - 6 + y**2 / 140) / 9) ** 2
    )
    tumour_distance = np.sqrt((z - 10) ** 2 + ((y + 18) / 1.15) ** 2 + (x - 29) ** 2) + 1.3 * texture_noise
    tissue_masks = {
        "white": depth > 0,
        "grey": (depth > 0) & ((sulcus_distance < 0.55) | (depth < 0.07) | ((np.abs(x) < 4) & (z > 18))),
        "fluid": (depth > 0)
        & ((sulcus_distance < 0.1) | (depth < 0.015) | (ventricle_distance < 1) | ((np.abs(x) < 1) & (z > 18))),
        "vessel": (depth > 0) & (vessel_noise < 0.16) & ((depth < 0.2) | (ventricle_distance < 1)),
        "edema": (tumour_distance < 23) & (depth > 0.06) & (ventricle_distance > 1),
        "enhancing": tumour_distance < 14,
        "necrosis": tumour_distance < 9,
    }
    tissue_map = np.zeros(SHAPE, np.uint8)
    for tissue_index, mask in enumerate(tissue_masks.values(), 1):
        tissue_map[mask] = tissue_index
    grid, scans = Grid.create_canonical(SHAPE), {}
    for sequence in SEQUENCES:
        intensity_table = np.array(
            [0, *(TISSUE_INTENSITIES[name][sequence.channel] for name in tissue_masks)], np.float32
        )
        image = ndimage.gaussian_filter(intensity_table[tissue_map], 0.7) * (
            1 + 0.02 * texture_noise
        ) + 14 * sample_smooth_noise(0.6)
        scans[sequence] = Volume((np.maximum(image, 1) * (depth > 0)).astype(np.int16), grid)
    label_table = np.array([0, *(TISSUE_LABELS.get(name, Label.BACKGROUND).value for name in tissue_masks)], np.uint8)
    return scans, Volume(label_table[tissue_map], grid)


def write_phantom(output_directory: Path, seed: int = 0) -> None:
    """Write the missing files. Raise `InputError` if an existing file has other content."""
    scans, labels = create_phantom(seed)
    with open_atomic_directory(output_directory) as staging_directory:
        for name, volume in (*scans.items(), ("seg", labels)):
            path = output_directory / f"synthetic_{name}.nii.gz"
            if not path.exists():
                write_volume(volume, staging_directory / path.name)
            elif not np.array_equal(read_volume(path).array, volume.array):
                raise create_foreign_file_error(path)
