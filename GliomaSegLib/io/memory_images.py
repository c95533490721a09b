"""Scans from the image objects of nibabel and SimpleITK."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..core.sequences import SequenceName
from ..core.study import Scan
from ..imaging.itk import sitk
from ..imaging.volume import Volume
from ..utils.errors import InputError
from .itk_files import convert_sitk_image
from .nifti import convert_nibabel_image
from .sources import parse_order

if TYPE_CHECKING:
    from nibabel.spatialimages import SpatialImage

type MemoryImage = SpatialImage | sitk.Image


def convert_scan(image: MemoryImage, argument_name: str) -> Scan:
    volumes = _convert_volumes(image, argument_name)
    if len(volumes) != 1:
        raise InputError(
            f"`{argument_name}` holds {len(volumes)} volumes where one is expected. "
            "Pass an image of all sequences as `study`, with their `order`."
        )
    return Scan(volumes[0], f"the image in `{argument_name}`")


def convert_stack(image: MemoryImage, order: Sequence[str]) -> dict[SequenceName, Scan]:
    """Return the scans of the 4-D or multi-component `image`, which is the argument `study`."""
    volumes = _convert_volumes(image, "study")
    sequences = parse_order(order)
    if not len(set(sequences)) == len(order) == len(volumes):
        raise InputError(
            f"`study` is an image of {len(volumes)} volumes, but `order` is {list(order)}. "
            f"Name a different one of {', '.join(SequenceName)} for each, or pass each scan by its keyword."
        )
    pairs = enumerate(zip(sequences, volumes, strict=True), 1)
    return {sequence: Scan(volume, f"volume {number} of `study`") for number, (sequence, volume) in pairs}


def _convert_volumes(image: MemoryImage, argument_name: str) -> list[Volume]:
    if isinstance(image, sitk.Image):
        return convert_sitk_image(image, f"`{argument_name}`").volumes
    from nibabel.spatialimages import SpatialImage

    if not isinstance(image, SpatialImage):
        raise InputError(
            f"`{argument_name}` has the type {type(image).__name__}. Pass a path, or a nibabel or SimpleITK image. "
            "An array needs its geometry: nibabel.Nifti1Image(array, affine)."
        )
    return convert_nibabel_image(image, f"`{argument_name}`").volumes
