"""The reader and the writer of mask files. Each conserves every labelled voxel, or raises `InputError`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from ..core.labels import LEGACY_ET, TUMOUR_SEGMENTS, WHOLE_TUMOUR_SEGMENT, Label, SegmentDefinition
from ..imaging.bounding_box import find_bounding_box
from ..imaging.grid import Grid
from ..imaging.nifti_geometry import compute_form_grids
from ..imaging.resampling import is_same_lattice, resample_volume
from ..imaging.volume import Volume
from ..utils.errors import InputError
from .image_files import read_image, write_volume
from .segment_metadata import (
    SEGMENTS_OUTER_TO_INNER,
    StoredSegment,
    create_segment_metadata,
    identify_segment,
    parse_segments,
    require_segment,
)

TUMOUR_LABEL_MAPPING: dict[int, Label] = {segment.label.value: segment.label for segment in TUMOUR_SEGMENTS}
INTEGER_TOLERANCE = 0.05
"""A label that was stored with a scale factor is an integer to within this."""


class _MaskFile:
    """A label map or a `.seg.nrrd`, which Slicer may have cropped, renumbered or split into layers."""

    def __init__(self, path: Path) -> None:
        image = read_image(path, any_size=True)
        self.path = path
        self.grid = image.volumes[0].grid
        self.layers = [_round_labels(volume.array, path) for volume in image.volumes]
        self.segments = parse_segments(image.metadata, len(self.layers), str(path))

    def decode_values(self, label_mapping: Mapping[int, Label] | None = None, *, allow_cavity: bool = False) -> Volume:
        """Return the labels that `label_mapping` maps the values to. By default, either 3 or 4 is enhancing tumour."""
        if len(self.layers) > 1:
            raise InputError(
                f"{self.path} holds {len(self.layers)} volumes, and no segment metadata that states their meaning. "
                "Save it as a single label map, or as a .seg.nrrd from Slicer."
            )
        values = _find_values(self.layers[0])
        if label_mapping is None:
            if values >= {Label.ET, LEGACY_ET}:
                raise InputError(
                    f"{self.path} uses both 3 and 4, so which is enhancing tumour is unclear. Keep one of them."
                )
            label_mapping = TUMOUR_LABEL_MAPPING | {LEGACY_ET: Label.ET}
            if allow_cavity:
                label_mapping = {**label_mapping, Label.CAVITY.value: Label.CAVITY}
        if unknown_values := values - set(label_mapping):
            raise InputError(
                f"{self.path} holds the value {min(unknown_values):g}. "
                "Labels are 1 (core), 2 (edema) and 3 or 4 (enhancing)."
            )
        labels = np.zeros(self.grid.shape, np.uint8)
        for value in values:
            labels[self.layers[0] == value] = label_mapping[value]
        return Volume(labels, self.grid)

    def decode_segments(self) -> Volume:
        """Return the labels that the segments' IDs and names mean."""
        segments = list(self.segments)
        if [(segment.id, segment.label_value) for segment in segments[:1]] == [
            (WHOLE_TUMOUR_SEGMENT.id, WHOLE_TUMOUR_SEGMENT.label)
        ]:
            # Without a T1ce only WT is declared, but a label map editor paints tumour with any of 1 to 3.
            declared_values = {segment.label_value for segment in segments}
            segments += [
                StoredSegment(segment.id, segment.name, layer_index=0, label_value=segment.label.value)
                for segment in TUMOUR_SEGMENTS
                if segment.label not in declared_values
            ]
        masks = []
        for layer_index, layer in enumerate(self.layers):
            for value in _find_values(layer):
                matches = [
                    segment
                    for segment in segments
                    if (segment.layer_index, segment.label_value) == (layer_index, value)
                ]
                if len(matches) != 1:
                    raise InputError(
                        f"{self.path} has voxels of value {value:g}, which belongs to {len(matches) or 'none'} of its "
                        "segments. Give those voxels the value of exactly one segment."
                    )
                masks.append((matches[0].id, matches[0].name, Volume(layer == value, self.grid)))
        return Volume(merge_segments(masks, self.grid, str(self.path)), self.grid)


def read_label_map(path: Path, label_mapping: Mapping[int, Label] | None = None) -> Volume:
    """Return the labels of any mask file: by its segments if they name tumour regions, else by its values."""
    mask_file = _MaskFile(path)
    if any(identify_segment(segment.id, segment.name) for segment in mask_file.segments):
        return mask_file.decode_segments()
    return mask_file.decode_values(label_mapping)


def has_legacy_enhancing_value(path: Path) -> bool:
    """Return whether `path` holds the value 4, and no segment metadata that states its meaning."""
    mask_file = _MaskFile(path)
    return not mask_file.segments and bool((mask_file.layers[0] == LEGACY_ET).any())


def read_segmentation(
    path: Path, grid: Grid, *, reference: np.ndarray | None = None, allow_cavity: bool = False
) -> Volume:
    """Return the labels of a `.seg.nrrd` on `grid`.

    A file without segment metadata is read by its values, of which 5 is a cavity if `allow_cavity` is set.
    It is refused if they are a renumbering of `reference`, an earlier version of the labels.
    """
    mask_file = _MaskFile(path)
    if mask_file.segments:
        return Volume(fit_labels_to_grid(mask_file.decode_segments(), grid, path), grid)
    labels = fit_labels_to_grid(mask_file.decode_values(allow_cavity=allow_cavity), grid, path)
    if reference is not None:
        _check_not_renumbered(labels, reference, path)
    return Volume(labels, grid)


def merge_segments(masks: Iterable[tuple[str, str, Volume]], grid: Grid, source: str) -> np.ndarray:
    """Return one label array from each segment's ID, name and mask. In an overlap, the inner region has priority."""
    segment_masks = [
        (require_segment(segment_id, name, source), mask) for segment_id, name, mask in masks if mask.array.any()
    ]
    labels = np.zeros(grid.shape, np.uint8)
    for segment, mask in sorted(segment_masks, key=lambda pair: SEGMENTS_OUTER_TO_INNER.index(pair[0])):
        labels[fit_labels_to_grid(mask, grid, source)] = segment.label.value
    return labels


def fit_labels_to_grid(labels: Volume, grid: Grid, source: Path | str) -> np.ndarray:
    """Return `labels` on `grid`, from which their grid may differ in extent and axis order. No voxel is lost."""
    if labels.grid.matches(grid):
        return labels.array
    target_grid = _select_form_grid(labels.grid, grid)
    array = resample_volume(labels, target_grid, nearest=True)
    is_conserved = is_same_lattice(labels.grid, target_grid) and np.count_nonzero(array) == np.count_nonzero(
        labels.array
    )
    if labels.array.any() and not is_conserved:
        raise InputError(f"{source} does not lie on the grid of the scan that it labels. Save it on that grid.")
    return array


def remove_cavity(labels: np.ndarray) -> np.ndarray:
    return labels * (labels != Label.CAVITY.value) if labels.max() == Label.CAVITY.value else labels


def write_label_map(labels: Volume, path: Path, enhancing_label: int = Label.ET) -> None:
    """Write the tumour's labels. BraTS up to 2023 has no label for a cavity, so it is omitted."""
    array = remove_cavity(labels.array)
    _check_labels(array, TUMOUR_SEGMENTS, path)
    if enhancing_label != Label.ET.value:
        array = np.where(array == Label.ET.value, np.uint8(enhancing_label), array)
    write_volume(Volume(array, labels.grid), path)


def write_segmentation(labels: Volume, segments: Sequence[SegmentDefinition], path: Path) -> None:
    """Write a `.seg.nrrd` with `segments` in one layer."""
    _check_labels(labels.array, segments, path)
    write_volume(labels, path, create_segment_metadata(segments, find_bounding_box(labels.array) or (slice(0, 0),) * 3))


def _check_labels(labels: np.ndarray, segments: Sequence[SegmentDefinition], path: Path) -> None:
    if unknown_values := _find_values(labels) - {segment.label for segment in segments}:
        raise InputError(
            f"{path.name} was not written: the mask holds the value {min(unknown_values):g}, which is the label of "
            f"none of the segments {', '.join(segment.id for segment in segments)}."
        )


def _check_not_renumbered(labels: np.ndarray, reference: np.ndarray, path: Path) -> None:
    """Raise `InputError` if two or more labels of `reference` are permuted in `labels`, by majority of their voxels."""
    regions = {segment.label: labels[reference == segment.label.value] for segment in TUMOUR_SEGMENTS}
    majority_labels = {label: int(np.bincount(values).argmax()) for label, values in regions.items() if values.size}
    changes = [f"{old} to {new}" for old, new in majority_labels.items() if new not in (0, old)]
    if len(changes) >= 2 and len(set(majority_labels.values())) == len(majority_labels):
        raise InputError(
            f"{path} has no segment metadata, and its values were renumbered ({', '.join(changes)}). "
            "Save it with its metadata, or number it 1 (core), 2 (edema) and 3 (enhancing)."
        )


def _find_values(array: np.ndarray) -> set[int]:
    return set(np.unique(array[array != 0]).tolist())


def _round_labels(array: np.ndarray, path: Path) -> np.ndarray:
    if array.dtype.kind != "f":
        return array
    array = np.nan_to_num(array, posinf=0, neginf=0)
    rounded = np.round(array)
    if (fractions := array[np.abs(array - rounded) > INTEGER_TOLERANCE]).size:
        raise InputError(
            f"{path} holds the value {fractions[0]:.3g}, but labels are integers. "
            "If it was resampled, use nearest-neighbour interpolation."
        )
    return rounded


def _select_form_grid(mask_grid: Grid, grid: Grid) -> Grid:
    """Return `grid` as stated by the header form that the editor kept: nibabel keeps the sform, ITK often the qform."""
    qform_grid, sform_grid = compute_form_grids(grid)
    has_only_sform = mask_grid.nifti_forms is not None and not mask_grid.nifti_forms.qform_code
    candidates = (sform_grid, grid, qform_grid) if has_only_sform else (grid, sform_grid, qform_grid)
    candidates_on_lattice = [candidate for candidate in candidates if is_same_lattice(mask_grid, candidate)]
    same_extent = [
        candidate
        for candidate in candidates_on_lattice
        if mask_grid.to_canonical_orientation().matches(candidate.to_canonical_orientation())
    ]
    return (same_extent or candidates_on_lattice or [grid])[0]
