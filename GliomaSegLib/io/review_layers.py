"""The review layers of a result: their quantization, and their `.npz` archive."""

import io
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from ..core.sequences import SEQUENCES, SequenceName
from ..imaging.grid import Grid, NiftiForms
from ..imaging.intensity import INTENSITY_LIMITS
from ..imaging.volume import Volume

LEVELS_PER_SD = 254 / (INTENSITY_LIMITS[1] - INTENSITY_LIMITS[0])
STEPS_PER_LEVEL = 4
"""With it, a scan has more values within its display window than a screen has grey levels."""
LOGIT_LAYERS = ("logit_wt", "logit_tc", "logit_et")
LOGIT_LIMITS = (-12.0, 8.0)
LEVELS_PER_LOGIT = 3


def quantize_image(image: np.ndarray) -> np.ndarray:
    """Return the normalized `image` as float32 levels from 1 to 255, and 0 outside the brain as in any stripped scan.

    The levels have 10 bits: they are multiples of 1 / `STEPS_PER_LEVEL`. An earlier result's are uint8.
    """
    levels = np.empty(image.shape, np.float32)
    for plane, steps in zip(image, levels, strict=True):  # a plane stays in the CPU's cache
        np.multiply(plane, np.float32(LEVELS_PER_SD * STEPS_PER_LEVEL), out=steps)
        steps += np.float32((1 - INTENSITY_LIMITS[0] * LEVELS_PER_SD) * STEPS_PER_LEVEL)
        np.rint(steps, out=steps)
        steps *= plane != 0
        steps *= np.float32(1 / STEPS_PER_LEVEL)
    return levels


def dequantize_image(levels: np.ndarray) -> np.ndarray:
    return ((levels.astype(np.float32) - 1) / LEVELS_PER_SD + INTENSITY_LIMITS[0]) * (levels != 0)


def quantize_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Return the logits of `probabilities` as uint8. 0, the value outside a layer's grid, is the least."""
    low, high = 1 / (1 + np.exp(-np.array(LOGIT_LIMITS, np.float32)))
    clipped = np.clip(probabilities, low, high)
    return ((np.log(clipped / (1 - clipped)) - LOGIT_LIMITS[0]) * LEVELS_PER_LOGIT + 0.5).astype(np.uint8)


def dequantize_logits(levels: np.ndarray) -> np.ndarray:
    return levels * np.float32(1 / LEVELS_PER_LOGIT) + np.float32(LOGIT_LIMITS[0])


def compute_display_window(scan: Volume) -> tuple[float, float]:
    """Return the values of the skull-stripped `scan` to show as black and as white. The background does not count."""
    sample = scan.array[::3, ::3, ::3]
    low, high = np.percentile(sample[sample != 0], (0.5, 99.9)) if sample.any() else (0, 1)
    return float(low - 0.1 * (high - low)), float(high)


def compute_subtraction(layers: Mapping[str, Volume]) -> Volume | None:
    """Return T1ce minus T1, in standard deviations of the T1ce: enhancement is bright, and blood is not.

    The T1 is first scaled to the T1ce by the quartiles of the brain, on which neither has much effect.
    """
    if SequenceName.T1 not in layers or SequenceName.T1CE not in layers:
        return None
    t1_layer, t1ce_layer = layers[SequenceName.T1], layers[SequenceName.T1CE]
    common_mask = (t1_layer.array != 0) & (t1ce_layer.array != 0)
    t1, t1ce = dequantize_image(t1_layer.array), dequantize_image(t1ce_layer.array)
    (t1_q1, t1_median, t1_q3), (t1ce_q1, t1ce_median, t1ce_q3) = (
        np.percentile(image[common_mask][::7], (25, 50, 75)) for image in (t1, t1ce)
    )
    scaled_t1 = (t1 - t1_median) * (t1ce_q3 - t1ce_q1) / max(t1_q3 - t1_q1, 1e-3) + t1ce_median
    return Volume(((t1ce - scaled_t1) * common_mask).astype(np.float32), t1ce_layer.grid)


class LayerArchive:
    """An `.npz` archive in memory, to which the scans can be added while the networks still run.

    `np.savez_compressed` cannot append, and has no parameter for the compression level.
    """

    def __init__(self) -> None:
        self._content = io.BytesIO()

    def add_layers(self, layers: Mapping[str, Volume]) -> None:
        """Add each of `layers` that the archive does not hold yet."""
        with zipfile.ZipFile(self._content, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, volume in layers.items():
                if f"{name}.npy" not in archive.namelist():
                    _write_layer(archive, name, volume)

    def get_content(self) -> bytes:
        return self._content.getvalue()


def pack_layers(layers: Mapping[str, Volume], archive: LayerArchive | None = None) -> bytes:
    """Return `layers` as an `.npz` archive. `archive` holds any of them that are already compressed."""
    archive = archive or LayerArchive()
    archive.add_layers(layers)
    return archive.get_content()


def read_layers(file: Path | io.BytesIO, names: Collection[str] | None = None) -> dict[str, Volume]:
    """Return the layers in `names`, or all of them."""
    with np.load(file) as archive:
        return {name: _read_layer(archive, name) for name in names or archive.files if "." not in name}


def _write_layer(archive: zipfile.ZipFile, name: str, volume: Volume) -> None:
    from zlib_ng import zlib_ng  # Slicer does not bundle it

    arrays = {name: volume.array, f"{name}.affine": volume.grid.affine}
    if volume.array.dtype == np.float32 and name in SEQUENCES:
        arrays[name], fractions = _split_levels(volume.array)
        with archive.open(zipfile.ZipInfo(f"{name}.fractions.npy"), "w") as file:  # noise, so not compressed
            np.save(file, fractions)
    if forms := volume.grid.nifti_forms:
        arrays[f"{name}.form_transforms"] = np.stack([forms.qform_transform, forms.sform_transform])
        arrays[f"{name}.form_codes"] = np.array([forms.qform_code, forms.sform_code])
    for key, array in arrays.items():
        with archive.open(f"{key}.npy", "w") as file:
            # zipfile has no parameter for the strategy. On scans, run lengths are as small and twice as fast.
            file._compressor = zlib_ng.compressobj(1, wbits=-15, strategy=zlib_ng.Z_RLE)  # type: ignore[attr-defined]
            np.save(file, array)


def _read_layer(archive: Mapping[str, np.ndarray], name: str) -> Volume:
    array, forms = archive[name], None
    if f"{name}.fractions" in archive:
        array = _join_levels(array, archive[f"{name}.fractions"])
    if f"{name}.form_codes" in archive:
        transforms, codes = archive[f"{name}.form_transforms"], archive[f"{name}.form_codes"].tolist()
        forms = NiftiForms(transforms[0], codes[0], transforms[1], codes[1])
    return Volume(array, Grid(array.shape, archive[f"{name}.affine"], forms))


def _split_levels(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `levels` rounded to uint8, and the remainders of the nonzero ones as two packed bit planes."""
    steps = np.multiply(levels, STEPS_PER_LEVEL, out=np.empty(levels.shape, np.uint16), casting="unsafe")
    steps += STEPS_PER_LEVEL // 2
    rounded = np.floor_divide(steps, STEPS_PER_LEVEL, out=np.empty(levels.shape, np.uint8), casting="unsafe")
    remainders = steps.astype(np.uint8)[rounded != 0]
    return rounded, np.packbits([remainders & 2, remainders & 1], axis=1)


def _join_levels(rounded: np.ndarray, bit_planes: np.ndarray) -> np.ndarray:
    levels, is_inside = rounded.astype(np.float32), rounded != 0
    high_bits, low_bits = np.unpackbits(bit_planes, axis=1, count=np.count_nonzero(is_inside))
    levels[is_inside] += (2 * high_bits + low_bits) / np.float32(STEPS_PER_LEVEL) - np.float32(0.5)
    return levels
