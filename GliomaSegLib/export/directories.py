"""Exports to a directory: a training case, the review layers, and the aligned scans."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from ..core.display_text import MEMBER_DISPLAY_NAMES
from ..core.result import Result
from ..core.sequences import SEQUENCES
from ..imaging.resampling import resample_volume
from ..imaging.volume import Volume
from ..inference.parcellation import PARCELLATION_LAYER, get_parcellation, has_parcellation
from ..io.image_files import get_image_stem, read_image, write_volume
from ..io.label_maps import remove_cavity, write_label_map
from ..io.review_layers import LOGIT_LAYERS, compute_subtraction
from ..io.sequence_names import parse_sequence
from ..utils.atomic import open_atomic_directory
from ..utils.errors import InputError
from .exporters import PathLike, list_files
from .input_scans import read_registered_scans
from .overwrite import check_not_existing

LAYER_NAMES = (*SEQUENCES, *MEMBER_DISPLAY_NAMES, "brain", "parcellation", "disagreement", "automatic", "subtraction")
LAYER_DESCRIPTION = "GliomaSeg review layer"
"""The NIfTI `descrip` field of each exported layer, which identifies it to a later export."""
ALIGNED_SCAN_DESCRIPTION = "GliomaSeg aligned scan"


def export_training_case(result: Result, output_directory: Path, *, overwrite: bool = False) -> None:
    """Write the co-registered, skull-stripped scans and the mask as a BraTS case with the name of the directory."""
    if not (result.reviewed or result.edited):
        raise InputError("This mask is the networks' own. Correct it, or mark it as reviewed, before training on it.")
    grid = result.layers["brain"].grid
    if len(tumour_indices := np.argwhere(remove_cavity(result.labels.array))):  # the user can paint outside the brain
        grid = grid.expand_to_contain(grid.find_enclosing_box(result.labels.grid.index_to_lps(tumour_indices)))
    paths = {
        suffix: output_directory / f"{output_directory.resolve().name}_{suffix}.nii.gz"
        for suffix in (*SEQUENCES, "seg")
    }
    with open_atomic_directory(output_directory) as staging_directory:
        image_paths = sorted(path for path in output_directory.iterdir() if get_image_stem(path))
        check_not_existing(image_paths, overwrite=overwrite)
        for path in image_paths:
            if path not in paths.values() and parse_sequence(get_image_stem(path) or "") in SEQUENCES:
                raise _create_mixed_studies_error(path)
        for sequence in result.record.sequences:
            scan = Volume(resample_volume(result.layers[sequence], grid), grid)
            write_volume(scan, staging_directory / paths[sequence].name)
        labels = Volume(resample_volume(result.labels, grid, nearest=True), grid)
        write_label_map(labels, staging_directory / paths["seg"].name)
        for sequence in set(SEQUENCES) - set(result.record.sequences):
            paths[sequence].unlink(missing_ok=True)


def export_layers(result: Result, output_directory: Path, *, overwrite: bool = False) -> None:
    """Write every review image as NIfTI. With `overwrite`, also delete a previous export's other layers."""
    layers = {**result.layers, "automatic": result.automatic, "subtraction": compute_subtraction(result.layers)}
    layers = {name: volume for name, volume in layers.items() if name not in LOGIT_LAYERS}  # internal to correction
    if has_parcellation(result.layers):
        layers[PARCELLATION_LAYER] = get_parcellation(result.layers)
    _write_volumes(dict.fromkeys(LAYER_NAMES) | layers, output_directory, LAYER_DESCRIPTION, overwrite=overwrite)


def export_aligned_scans(
    result: Result, output_directory: PathLike, study: PathLike | Iterable[PathLike], *, overwrite: bool = False
) -> None:
    """Write each input scan, co-registered, on the grid of the mask, with its own intensities and its skull.

    Args:
        result: The result of `segment` or `open_result`.
        output_directory: It receives `t1_aligned.nii.gz` and so on.
        study: The directory or the files that were segmented. A result stores neither its scans nor their paths.
        overwrite: Replace a previous export, and delete those of its scans that this study lacks.

    Raises:
        InputError: A scan is not in `study`, a file exists, or `result` is of release 0.1.

    Example:
        >>> export_aligned_scans(result, "aligned", "study")
    """
    grid = result.labels.grid
    volumes: dict[str, Volume | None] = {f"{sequence}_aligned": None for sequence in SEQUENCES}
    for sequence, scan in read_registered_scans(result, list_files(study)).items():
        volumes[f"{sequence}_aligned"] = Volume(resample_volume(scan, grid), grid)
    _write_volumes(volumes, Path(output_directory), ALIGNED_SCAN_DESCRIPTION, overwrite=overwrite)


def _write_volumes(
    volumes: Mapping[str, Volume | None], output_directory: Path, description: str, *, overwrite: bool
) -> None:
    """Write `volumes` by name, and delete the file of each that is None if its `descrip` field is `description`."""
    by_path = {output_directory / f"{name}.nii.gz": volume for name, volume in volumes.items()}
    with open_atomic_directory(output_directory) as staging_directory:
        check_not_existing(by_path, overwrite=overwrite)
        stale_paths = [path for path, volume in by_path.items() if not volume and path.exists()]
        for path in stale_paths:
            if read_image(path, any_size=True).metadata["descrip"] != description:
                raise _create_mixed_studies_error(path)
        for path, volume in by_path.items():
            if volume:
                write_volume(volume, staging_directory / path.name, {"descrip": description})
        for path in stale_paths:
            path.unlink()


def _create_mixed_studies_error(path: Path) -> InputError:
    return InputError(f"{path} would be mistaken for an image of this study. Move it, or choose another directory.")
