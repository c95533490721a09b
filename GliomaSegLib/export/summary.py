"""The sentences with which a report opens. They carry their caveats, since they are pasted without the rest."""

from collections.abc import Sequence

from ..analysis.lesions import Lesion, measure_lesions
from ..analysis.location import LesionLocation, Location, locate_lesions
from ..core.diameters import MIN_MEASURABLE_MM, LesionKind
from ..core.result import Result
from ..core.sequences import SEQUENCES

MAX_NAMED_LESION_COUNT = 4
MAX_NAMED_REGION_COUNT = 4
EXTENT_DIRECTIONS = "LR \N{MULTIPLICATION SIGN} AP \N{MULTIPLICATION SIGN} SI"


def create_summary(result: Result) -> str:
    """Return a few sentences on the current mask of `result`, for a radiologist to paste into a report."""
    lesions = measure_lesions(result)
    return format_summary(result, lesions, locate_lesions(result, lesions))


def format_summary(result: Result, lesions: Sequence[Lesion], location: Location) -> str:
    sentences = _describe_lesions(lesions, location.lesions)
    if location.whole_tumour:
        texts = result.volume_texts
        subregions = f", with core {texts['TC']} and enhancing tumour {texts['ET']}" if result.record.has_t1ce else ""
        sentences.append(f"Whole tumour including edema: {texts['WT']}{subregions}.")
    else:
        is_removed = result.automatic_volumes_ml["WT"]
        sentences.append(
            "The reader removed all tumour from the mask."
            if is_removed
            else "No tumour was segmented, which does not rule one out."
        )
    sentences.append(f"Midline shift: {location.midline_shift_text}.")
    if missing_names := [sequence.display_name for sequence in SEQUENCES if sequence not in result.record.sequences]:
        consequence = "" if result.record.has_t1ce else ", so enhancement was not assessed"
        sentences.append(f"Segmented without {_join_words(missing_names)}{consequence}.")
    if result.record.overridden_checks:
        sentences.append("A failed input check was overridden.")
    origin = "Automatic segmentation, edited" if result.edited else "Automatic segmentation"
    sentences.append(
        f"{origin}, {'reviewed' if result.reviewed else 'not reviewed'}; location and shift are model-labelled "
        "(GliomaSeg, research use only)."
    )
    return " ".join(sentences)


def format_extent(lesion: Lesion) -> str:
    """Return the size along `EXTENT_DIRECTIONS`."""
    return " \N{MULTIPLICATION SIGN} ".join(f"{max(length, 1):.0f}" for length in lesion.extent_mm) + " mm"


def _describe_lesions(lesions: Sequence[Lesion], locations: Sequence[LesionLocation]) -> list[str]:
    if not lesions:
        return []
    lesion, location = lesions[0], locations[0]
    other_regions = [f"the {region}" for region in list(location.region_fractions)[1:MAX_NAMED_REGION_COUNT]]
    extension = f", extending into {_join_words(other_regions)}" if other_regions else ""
    subject = _describe_kind(lesion).capitalize()
    if len(lesions) > 1:
        subject = f"{len(lesions)} lesions. Largest: {_describe_kind(lesion)}"
    sentences = [f"{subject} {_describe_position(location)}{extension}, {format_extent(lesion)} ({EXTENT_DIRECTIONS})."]
    sentences += _describe_relations(location)
    if lesion.diameters and lesion.is_assessable:
        reason = f", since its wall has no nodule of {MIN_MEASURABLE_MM} mm" * lesion.diameters.is_thin_wall
        is_measurable = lesion.diameters.measurable
        sentences.append(
            f"RANO diameters: {lesion.size_text}." if is_measurable else f"RANO: {lesion.measurability}{reason}."
        )
    others = [
        f"{_describe_kind(other)} {_describe_position(other_location)}, {format_extent(other)}"
        for other, other_location in zip(lesions[1:MAX_NAMED_LESION_COUNT], locations[1:], strict=False)
    ]
    if (unnamed_count := len(lesions) - MAX_NAMED_LESION_COUNT) > 0:
        others.append(f"and {unnamed_count} smaller")
    if others:
        sentences.append(f"Also: {'; '.join(others)}.")
    return sentences


def _describe_kind(lesion: Lesion) -> str:
    if not lesion.is_assessable:
        return "lesion"
    if lesion.kind is LesionKind.NON_ENHANCING and lesion.volumes_ml["ET"]:
        return "mostly non-enhancing lesion"
    return f"{lesion.description} lesion"


def _describe_position(location: LesionLocation) -> str:
    if location.main_lobe is None:
        return f"on {location.side}" if location.is_bilateral else f"on the {location.side}"
    if location.is_bilateral:
        return f"in the {location.main_lobe} on {location.side_text}"
    return f"in the {location.short_text}"


def _describe_relations(location: LesionLocation) -> list[str]:
    midline = {True: ["It crosses the midline."], False: ["It does not cross the midline."], None: []}
    # The parcellation can miss a collapsed ventricle, so the negative is no assertion.
    ventricle = {True: ["It touches a lateral ventricle."], False: ["No ventricular contact was found."], None: []}
    return midline[location.crosses_midline] + ventricle[location.touches_ventricle]


def _join_words(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
