"""The parser of the tables in `protocols`, whose README describes the columns."""

import tomllib
from dataclasses import dataclass, field
from datetime import time
from pathlib import Path

PULSE_SEQUENCE_COLUMNS = (
    *("ScanningSequence", "SequenceVariant", "ScanOptions", "SequenceName", "MRAcquisitionType", "RepetitionTime"),
    *("EchoTime", "InversionTime", "FlipAngle", "EchoTrainLength", "ImageType", "AcquisitionContrast"),
)
IMAGE_TYPE_PREFIXES = {
    "OP": r"ORIGINAL\PRIMARY",
    "OS": r"ORIGINAL\SECONDARY",
    "DP": r"DERIVED\PRIMARY",
    "DS": r"DERIVED\SECONDARY",
}
SPACE_SEPARATED_TYPES = ("PROJECTION_IMAGE", "CSA_MPR")
"""Image types whose underscore is a space in DICOM."""


@dataclass(frozen=True)
class Geometry:
    plane: str
    pixel_mm: float
    slice_distance_mm: float
    coverage_mm: float | None = None
    offset_mm: float = 0


@dataclass(frozen=True)
class SeriesRow:
    number: int
    minute: int
    description: str
    pulse_sequence: str
    geometry: Geometry | None = None
    content: str = ""
    volume_count: int = 1
    attributes: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Protocol:
    name: str
    vendor: str
    manufacturer: str
    model: str
    field_strength: float
    path: str
    """The format string of a file's path in the export."""
    series: list[SeriesRow]
    private_element_count: int
    """The number of vendor elements in a classic header, which determines the time to parse it."""
    language: str = "none"
    study_description: str = ""
    character_set: str = "ISO_IR 100"
    is_enhanced: bool = False
    is_implicit_vr: bool = False
    has_times: bool = True
    start_time: time = time(10, 15)
    agent: str = ""
    agent_minute: int | None = None
    """The minute from which the headers name `agent`."""
    rescale_slope: float = 1
    other_files: tuple[str, ...] = ()

    def get_expected_numbers(self):
        """Return the series number of each sequence's expected choice."""
        return {row.content.lower(): row.number for row in self.series if row.content.isupper()}


def split_table(text, column_count):
    rows = [[cell.strip() for cell in line.split("|")] for line in text.splitlines()]
    return [row + [""] * (column_count - len(row)) for row in rows]


def parse_series_row(cells, pulse_sequences):
    number, minute, description, pulse_sequence, geometry, content, image_type, extras = cells
    if not geometry:
        return SeriesRow(int(number), int(minute), description, pulse_sequence)
    attributes = pulse_sequences[pulse_sequence] | dict(extra.split("=") for extra in extras.split())
    prefix, *types = (image_type or attributes["ImageType"]).replace("\\", " ").split()
    types = [name.replace("_", " ") if name in SPACE_SEPARATED_TYPES else name for name in types]
    attributes["ImageType"] = "\\".join([IMAGE_TYPE_PREFIXES[prefix], *types])
    plane, *sizes = geometry.split()
    geometry = Geometry(plane, *map(float, sizes), offset_mm=float(attributes.pop("offset_mm", 0)))
    volume_count = int(attributes.pop("volume_count", 1))
    return SeriesRow(int(number), int(minute), description, pulse_sequence, geometry, content, volume_count, attributes)


def read_protocols():
    """Return the protocols of all vendors by name."""
    protocols = {}
    for path in sorted(Path(__file__).with_name("protocols").glob("*.toml")):
        document = tomllib.loads(path.read_text("utf-8"))
        pulse_sequences = {
            key: dict(zip(PULSE_SEQUENCE_COLUMNS, ("\\".join(cell.split()) for cell in cells), strict=True))
            for key, *cells in split_table(document.pop("pulse_sequences"), len(PULSE_SEQUENCE_COLUMNS) + 1)
        }
        defaults = {key: value for key, value in document.items() if not isinstance(value, dict)}
        for name in sorted(document.keys() - defaults.keys()):
            series = [parse_series_row(cells, pulse_sequences) for cells in split_table(document[name]["series"], 8)]
            protocols[name] = Protocol(name, path.stem, **defaults | document[name] | {"series": series})
    return protocols


PROTOCOLS = read_protocols()
AMBIGUOUS_PROTOCOL = PROTOCOLS.pop("ambiguous")
