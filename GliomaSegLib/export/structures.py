"""The structures of a result: its labels, its regions, and their expansions by a margin."""

from dataclasses import dataclass, replace

from ..core.labels import CAVITY_SEGMENT, LABEL_SCHEMA, WHOLE_TUMOUR_SEGMENT, Label, Region, SegmentDefinition
from ..core.result import Result
from ..core.terminology import Code

TUMOUR_CORE_COLOUR = (1.0, 0.5, 0.1)


@dataclass(frozen=True)
class Structure:
    id: str
    name: str
    labels: tuple[Label, ...]
    colour: tuple[float, ...]
    code: Code
    margin_mm: float = 0.0

    @property
    def is_cavity(self) -> bool:
        return self.labels == (Label.CAVITY,)


def list_structures(result: Result, margin_mm: float | None = None) -> list[Structure]:
    """Return each segment of `result`, then TC and WT, then both with any cavity and `margin_mm` around them."""
    structures = [_convert_segment(segment) for segment in result.segments if segment is not WHOLE_TUMOUR_SEGMENT]
    whole_tumour = replace(_convert_segment(WHOLE_TUMOUR_SEGMENT), labels=LABEL_SCHEMA.get_labels(Region.WT))
    core = replace(
        whole_tumour,
        id=Region.TC.value,
        name=Region.TC.display_name,
        labels=LABEL_SCHEMA.get_labels(Region.TC),
        colour=TUMOUR_CORE_COLOUR,
    )
    regions = [core, whole_tumour] if result.record.has_t1ce else [whole_tumour]
    if not margin_mm:
        return structures + regions
    cavity_text = " and cavity" if CAVITY_SEGMENT in result.segments else ""
    expansions = [
        replace(
            region,
            id=f"{region.id}_{margin_mm:g}mm",
            name=f"{region.name}{cavity_text} + {margin_mm:g} mm, within the brain",
            labels=(*region.labels, Label.CAVITY),
            colour=tuple((1 + channel) / 2 for channel in region.colour),
            margin_mm=margin_mm,
        )
        for region in regions
    ]
    return structures + regions + expansions


def _convert_segment(segment: SegmentDefinition) -> Structure:
    return Structure(segment.id, segment.name, (segment.label,), segment.colour, segment.code)
