"""Classifying one scan as T1-weighted, T2-weighted, FLAIR or something else, by its tags, timing and name."""

import re
from dataclasses import dataclass

from ..core.sequences import SequenceName
from .acquisition import MIN_SLICE_COUNT, Acquisition
from .sequence_names import OTHER_SEQUENCE, compile_word_pattern, normalize_name, parse_sequence

T1, T1CE, T2, FLAIR = SequenceName
MAX_VOLUME_COUNT = 3
"""A series with more volumes of one echo and image type is a time series."""

# Each kind, with its image type terms, a pattern for its description, and one for its pulse sequence's name.
_OTHER_KINDS = (
    (
        "a localizer",
        "LOCALIZER|SURVEY|SCOUT",
        r"\w*scout|survey|smart ?brain|(?:3 ?pl(?:ane)?|tri ?plan\w*)(?!.* (?:re|mpr))",
        "",
    ),
    ("a calibration scan", "", r"cal|calib\w*|ref ?scan|(?:sense|coil) ?(?:ref|survey)|shim\w*", ""),
    ("a diffusion image", "DIFFUSION|ADC|TRACEW|FA", r"dwi|[de]?adc|tracew?|resolve", r"^\W?(?:ep|re)_b|^dw"),
    ("a perfusion image", "PERFUSION|ASL|FMRI", r"p?c?asl|r?cb[fv]|mtt|ttp|bold", ""),
    ("a projection", "PROJECTION IMAGE|MIP|MNIP|MINIP|MAX_IP|MIN_IP|PJN|VRT", r"mip|m(?:in|ax) ?ip|pjn", ""),
    (
        "a subtraction",
        "SUB|SUBTRACT|SUBTRACTED|SUBTRACTION",
        r"s?sub(?! ?(?:mm|\d))|s?(?:sub[st]+ra|soustr|sottr|sustr)\w*|resta|субтрак\w*|\w*(?:差分|[减減]影)\w*",
        "",
    ),
    ("a field map", "FIELD_MAP|B0|B1", r"field ?map\w*|fmap|b[01] ?map\w*", r"^\W?fm[23]d"),
    ("a parameter map", "MAP|T1 MAP|T2 MAP|FAT_FRACTION|FAT_FRAC", r"(?:t[12] ?)?map(?:ping)?|qsm|inv[12]", ""),
    (
        "a Dixon fat image",
        "FAT|F",
        r"^fat(?! ?(?:sat|sup))|(?<!sat )(?<!sup )(?<!no )fat$|fat only|(?:dixon|ideal|flex).* f",
        "",
    ),
    (
        "an angiogram",
        "ANGIO|TOF|FLOW_ENCODED|VELOCITY|PCA",
        r"(?:[23]d)?tof(?:[23]d)?|mr[av]|\w*angio\w*|arm|veno\w*|twist|tricks|inhance|pca",
        r"fl[23]d1r?_?t\d|tof|^\W?pc[23]d",
    ),
    (
        "a balanced steady-state scan",
        "",
        r"ciss|ci3d|fiesta|b ?ffe|b ?tfe|trufi|true ?(?:fisp|ssfp)|b?ssfp",
        r"ci3d|tfi[23]d|b-[ft]fe|fiesta|ssfp",
    ),
    (
        "T2*-weighted",
        "SWI|SW|T2_STAR",
        r"swip?|swan|t2 ?starw?|hemo|haemo|medic|merge|ven ?bold|fsbb",
        r"swi|swan",
    ),
    ("a STIR or double inversion scan", "STIR", r"stir|(?<!\d)(?<!\d )dir(?! (?:ap|pa|lr|rl))|fgatir|psir", ""),
    ("a screen capture", "SCREEN SAVE|CSA REPORT|POSDISP", r"screen ?(?:save|shot)", ""),
)
_PHASE_TERMS = {"P", "PHASE", "R", "REAL", "I", "IMAGINARY"}
_DIXON_PHASE_TERMS = {"IN_PHASE", "OUT_PHASE", "OPP_PHASE", "OUT_OF_PHASE"}
_PURPOSE_PATTERN = compile_word_pattern(r"locali[sz]er|loc|dce|dsc|perf|perfusion|dti|diff|diffusion|pdw?|ct|pet")
"""Words of other scans that also occur in the name of an anatomical one: "T1 +C STEREOTACTIC LOCALIZER", "PD+T2"."""


@dataclass(frozen=True)
class Weighting:
    sequence: SequenceName | None
    """T1 for any T1-weighted scan, with or without contrast."""
    reason: str
    """The evidence for `sequence` or, if it is None, a clause that says what the scan is."""
    is_doubtful: bool = False
    """Whether other kinds of scans have the same evidence."""


UNIDENTIFIED = Weighting(None, "neither its name nor its tags identify a sequence")
OTHER_WEIGHTING = Weighting(None, "it is not a T1, T1ce, T2 or FLAIR")


def classify_weighting(scan: Acquisition) -> Weighting:
    """The timing takes precedence over the description, and a name that the user gave a file over both."""
    named = T1 if scan.named_sequence == T1CE else scan.named_sequence
    if scan.is_named_by_user and named:
        return Weighting(named, "its name") if isinstance(named, SequenceName) else OTHER_WEIGHTING
    if kind := _find_other_kind(scan):
        return Weighting(None, f"it is {kind}")
    if named != OTHER_SEQUENCE:
        return _classify_anatomical_scan(scan, named)
    named = parse_sequence(_PURPOSE_PATTERN.sub("", normalize_name(scan.description)))
    is_dual_echo = scan.matches_description("pdw?") and scan.echo_time > 0
    if named == OTHER_SEQUENCE or not (named or is_dual_echo):
        return OTHER_WEIGHTING
    weighting = _classify_anatomical_scan(scan, T1 if named == T1CE else named)
    return Weighting(weighting.sequence, weighting.reason, is_doubtful=not is_dual_echo)


def _find_other_kind(scan: Acquisition) -> str | None:
    modality = scan.tags.get("Modality", "MR")
    if modality != "MR":
        return f"not MR, but {modality}"
    terms = scan.image_type | scan.get_terms("AcquisitionContrast")
    for kind, image_types, description_pattern, name_pattern in _OTHER_KINDS:
        if (
            (image_types and terms.intersection(image_types.split("|")))
            or (description_pattern and scan.matches_description(description_pattern))
            or (name_pattern and re.search(name_pattern, scan.pulse_sequence_name))
        ):
            return kind
    conditions = {
        "a phase, real or imaginary image": terms & _PHASE_TERMS and not terms & _DIXON_PHASE_TERMS,
        "an angiogram": "YES" in scan.get_terms("TimeOfFlightContrast", "PhaseContrast")
        or scan.get_terms("ScanOptions", "SequenceVariant") & {"VASCTOF", "VASCPC", "TOF"},
        "echo-planar": scan.is_echo_planar and scan.named_sequence != FLAIR,
        "a time series": scan.volume_count > MAX_VOLUME_COUNT,
        "a scan of the spine": scan.is_named_as_spine and scan.coverage < 0.7,
        f"not a stack of {MIN_SLICE_COUNT} or more slices": scan.slice_count in range(MIN_SLICE_COUNT),
    }
    return next((kind for kind, applies in conditions.items() if applies), None)


def _classify_anatomical_scan(scan: Acquisition, named: SequenceName | None) -> Weighting:
    contrasts = {"T1": T1, "T2": T2, "FLUID_ATTENUATED": FLAIR}
    declared = named or contrasts.get(scan.tags.get("AcquisitionContrast", ""))
    if scan.echo_time and scan.repetition_time:
        return _classify_gradient_echo(scan, named) if scan.is_gradient_echo else _classify_spin_echo(scan, declared)
    # Philips records TE 0 for the combined echoes of an SWI, whose pulse sequence is its T1 FFE.
    if not named and scan.is_gradient_echo and scan.repetition_time > 20 and not scan.has_inversion:
        return Weighting(None, "it is a slow gradient echo scan without an echo time, like a multi-echo SWI")
    if declared:
        return Weighting(declared, "its description")
    if "DERIVED" in scan.image_type or "SECONDARY" in scan.image_type:
        return OTHER_WEIGHTING
    return Weighting(T1, "its description", is_doubtful=True) if scan.named_contrast and scan.tags else UNIDENTIFIED


def _classify_spin_echo(scan: Acquisition, named: SequenceName | None) -> Weighting:
    repetition_time, echo_time, inversion_time = scan.timing
    if 80 < inversion_time < 350 and repetition_time > 1500:
        return Weighting(None, "it is a STIR scan")
    if echo_time >= (45 if named in (T2, FLAIR) else 60) and (repetition_time >= 900 or named == T2):
        # Philips and GE omit the inversion time of some scans, and anonymizers that of any.
        is_inverted = named == FLAIR or scan.has_inversion or bool(re.search(r"ir(?:_|\d|$)", scan.pulse_sequence_name))
        is_flair = inversion_time >= 1200 or (is_inverted and not inversion_time and repetition_time >= 4000)
        return Weighting(FLAIR if is_flair else T2, "its timing")
    if echo_time < 45 and inversion_time < 1500:
        if repetition_time < 1200 or (scan.has_inversion and repetition_time < 4500) or inversion_time >= 350:
            return Weighting(T1, "its timing")
        if named == T1:
            return Weighting(T1, "its description")
        return Weighting(None, "it is proton density-weighted")
    return OTHER_WEIGHTING


def _classify_gradient_echo(scan: Acquisition, named: SequenceName | None) -> Weighting:
    repetition_time, echo_time, _ = scan.timing
    flip_angle = scan.get_number("FlipAngle")
    if named in (T2, FLAIR) or echo_time >= (20 if named else 12):
        return Weighting(None, "it is a gradient echo scan without T1 weighting")
    if named or scan.has_inversion or repetition_time > 1200:
        return Weighting(T1, "its timing")
    if (repetition_time < 15 and flip_angle >= 35) or "FREE_PRECESSION" in scan.get_terms("SteadyStatePulseSequence"):
        return Weighting(None, "it is a balanced steady-state scan")
    if 0 < flip_angle < 5 or (repetition_time < 4 and not (scan.has_agent or scan.named_contrast)):
        return Weighting(None, "it has the timing of a localizer or calibration scan")
    if 15 < repetition_time < 60 and scan.spacing[-1] < 0.95 and not (scan.has_agent or scan.named_contrast):
        return Weighting(None, "it has the timing and resolution of an angiogram")
    # Without an inversion pulse, a slower scan can be an angiogram or a field map, and a faster one a localizer.
    return Weighting(T1, "its timing", is_doubtful=not 5 <= repetition_time <= 15 or scan.tags.get("AngioFlag") == "Y")
