"""Reading and writing NIfTI, NRRD and MetaImage files."""

from collections.abc import Mapping
from pathlib import Path

from ..imaging.grid import Grid
from ..imaging.volume import Volume
from ..utils.errors import InputError
from .image import Image
from .itk_files import ITK_EXTENSIONS, read_itk_grid, read_itk_image, write_itk_image
from .nifti import read_nifti, read_nifti_grid, write_nifti

NIFTI_EXTENSIONS = (".nii.gz", ".nii")
IMAGE_EXTENSIONS = (*NIFTI_EXTENSIONS, *ITK_EXTENSIONS)


def get_image_stem(path: Path) -> str | None:
    """Return the name of `path` without its image extension, or None if it has none or is hidden."""
    extension = next(filter(path.name.lower().endswith, IMAGE_EXTENSIONS), None)
    return path.name[: -len(extension)] if extension and not path.name.startswith(".") else None


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith(NIFTI_EXTENSIONS)


def read_image(path: Path, *, any_size: bool = False) -> Image:
    """Read the file at `path`. Unless `any_size` is set, refuse one whose extent is not that of a head scan."""
    _check_is_file(path)
    return read_nifti(path, any_size=any_size) if is_nifti(path) else read_itk_image(path, any_size=any_size)


def read_grid(path: Path) -> tuple[Grid, int]:
    """Return the grid and the number of volumes of a file of any size, from its header alone."""
    _check_is_file(path)
    return read_nifti_grid(path) if is_nifti(path) else read_itk_grid(path)


def read_volumes(path: Path, *, any_size: bool = False) -> list[Volume]:
    """Return each 3-D volume of a file, along its fourth axis or its components."""
    return read_image(path, any_size=any_size).volumes


def read_volume(path: Path) -> Volume:
    volumes = read_volumes(path)
    if len(volumes) != 1:
        raise InputError(
            f"{path} holds {len(volumes)} volumes where one is expected. "
            "For a file of all sequences, give their order with --order."
        )
    return volumes[0]


def write_volume(volume: Volume, path: Path, metadata: Mapping[str, str] | None = None) -> None:
    """Write `volume` in the format of the extension of `path`. Of `metadata`, NIfTI stores only `descrip`."""
    metadata = metadata or {}
    if is_nifti(path):
        write_nifti(volume, path, metadata.get("descrip", ""))
    else:
        write_itk_image(volume, path, metadata)


def _check_is_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path} does not exist, or is not a file.")
