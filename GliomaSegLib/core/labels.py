"""The label schema: which labels exist, and which regions they form."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum, StrEnum

import numpy as np

from .terminology import BRAIN_CODE, CATEGORY_CODE, TERMINOLOGY_NAME, Code


class Label(IntEnum):
    """The values of a label array. Give numpy a member's `value`: it promotes an array to int64 for a member."""

    BACKGROUND = 0
    NCR = 1
    ED = 2
    ET = 3
    CAVITY = 5
    """Drawn by the user only. It belongs to no region."""


LEGACY_ET = 4
"""The value of enhancing tumour in the files of BraTS up to 2021, and in both papers."""


class Region(StrEnum):
    """The sets of labels whose volumes are reported. The values are stored."""

    WT = "WT"
    TC = "TC"
    ET = "ET"
    ED = "ED"
    NCR = "NCR"

    @property
    def display_name(self) -> str:
        return _REGION_DISPLAY_NAMES[self]


_REGION_DISPLAY_NAMES = {
    Region.WT: "Whole tumour",
    Region.TC: "Tumour core",
    Region.ET: "Enhancing tumour",
    Region.ED: "Edema",
    Region.NCR: "Necrotic or non-enhancing core",
}
NESTED_REGIONS = (Region.WT, Region.TC, Region.ET)
"""From outer to inner, which is the order of the networks' output channels."""


@dataclass(frozen=True)
class SegmentDefinition:
    id: str
    """Stored in scenes and in `.seg.nrrd` files."""
    label: Label
    name: str
    colour: tuple[float, float, float]
    code: Code
    regions: tuple[Region, ...] = ()

    @property
    def terminology(self) -> str:
        """The terminology entry, as Slicer serializes it in a segment's tag."""
        return f"{TERMINOLOGY_NAME}~{CATEGORY_CODE}~{self.code}~^^~Anatomic codes - DICOM master list~{BRAIN_CODE}~^^"


@dataclass(frozen=True)
class LabelSchema:
    """One row for each label. A nonzero label is tumour only if its row lists `Region.WT`."""

    rows: tuple[SegmentDefinition, ...]

    def get_labels(self, region: Region) -> tuple[Label, ...]:
        return tuple(row.label for row in self.rows if region in row.regions)

    def compute_mask(self, labels: np.ndarray, region: Region) -> np.ndarray:
        first, *others = self.get_labels(region)
        mask: np.ndarray = labels == first.value
        for label in others:
            mask |= labels == label.value
        return mask

    def compute_masks(self, labels: np.ndarray, regions: Iterable[Region] = NESTED_REGIONS) -> np.ndarray:
        """Return the masks of `regions`, stacked on a new first axis."""
        return np.stack([self.compute_mask(labels, region) for region in regions])


CAVITY_SEGMENT = SegmentDefinition("Cavity", Label.CAVITY, "Cavity", (0.6, 0.5, 0.85), Code("SCT", "2483006", "Cavity"))
LABEL_SCHEMA = LabelSchema(
    (
        SegmentDefinition(
            id="NCR",
            label=Label.NCR,
            name=Region.NCR.display_name,
            colour=(0.85, 0.25, 0.25),
            # The label also covers a low-grade tumour's core, where "Necrosis" would imply grade 4.
            code=Code("NCIt", "C81175", "Non-Enhancing Lesion"),
            regions=(Region.WT, Region.TC, Region.NCR),
        ),
        SegmentDefinition(
            id="ED",
            label=Label.ED,
            name=Region.ED.display_name,
            colour=(0.3, 0.75, 0.4),
            code=Code("SCT", "79654002", "Edema"),
            regions=(Region.WT, Region.ED),
        ),
        SegmentDefinition(
            id="ET",
            label=Label.ET,
            name=Region.ET.display_name,
            colour=(1.0, 0.85, 0.2),
            code=Code("NCIt", "C113842", "Enhancing Lesion"),
            regions=(Region.WT, Region.TC, Region.ET),
        ),
        CAVITY_SEGMENT,
    )
)
TUMOUR_SEGMENTS = tuple(row for row in LABEL_SCHEMA.rows if Region.WT in row.regions)
WHOLE_TUMOUR_SEGMENT = SegmentDefinition(
    "WT", Label.ED, Region.WT.display_name, (0.3, 0.6, 0.9), Code("SCT", "108369006", "Neoplasm"), (Region.WT,)
)


def get_segment_definitions(has_t1ce: bool) -> tuple[SegmentDefinition, ...]:
    """Return the tumour's segments: only WT if the study has no T1ce."""
    return TUMOUR_SEGMENTS if has_t1ce else (WHOLE_TUMOUR_SEGMENT,)
