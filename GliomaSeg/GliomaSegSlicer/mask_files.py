"""Reading a user's mask file, as a starting point or as a reference."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from GliomaSegLib.core.labels import LABEL_SCHEMA, LEGACY_ET, WHOLE_TUMOUR_SEGMENT, Label, Region
from GliomaSegLib.core.result import Result
from GliomaSegLib.imaging.overlap import compute_dice
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.utils.errors import InputError

MASK_FILE_FILTER = "Masks (*.nii.gz *.nii *.nrrd *.mha *.mhd);;All files (*)"
MIN_FRACTION_IN_BRAIN = 0.5


@dataclass(frozen=True)
class MaskFile:
    name: str
    labels: Volume
    """On the grid of the result that it was read for."""
    regions: tuple[Region, ...]
    """Those that both the file and that result delineate."""

    def merge_into(self, result: Result) -> np.ndarray:
        """Return the labels to start from. A mask of the whole tumour alone keeps the core of `result` within it."""
        labels, current = self.labels.array, result.labels.array
        if Region.TC in self.regions:
            return labels
        is_tumour = LABEL_SCHEMA.compute_mask(labels, Region.WT)
        inner_labels = np.where(
            LABEL_SCHEMA.compute_mask(current, Region.TC), current, WHOLE_TUMOUR_SEGMENT.label.value
        )
        return np.where(is_tumour, inner_labels, labels)

    def compute_dice(self, labels: np.ndarray) -> dict[str, float]:
        return {
            region: compute_dice(*(LABEL_SCHEMA.compute_mask(array, region) for array in (labels, self.labels.array)))
            for region in self.regions
        }


def read_mask(path: Path, result: Result, confirm: Callable[[str], bool]) -> MaskFile:
    """Read `path` onto the grid of `result`. `confirm` asks the user what an ambiguous value means."""
    from GliomaSegLib.datasets.label_conventions import BINARY_MASK_VALUES, get_convention
    from GliomaSegLib.io.image_files import read_image
    from GliomaSegLib.io.label_maps import read_label_map
    from GliomaSegLib.io.segment_metadata import identify_segment, parse_segments

    image = read_image(path, any_size=True)
    array = image.volumes[0].array
    segments = parse_segments(image.metadata, len(image.volumes), str(path))
    definitions = {identify_segment(segment.id, segment.name) for segment in segments} - {None}
    values = set() if definitions else set(np.unique(array[array != 0].round()).tolist())
    is_binary = values in BINARY_MASK_VALUES
    label_mapping = get_convention("whole-tumour").label_mapping if is_binary else None
    if values >= {Label.ET.value, LEGACY_ET} and confirm(f"{path.name} uses both 3 and 4. Is 4 a resection cavity?"):
        label_mapping = get_convention("brats2024").label_mapping
    labels = read_label_map(path, label_mapping)
    points = labels.grid.index_to_lps(np.argwhere(labels.array))
    if np.count_nonzero(result.layers["brain"].sample_nearest(points)) < MIN_FRACTION_IN_BRAIN * len(points):
        raise InputError(f"{path.name} lies mostly outside this study's brain. It may be of another study or space.")
    has_core = result.record.has_t1ce and not is_binary and WHOLE_TUMOUR_SEGMENT not in definitions
    grid = result.labels.grid
    return MaskFile(
        path.name,
        Volume(resample_volume(labels, grid, nearest=True), grid),
        tuple(Region) if has_core else (Region.WT,),
    )
