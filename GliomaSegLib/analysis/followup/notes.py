"""The notes that tell the reader what a visit's figures do not cover, and what to check."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from ...core.diameters import MIN_MEASURABLE_MM, LesionKind
from ...core.labels import Region
from ...core.record import RunRecord
from .changes import VOLUME_INCREASE_PERCENT, Change, Criterion, Threshold
from .timeline import LesionState

MAX_SLICE_DISTANCE_RATIO = 1.5
MIN_CONCORDANT_PERCENT = 10
MIN_NOTED_GROWTH_ML = 0.5
GROWTH_CRITERIA = (
    *(Criterion.NEW_MEASURABLE_LESION, Criterion.PRODUCTS_UP_25, Criterion.VOLUME_UP_40),
    *(Criterion.NON_TARGET_GROWTH, Criterion.REAPPEARANCE),
)


def list_lesion_notes(visits: Sequence[Mapping[int, LesionState]], record: RunRecord) -> Iterator[str]:
    """Yield the notes on how the last of `visits`, whose run is `record`, was measured."""
    name, summed = f"visit {len(visits)}", [lesion for lesion in visits[-1].values() if lesion.is_in_sum]
    yield from (f"A check was overridden at {name}: {message}" for message in record.overridden_checks)
    if len(visits) == 1:
        yield from _list_baseline_notes(visits[0].values(), record.has_t1ce)
    spacings = set()
    for lesion in summed:
        first = visits[0].get(lesion.number)
        if lesion.pairs is None:
            yield f"Lesion {lesion.number} has no diameters at {name}, so there is no sum. Add a pair."
        elif first and first.diameters and lesion.diameters:
            spacings.add((first.diameters.slice_spacing_mm, lesion.diameters.slice_spacing_mm))
            if first.is_drawn != lesion.is_drawn:
                drawn, computed = ("visit 1", name) if first.is_drawn else (name, "visit 1")
                yield (
                    f"The diameters of lesion {lesion.number} were set by the reader at {drawn} and computed at "
                    f"{computed}, which can read as a change. Set or reset them at both."
                )
    for before, after in sorted(spacings):
        if max(before, after) > max(2, MAX_SLICE_DISTANCE_RATIO * min(before, after)):
            yield (
                f"Slices are {before:g} mm apart at visit 1 and {after:g} mm at {name}, so a small change is uncertain."
            )


def list_change_notes(
    index: int, thresholds: Sequence[Threshold], changes: Mapping[str, Change], lesions: Collection[LesionState]
) -> Iterator[str]:
    """Yield a note wherever the thresholds and the volumes of visit `index` disagree."""
    for kind in LesionKind:
        criteria = {threshold.criterion for threshold in thresholds if threshold.kind is kind}
        summed = [lesion for lesion in lesions if lesion.is_in_sum and lesion.kind is kind]
        subject = f"At visit {index + 1} the {kind} sum of products"
        percent = changes[f"{kind}_volume"].from_nadir_percent or 0
        if Criterion.PRODUCTS_UP_25 in criteria and not any(lesion.measurable for lesion in summed):
            yield f"{subject} is 25% above its nadir, but no lesion in it is measurable, so the change is uncertain."
        elif Criterion.PRODUCTS_UP_25 in criteria and percent < MIN_CONCORDANT_PERCENT:
            yield (
                f"{subject} is 25% above its nadir, but the volume is only {percent:+.1f}% from its own. "
                "Check the diameters."
            )
        core_percent = changes[Region.TC].from_baseline_percent
        has_ring = any(lesion.diameters and lesion.diameters.nodule_mm for lesion in summed)
        is_core_persistent = core_percent is not None and core_percent > -MIN_CONCORDANT_PERCENT
        if Criterion.PRODUCTS_DOWN_50 in criteria and has_ring and is_core_persistent:
            yield (
                f"{subject} is 50% below the baseline, but the tumour core is {core_percent:+.1f}% from it. Around "
                "necrosis only nodules are measured, so this need not be shrinkage."
            )
        total = changes[kind.region]
        is_evaluated = kind is LesionKind.ENHANCING or bool(summed)
        if not is_evaluated or criteria.intersection(GROWTH_CRITERIA) or total.value is None or total.nadir is None:
            continue
        if total.value - total.nadir >= max(MIN_NOTED_GROWTH_ML, total.nadir * VOLUME_INCREASE_PERCENT / 100):
            yield (
                f"At visit {index + 1} the {kind.region.display_name.lower()} has grown from {total.nadir:.1f} to "
                f"{total.value:.1f} mL, outside the sum of products. No threshold covers this: judge whether it is "
                "unequivocal progression."
            )


def _list_baseline_notes(lesions: Collection[LesionState], has_t1ce: bool) -> Iterator[str]:
    if not has_t1ce:
        yield "Visit 1 has no T1ce, so the whole tumour is followed, and enhancement is not assessable."
    targets = [lesion for lesion in lesions if lesion.is_in_sum]
    if not targets:
        ring = next((lesion for lesion in lesions if lesion.diameters and lesion.diameters.is_thin_wall), None)
        yield "Visit 1 has no target, so only the volumes show a change of its lesions." + (
            f" Lesion {ring.number} is not measurable, since it lies around necrosis or a cavity and has no nodule of "
            f"{MIN_MEASURABLE_MM} mm."
            if ring
            else ""
        )
    for lesion in targets:
        if lesion.pairs is not None and not lesion.measurable:
            yield f"Lesion {lesion.number} was chosen as a target, but is not measurable at visit 1."
