"""The thumbnail of a result, for the cohort's index page."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from ..core.labels import LABEL_SCHEMA
from ..core.result import Result
from ..core.sequences import REFERENCE_PREFERENCE, SequenceName
from ..export.slice_renderer import PANEL_PIXELS, SliceRenderer
from ..imaging.bounding_box import find_bounding_box
from ..io.listing import THUMBNAIL_FILE
from ..utils.generated_files import is_generated_file, write_generated_file


def render_thumbnail(result: Result) -> bytes:
    """Return a JPEG of the axial slice with the most tumour, in two sequences."""
    renderer = SliceRenderer(result)
    grid = renderer.create_head_grid(_find_key_point(result, renderer.frame.axes[:, 0]), axis=0)
    sequences = [name for name in (*REFERENCE_PREFERENCE, SequenceName.T1) if name in result.record.sequences][:2]
    thumbnail = Image.new("RGB", (2 * PANEL_PIXELS, PANEL_PIXELS))
    for index, sequence in enumerate(sequences):
        thumbnail.paste(renderer.render_slice(sequence, grid), (index * PANEL_PIXELS, 0))
    content = io.BytesIO()
    thumbnail.reduce(2).save(content, "jpeg", quality=80, subsampling=0)
    return content.getvalue()


def write_thumbnail(result: Result, directory: Path) -> bytes:
    """Return the thumbnail of `result`, and store it in `directory` unless the user has a file of that name."""
    content, path = render_thumbnail(result), directory / THUMBNAIL_FILE
    if not path.exists() or is_generated_file(path):
        write_generated_file(path, content)
    return content


def read_thumbnail(directory: Path) -> bytes:
    """Return the generated thumbnail in `directory`, or no bytes."""
    path = directory / THUMBNAIL_FILE
    return path.read_bytes() if is_generated_file(path) else b""


def _find_key_point(result: Result, normal: np.ndarray) -> np.ndarray:
    """Return a point in the slice along `normal` with the largest sum of WT, TC and ET areas, or the brain's centre."""
    if not (box := find_bounding_box(result.labels.array)):
        return result.layers["brain"].grid.get_corners().mean(axis=0)
    labels = result.labels.crop(box)
    heights = (labels.grid.index_to_lps(np.argwhere(labels.array)) @ normal).round().astype(int)
    weights = LABEL_SCHEMA.compute_masks(labels.array[labels.array != 0]).sum(axis=0)
    return (heights.min() + np.bincount(heights - heights.min(), weights).argmax()) * normal
