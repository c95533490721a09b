"""The segments of a `.seg.nrrd` or a segmentation node, and the label that each one means."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..core.labels import CAVITY_SEGMENT, TUMOUR_SEGMENTS, WHOLE_TUMOUR_SEGMENT, Label, SegmentDefinition
from ..imaging.bounding_box import BoundingBox
from ..utils.errors import InputError

SEGMENTS_OUTER_TO_INNER = (
    WHOLE_TUMOUR_SEGMENT,
    *sorted(TUMOUR_SEGMENTS, key=lambda segment: segment.label != Label.ED),
    CAVITY_SEGMENT,
)
NAME_PATTERNS = {
    Label.NCR: r"\b(ncr|netc?)\b|necro|(non|un)\W?enhanc",
    Label.ED: r"\b(ed|wt|snfh)\b|edema|flair|whole",
    Label.ET: r"\bet\b|(?<!non)(?<!non\W)(?<!un)enhanc",
    Label.CAVITY: r"\brc\b|cavit|resect",
}
"""The terms by which a free-text name refers to each label."""


@dataclass(frozen=True)
class StoredSegment:
    id: str
    name: str
    layer_index: int
    label_value: int


def identify_segment(segment_id: str, name: str) -> SegmentDefinition | None:
    """Return the segment that has `segment_id`, or else the one whose name or ID is `name`."""
    normalized_name = name.strip().lower().replace("tumor", "tumour").replace("oedema", "edema")
    by_id = (segment for segment in SEGMENTS_OUTER_TO_INNER if segment.id == segment_id)
    by_name = (
        segment for segment in SEGMENTS_OUTER_TO_INNER if normalized_name in (segment.id.lower(), segment.name.lower())
    )
    return next(by_id, None) or next(by_name, None)


def require_segment(segment_id: str, name: str, source: str) -> SegmentDefinition:
    """Return `identify_segment`, or raise `InputError` if there is none or `name` refers to another label."""
    segment = identify_segment(segment_id, name)
    if segment is None:
        raise InputError(f"{source} has a segment '{name}' that is no tumour region. Merge it, or delete it.")
    named_labels = {
        label for label, pattern in NAME_PATTERNS.items() if re.search(pattern, name.lower().replace("_", " "))
    }
    # "Enhancing core with necrosis" still describes ET, but no cavity is tumour.
    other_labels = named_labels - {segment.label}
    if Label.CAVITY in other_labels or (other_labels and segment.label not in named_labels):
        raise InputError(
            f"In {source}, the segment with ID {segment.id} ({segment.name}) is named '{name}', so its meaning is "
            "ambiguous. Restore its name, and move the voxels into the segment that they belong to."
        )
    return segment


def parse_segments(metadata: Mapping[str, str], layer_count: int, source: str) -> list[StoredSegment]:
    """Return the segments that NRRD `metadata` declares, or none if it does not state each segment's voxels."""
    indices = sorted({int(match[1]) for key in metadata if (match := re.fullmatch(r"Segment(\d+)_(ID|Name)", key))})
    if not any(key.endswith("_LabelValue") for key in metadata) and len(indices) != layer_count:
        return []
    segments = []
    for index in indices:
        segment_id = metadata.get(f"Segment{index}_ID", "")
        name = metadata.get(f"Segment{index}_Name", segment_id)
        # Before Slicer 4.11, each segment had its own layer with the value 1, and neither key was written.
        layer = metadata.get(f"Segment{index}_Layer", str(index if layer_count > 1 else 0)).strip()
        value = metadata.get(f"Segment{index}_LabelValue", "1").strip()
        if not (layer.isdecimal() and value.isdecimal() and int(layer) < layer_count and int(value) > 0):
            raise InputError(
                f"In {source}, the segment '{name}' has Layer '{layer}' and LabelValue '{value}', which is invalid "
                f"for a file of {layer_count} layer(s). Save it again from Slicer."
            )
        segments.append(StoredSegment(segment_id, name, int(layer), int(value)))
    return segments


def create_segment_metadata(segments: Sequence[SegmentDefinition], extent: BoundingBox) -> dict[str, str]:
    """Return the NRRD keys for `segments` in one shared layer."""
    metadata = {
        "Segmentation_SourceRepresentation": "Binary labelmap",
        "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
    }
    for index, segment in enumerate(segments):
        fields = {
            "ID": segment.id,
            "Name": segment.name,
            "Color": " ".join(map(str, segment.colour)),
            "LabelValue": str(segment.label.value),
            "Layer": "0",
            "Extent": " ".join(f"{axis.start} {axis.stop - 1}" for axis in reversed(extent)),
            "Tags": f"TerminologyEntry:{segment.terminology}|",
        }
        metadata |= {f"Segment{index}_{key}": value for key, value in fields.items()}
    return metadata
