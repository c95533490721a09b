"""How a scan was acquired, in one form for DICOM tags, BIDS sidecars and file names."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from ..core.provenance import ScanRecord
from ..imaging.grid import Grid
from ..imaging.volume import Volume
from .sequence_names import ParsedSequence, compile_word_pattern, normalize_name

type Tags = Mapping[str, str]
"""Values by DICOM keyword, as DICOM writes them in text: times in ms, and a backslash between several values."""

_KEYWORDS = """
    Modality SeriesNumber SeriesDescription ProtocolName BodyPartExamined ImageType FrameType ComplexImageComponent
    AcquisitionContrast ScanningSequence SequenceVariant ScanOptions SequenceName PulseSequenceName MRAcquisitionType
    AngioFlag EchoPulseSequence EchoPlanarPulseSequence TimeOfFlightContrast PhaseContrast SteadyStatePulseSequence
    InversionRecovery SpectrallySelectedSuppression RepetitionTime EchoTime EffectiveEchoTime InversionTime
    InversionTimes FlipAngle SliceThickness SpacingBetweenSlices SeriesTime AcquisitionTime AcquisitionDateTime
    FrameAcquisitionDateTime ContrastBolusAgent ContrastBolusAgentSequence ContrastBolusIngredient ContrastBolusVolume
    ContrastBolusTotalDose ContrastBolusStartTime ContrastBolusAgentAdministered ContrastBolusAgentPhase
"""
ACQUISITION_KEYWORDS = tuple(_KEYWORDS.split())
MIN_SLICE_COUNT = 10
BRAIN_EXTENT_MM = (120, 160, 130)
"""Along the superior, posterior and left axes."""
_NO_AGENT_PATTERN = re.compile(r"|n|no|non|none|nil|na|n a|0+( 0+)?( ?(ml|cc))?|nein|keine?s?|aucun|unknown|false")
_EMPTY_SEQUENCE_SIZE = 24
"""In bytes, of a DICOM sequence with one empty item and both delimiters."""


@dataclass(frozen=True, eq=False)
class Acquisition:
    """A candidate scan. A numeric property is 0 if it is not recorded, and times are in ms."""

    description: str
    named_sequence: ParsedSequence
    named_contrast: bool | None
    tags: Tags = field(repr=False)
    grid: Grid | None = None
    is_named_by_user: bool = False
    """Whether `named_sequence` is that of a file's own name, which takes precedence over `tags`."""
    volume_count: int = 1
    frame_count: int | None = None
    """Of a DICOM series: the number of its parallel slices, damaged ones included."""
    defect: str = ""
    """Why the scan cannot be read, as a predicate: "has missing slices"."""
    series_label: str | None = None
    series_digest: str | None = None
    visit_key: str = ""
    """Candidates that differ in it may be of different patients or visits, and are not ranked against each other."""
    read_volume: Callable[[], Volume] | None = field(default=None, repr=False)
    """It is called only to compare candidates that are equal in their tags."""

    def get_number(self, *keywords: str) -> float:
        return get_number(self.tags, *keywords)

    def get_terms(self, *keywords: str) -> set[str]:
        """Return the code strings of `keywords`. dcm2niix joins them with underscores, and Philips some of its own."""
        values = {value.strip() for keyword in keywords for value in self.tags.get(keyword, "").upper().split("\\")}
        return values | {part for value in values for part in value.split("_")}

    def matches_description(self, pattern: str) -> bool:
        """Return whether whole words of the normalized description match the regular expression `pattern`."""
        return bool(compile_word_pattern(pattern).search(normalize_name(self.description)))

    @property
    def image_type(self) -> set[str]:
        """Siemens XA keeps ND, NORM and the Dixon terms in a private tag, which dcm2niix calls ImageTypeText."""
        keyword = "FrameType" if "FrameType" in self.tags else "ImageType"
        return self.get_terms(keyword, "ImageTypeText", "ComplexImageComponent")

    @property
    def pulse_sequence_name(self) -> str:
        return (self.tags.get("SequenceName") or self.tags.get("PulseSequenceName") or "").lower()

    @property
    def echo_time(self) -> float:
        return self.get_number("EffectiveEchoTime", "EchoTime")

    @property
    def repetition_time(self) -> float:
        return self.get_number("RepetitionTime")

    @property
    def inversion_time(self) -> float:
        return self.get_number("InversionTime", "InversionTimes")

    @property
    def timing(self) -> tuple[float, float, float]:
        return round(self.repetition_time, 1), round(self.echo_time, 1), round(self.inversion_time)

    @property
    def has_inversion(self) -> bool:
        is_flagged = "IR" in self.get_terms("ScanningSequence") or "YES" in self.get_terms("InversionRecovery")
        return is_flagged or self.inversion_time > 0

    @property
    def is_gradient_echo(self) -> bool:
        """GE records many pulse sequences as RM (research mode), so the timing decides where the tags do not."""
        terms = self.get_terms("ScanningSequence", "EchoPulseSequence")
        if terms & {"SE", "SPIN", "BOTH"}:
            return False
        if terms & {"GR", "GRADIENT"}:
            return True
        return 0 < self.repetition_time < 200 or 0 < self.echo_time < 5 or 0 < self.get_number("FlipAngle") < 45

    @property
    def is_echo_planar(self) -> bool:
        return is_echo_planar(self.tags)

    @property
    def is_derived(self) -> bool:
        """Whether the scan is resampled from another. Dixon images, echo averages and corrections are not."""
        if self.image_type & {"MPR", "REFORMATTED", "RESAMPLED"}:
            return True
        if "DERIVED" in self.image_type:
            reconstructions = {"DIXON", "WATER", "W", "IN_PHASE", "IP", "MEAN", "UNI", "DIS2D", "DIS3D"}
            return "SECONDARY" in self.image_type or not self.image_type & reconstructions
        return "ORIGINAL" not in self.image_type and self.is_named_as_reformat

    @property
    def is_named_as_reformat(self) -> bool:
        """Siemens also abbreviates MPRAGE, as in `t1_mpr_tra`."""
        return self.matches_description(r"(?<!t1 )mpr|rfmt|refor?ma?t\w*|re[ck]o(?:n\w*)?|crop|eq|tilt")

    @property
    def is_named_as_spine(self) -> bool:
        """In an exam of head and spine, the brain's series can have this name too."""
        pattern = r"[ctl]?spine|cervical\w*|thoracic|lumbar|rachis|[hbl]ws|[шгп]оп"
        return self.matches_description(pattern) or "SPINE" in self.tags.get("BodyPartExamined", "")

    @property
    def has_agent(self) -> bool | None:
        """Whether the tags record a contrast agent for this scan. None if they say nothing."""
        tags = self.tags
        if tags.get("ContrastBolusAgentPhase") == "PRE_CONTRAST":
            return False
        if administered := tags.get("ContrastBolusAgentAdministered"):
            return administered == "YES"
        agents = (normalize_name(tags.get(f"ContrastBolus{suffix}", "")) for suffix in ("Agent", "Ingredient"))
        has_agent = (
            not all(map(_NO_AGENT_PATTERN.fullmatch, agents))
            or len(tags.get("ContrastBolusAgentSequence", "")) > _EMPTY_SEQUENCE_SIZE
            or self.get_number("ContrastBolusVolume", "ContrastBolusTotalDose") > 0
        )
        return has_agent or None

    @property
    def start_seconds(self) -> float | None:
        """The time of day at which the acquisition started."""
        date_times = (self.tags.get(keyword, "")[8:] for keyword in ("FrameAcquisitionDateTime", "AcquisitionDateTime"))
        times = (self.tags.get("AcquisitionTime", ""), *date_times, self.tags.get("SeriesTime", ""))
        return next(filter(None, map(parse_time, times)), None)

    @property
    def spacing(self) -> np.ndarray:
        """In ascending order, and infinite without a `grid`."""
        return np.sort(self.grid.spacing) if self.grid else np.full(3, np.inf)

    @property
    def slice_count(self) -> int | None:
        return self.grid.shape[_get_slice_axis(self.grid)] if self.grid and not self.defect else self.frame_count

    @property
    def coverage(self) -> float:
        """The fraction of a brain that the field of view can hold."""
        if not self.grid:
            return 0
        grid = self.grid.to_canonical_orientation()
        return float(np.minimum(grid.spacing * grid.shape / BRAIN_EXTENT_MM, 1).prod())

    @property
    def plane(self) -> str:
        if not self.grid:
            return ""
        return ("sagittal", "coronal", "axial")[np.abs(self.grid.affine[:3, _get_slice_axis(self.grid)]).argmax()]

    def describe_technique(self) -> str:
        """Return the pulse sequence, plane and timing. No text of `tags` is copied, since it can name the patient."""
        dimension = next(iter(self.get_terms("MRAcquisitionType") & {"2D", "3D"}), "")
        kind = "echo-planar" if self.is_echo_planar else "gradient echo" if self.is_gradient_echo else "spin echo"
        times = [f"{name} {time:g} ms" for name, time in zip(("TR", "TE", "TI"), self.timing, strict=True) if time]
        parts = (f"{dimension} {kind if times else ''}".strip(), self.plane, self.is_derived and "derived", *times)
        return ", ".join(part for part in parts if part)

    def create_record(self, reason: str) -> ScanRecord:
        """A resampled scan's tags record a larger slice distance than its grid has."""
        grid_distance = self.grid.spacing[_get_slice_axis(self.grid)] if self.grid else 0
        recorded_distance = self.get_number("SpacingBetweenSlices", "SliceThickness")
        if self.is_derived:
            recorded_distance = max(recorded_distance, self.get_number("SliceThickness"))
        elif self.series_digest:
            recorded_distance = 0
        distance = round(float(max(grid_distance, recorded_distance)), 3)
        return ScanRecord(self.series_label, self.series_digest, self.describe_technique(), distance or None, reason)


def get_number(tags: Tags, *keywords: str) -> float:
    """Return the first value of the first of `keywords` that holds a finite number other than 0, or else 0."""
    for keyword in keywords:
        try:
            number = float(tags.get(keyword, "0").partition("\\")[0].replace(",", "."))
        except ValueError:
            continue
        if number and math.isfinite(number):
            return number
    return 0


def is_echo_planar(tags: Tags) -> bool:
    """GE also flags some fast spin echo and PROPELLER scans as EP, without its EPI scan option."""
    options = tags.get("ScanOptions", "")
    is_flagged = "EP" in tags.get("ScanningSequence", "") and not ("FAST_GEMS" in options and "EPI" not in options)
    return is_flagged or tags.get("EchoPlanarPulseSequence") == "YES"


def parse_time(text: str) -> float | None:
    """Return the seconds since midnight of `HHMMSS.F` or `HH:MM:SS.F`. Anonymizers write midnight, which is None."""
    match = re.match(r"(\d\d):?(\d\d)(?::?(\d\d?(?:\.\d+)?))?", text)
    return (int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3] or 0) or None) if match else None


def _get_slice_axis(grid: Grid) -> int:
    """Return the first axis, unless a converter has moved the thick slices to another."""
    return int(grid.spacing.argmax()) if grid.spacing.max() > 1.5 * grid.spacing[0] else 0
