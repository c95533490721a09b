"""Reading and writing NRRD and MetaImage files through ITK."""

from __future__ import annotations

import errno
import math
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import numpy as np

from ..imaging.grid import Grid
from ..imaging.itk import sitk
from ..imaging.resampling import get_sitk_grid, to_sitk_image
from ..imaging.volume import Volume
from ..utils.errors import InputError, is_out_of_memory
from .image import Image, check_header, check_real_values

ITK_EXTENSIONS = (".nrrd", ".nhdr", ".mha", ".mhd")
DETACHED_HEADER_EXTENSIONS = (".nhdr", ".mhd")
_DATA_FILE_FIELD = re.compile(rb"^((?:data ?file:|ElementDataFile *=) *)(?!LOCAL\b)(\S[^\r\n]*)", re.MULTILINE)


def read_itk_image(path: Path, *, any_size: bool) -> Image:
    with _open_reader(path) as reader:
        grid, volume_count = _get_geometry(reader, reader.GetNumberOfComponents(), path)
        check_header(grid, volume_count, path, any_size=any_size)
        metadata = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
        arrays = _split_volumes(reader.Execute(), path)
    has_orientation = path.suffix.lower() not in (".nrrd", ".nhdr") or "NRRD_space" in metadata
    return Image([Volume(array, grid, has_orientation) for array in arrays], metadata)


def read_itk_grid(path: Path) -> tuple[Grid, int]:
    with _open_reader(path) as reader:
        return _get_geometry(reader, reader.GetNumberOfComponents(), path)


def convert_sitk_image(image: sitk.Image, name: str) -> Image:
    """Return a copy of `image`, in which non-finite values are 0."""
    grid, volume_count = _get_geometry(image, image.GetNumberOfComponentsPerPixel(), name)
    check_header(grid, volume_count, name, any_size=False)
    arrays = np.nan_to_num(_split_volumes(image, name), copy=False, posinf=0, neginf=0)
    return Image([Volume(array, grid) for array in arrays], {})


def write_itk_image(volume: Volume, path: Path, metadata: Mapping[str, str]) -> None:
    """ITK does not report every failed write, as on a full disk, so the file is read back."""
    image = to_sitk_image(volume)
    for key, value in metadata.items():
        image.SetMetaData(key, value)
    with _create_itk_path(path) as itk_path:
        try:
            sitk.WriteImage(image, str(itk_path), useCompression=True, compressionLevel=1)
            sitk.ReadImage(str(itk_path))
        except RuntimeError as error:
            raise OSError(errno.EIO, "the disk is full, or the directory is not writable", str(path)) from error
        if itk_path != path:
            _copy_image(itk_path, path)


@contextmanager
def open_for_itk(path: Path) -> Iterator[Path]:
    """Yield `path`, or a temporary copy if ITK cannot open it. A path that is not UTF-8 would abort the process."""
    with _create_itk_path(path) as itk_path:
        if itk_path != path:
            _copy_image(path, itk_path)
        yield itk_path


@contextmanager
def _create_itk_path(path: Path) -> Iterator[Path]:
    """Yield `path` if ITK can open it on every platform, else a temporary ASCII path with a lower-case extension."""
    extension = path.suffix.lower() if path.suffix.lower() in ITK_EXTENSIONS else ""
    if str(path.absolute()).isascii() and path.name.endswith(extension):
        yield path
        return
    # On Windows the temporary directory contains the user's name.
    parent = None if gettempdir().isascii() else os.environ.get("PROGRAMDATA", "/tmp")
    with TemporaryDirectory(dir=parent) as directory:
        yield Path(directory, f"image{extension}")


def _copy_image(source: Path, target: Path) -> None:
    """Copy an image file, and the data file that a detached header names."""
    if source.suffix.lower() not in DETACHED_HEADER_EXTENSIONS:
        shutil.copyfile(source, target)
        return

    def copy_data_file(field: re.Match[bytes]) -> bytes:
        data_path = target.with_suffix(".raw")
        shutil.copyfile(source.parent / os.fsdecode(field[2].rstrip()), data_path)
        return field[1] + os.fsencode(data_path.name)

    target.write_bytes(_DATA_FILE_FIELD.sub(copy_data_file, source.read_bytes()))


@contextmanager
def _open_reader(path: Path) -> Iterator[sitk.ImageFileReader]:
    """Yield a reader that has read the header."""
    with open_for_itk(path) as itk_path:
        try:
            reader = sitk.ImageFileReader()
            reader.SetFileName(str(itk_path))
            reader.ReadImageInformation()
            yield reader
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            raise InputError(
                f"{path} cannot be read: it is truncated, damaged, or not NIfTI, NRRD or MHA. Export it again."
            ) from error


def _get_geometry(image: sitk.Image | sitk.ImageFileReader, component_count: int, name: Path | str) -> tuple[Grid, int]:
    """Return the grid and the number of volumes."""
    if image.GetDimension() < 3:
        raise InputError(f"{name} is a 2-D image. Choose a scan of the whole brain.")
    return get_sitk_grid(image), math.prod(image.GetSize()[3:]) * component_count


def _split_volumes(image: sitk.Image, name: Path | str) -> np.ndarray:
    """Return the 3-D arrays of `image`, along its fourth axis or its components."""
    array = sitk.GetArrayFromImage(image)
    check_real_values(array, name)
    if image.GetNumberOfComponentsPerPixel() > 1:
        array = np.moveaxis(array, -1, 0)
    return array.reshape(-1, *image.GetSize()[2::-1])
