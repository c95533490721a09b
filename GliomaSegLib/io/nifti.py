"""Reading NIfTI-1 and NIfTI-2, and writing NIfTI-1.

ITK reads `X.nii` when asked for `X.nii.gz`, accepts truncated files, and discards one of the header's two forms.
nibabel imports pydicom, which would delay every run. The tests use both as references.
"""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..imaging.grid import Grid
from ..imaging.nifti_geometry import decode_grid, encode_grid
from ..imaging.volume import Volume
from ..utils.errors import InputError
from .image import Image, check_header, check_real_values

if TYPE_CHECKING:
    from nibabel.spatialimages import SpatialImage

GZIP_MAGIC = b"\x1f\x8b"
DATA_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
COMPLEX_TYPES = (32, 1792, 2048)
# Each field's format and byte offset, in NIfTI-1 and in NIfTI-2.
_FIELDS = {
    "sizeof_hdr": (("i4", 0), ("i4", 0)),
    "magic": (("S3", 344), ("S3", 4)),
    "dim": (("8i2", 40), ("8i8", 16)),
    "datatype": (("i2", 70), ("i2", 12)),
    "bitpix": (("i2", 72), ("i2", 14)),
    "pixdim": (("8f4", 76), ("8f8", 104)),
    "vox_offset": (("f4", 108), ("i8", 168)),
    "scl_slope": (("f4", 112), ("f8", 176)),
    "scl_inter": (("f4", 116), ("f8", 184)),
    "xyzt_units": (("u1", 123), ("i4", 500)),
    "descrip": (("S80", 148), ("S80", 240)),
    "qform_code": (("i2", 252), ("i4", 344)),
    "sform_code": (("i2", 254), ("i4", 348)),
    "quatern": (("3f4", 256), ("3f8", 352)),
    "qoffset": (("3f4", 268), ("3f8", 376)),
    "srow": (("(3,4)f4", 280), ("(3,4)f8", 400)),
}
NIFTI1_SIZE, NIFTI2_SIZE = 348, 540
EXTENSION_FLAG_SIZE = 4


def read_nifti(path: Path, *, any_size: bool) -> Image:
    """Read `path`, compressed or not. Non-finite values become 0. The metadata holds the header's `descrip`."""
    with _open_for_reading(path) as stream:
        header = _read_header(stream, path)
        grid, volume_count = _decode_geometry(header, path)
        check_header(grid, volume_count, path, any_size=any_size)
        stored_type = np.dtype(header.dtype["datatype"].byteorder + DATA_TYPES[int(header["datatype"])])
        array = np.empty((volume_count, *grid.shape), stored_type)
        stream.seek(max(int(header["vox_offset"]), header.itemsize + EXTENSION_FLAG_SIZE))
        if stream.readinto(array.reshape(-1).view(np.uint8).data) < array.nbytes:
            raise EOFError
        while stream.read(1 << 20):  # gzip verifies its checksum at the end of the stream
            pass
    return _create_image(header, grid, array)


def read_nifti_grid(path: Path) -> tuple[Grid, int]:
    with _open_for_reading(path) as stream:
        return _decode_geometry(_read_header(stream, path), path)


def convert_nibabel_image(image: "SpatialImage", name: str) -> Image:
    """Return what `read_nifti` would after `image` was saved as NIfTI. `image` is neither modified nor shared."""
    import nibabel

    is_nifti2 = isinstance(image.header, nibabel.Nifti2Header)
    nifti = (nibabel.Nifti2Image if is_nifti2 else nibabel.Nifti1Image).from_image(image)
    header = _read_header(BytesIO(nifti.header.binaryblock), name)
    grid, volume_count = _decode_geometry(header, name)
    check_header(grid, volume_count, name, any_size=False)
    try:
        array = np.asarray(image.dataobj)  # a proxy applies its own scaling, and the header's is unset
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"The file of {name} is missing, truncated or damaged. Copy or export it again.") from error
    check_real_values(array, name)
    array = np.array(array.T, np.float32 if array.dtype in (bool, np.float16) else array.dtype, order="C")
    return _create_image(header, grid, array.reshape(volume_count, *grid.shape))


def write_nifti(volume: Volume, path: Path, description: str = "") -> None:
    """Write `volume`, compressed if `path` ends with `.gz` in any letter case."""
    from zlib_ng import gzip_ng  # Slicer does not bundle it

    array = np.ascontiguousarray(volume.array)
    header_bytes = bytearray(NIFTI1_SIZE + EXTENSION_FLAG_SIZE)
    header = np.ndarray((), _create_header_type(NIFTI1_SIZE, "="), header_bytes)
    header["sizeof_hdr"], header["magic"], header["descrip"] = NIFTI1_SIZE, b"n+1", description
    header["dim"] = [3, *array.shape[::-1], 1, 1, 1, 1]
    header["datatype"] = {np.dtype(name): code for code, name in DATA_TYPES.items()}[array.dtype]
    header["bitpix"] = 8 * array.itemsize
    header["vox_offset"], header["scl_slope"] = len(header_bytes), 1
    encode_grid(volume.grid, header)
    with path.open("wb") as file:
        # The gzip header gets neither a name nor a date, since either can identify a patient.
        is_compressed = path.name.lower().endswith(".gz")
        with gzip_ng.GzipFile("", "wb", 2, file, mtime=0) if is_compressed else file as stream:
            stream.write(header_bytes)
            stream.write(array.reshape(-1).view(np.uint8).data)


def _decode_geometry(header: np.ndarray, name: Path | str) -> tuple[Grid, int]:
    """Return the grid and the number of volumes."""
    sizes = [*header["dim"][1 : header["dim"][0] + 1].tolist(), 1, 1]
    return decode_grid(header, tuple(sizes[2::-1]), name), math.prod(sizes[3:])


def _create_image(header: np.ndarray, grid: Grid, array: np.ndarray) -> Image:
    array = _convert_values(array, float(header["scl_slope"]), float(header["scl_inter"]))
    volumes = [Volume(volume, grid, has_orientation=grid.nifti_forms is not None) for volume in array]
    return Image(volumes, {"descrip": header["descrip"].item().decode("latin-1")})


@contextmanager
def _open_for_reading(path: Path) -> Iterator[BufferedIOBase]:
    from zlib_ng import gzip_ng, zlib_ng  # Slicer does not bundle it

    with path.open("rb") as file:
        try:
            with gzip_ng.open(file) if file.peek(2).startswith(GZIP_MAGIC) else file as stream:
                yield stream
        except EOFError as error:
            raise InputError(f"{path} is truncated: part of its voxels is missing. Copy or export it again.") from error
        except (gzip_ng.BadGzipFile, zlib_ng.error) as error:  # type: ignore[misc]  # zlib_ng's stub is wrong
            raise InputError(f"{path} is damaged: it cannot be decompressed. Copy or export it again.") from error


def _read_header(stream: BufferedIOBase, path: Path | str) -> np.ndarray:
    content = stream.read(NIFTI1_SIZE)
    invalid_header = InputError(f"{path} cannot be read: it is truncated, damaged, or not NIfTI. Export it again.")
    if len(content) < NIFTI1_SIZE:
        raise invalid_header
    byte_order = "<" if content[0] else ">"
    size = int(np.frombuffer(content, f"{byte_order}i4", 1)[0])
    if size == NIFTI2_SIZE:
        content += stream.read(NIFTI2_SIZE - NIFTI1_SIZE)
    if len(content) != size:
        raise invalid_header
    header = np.frombuffer(content, _create_header_type(size, byte_order)).reshape(())
    dimension_count, *sizes = header["dim"].tolist()
    has_valid_shape = 1 <= dimension_count <= len(sizes) and min(sizes[:dimension_count]) >= 1
    if not (header["magic"].item() in (b"n+1", b"n+2") and has_valid_shape and 0 <= header["vox_offset"] < 2**31):
        raise invalid_header
    data_type = int(header["datatype"])
    if data_type in COMPLEX_TYPES:
        raise InputError(f"{path} holds complex numbers. Choose the magnitude image.")
    if data_type not in DATA_TYPES:
        raise InputError(f"{path} has NIfTI datatype {data_type}, which is not greyscale. Choose the original scan.")
    return header


def _create_header_type(size: int, byte_order: str) -> np.dtype:
    formats, offsets = zip(*(versions[size == NIFTI2_SIZE] for versions in _FIELDS.values()), strict=True)
    fields = {"names": list(_FIELDS), "formats": formats, "offsets": offsets, "itemsize": size}
    return np.dtype(fields).newbyteorder(byte_order)  # type: ignore[call-overload]


def _convert_values(array: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Return `array` in native byte order, with the header's scaling applied. It may be modified in place."""
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    intercept = intercept if math.isfinite(intercept) else 0
    if math.isfinite(slope) and slope != 0 and (slope, intercept) != (1, 0):
        array = array.astype(np.float32, copy=False)
        array *= slope
        array += intercept
    if array.dtype.kind == "f" and not (is_finite := np.isfinite(array)).all():
        array[~is_finite] = 0
    return array
