"""The state of each tracked lesion at each visit."""

from collections.abc import Collection

import numpy as np

from ...core.diameters import Diameters, LesionKind, Plane
from ...core.result import Result
from ...utils.errors import InputError
from ..lesion_masks import compute_mask_ml, find_lesion_masks, get_mask_points
from ..lesion_measurer import LesionMeasurer
from ..lesions import describe_side, is_non_enhancing, measure_lesions
from .comparability import Comparability
from .timeline import LesionRole, LesionState
from .tracking import Component, Track, Tracker


class LesionHistory:
    """Tracks and measures the lesions, a visit at a time. `visits[i]` maps lesion numbers to states at visit `i`."""

    def __init__(self, baseline: Result, comparability: Comparability, targets: Collection[int] | None) -> None:
        """`targets` holds lesion numbers of `baseline`, and replaces its own choice."""
        self.visits: list[dict[int, LesionState]] = []
        self._comparability = comparability
        self._trackers = {kind: Tracker(kind) for kind in LesionKind}
        self._tracks: list[Track] = []
        self._sides: dict[Track, str] = {}
        self._summed: set[Track] = set()
        self._pairs: dict[Component, Diameters | None] = {}
        self._add_baseline(baseline, targets)

    def add_visit(self, result: Result, to_baseline: np.ndarray) -> None:
        index, measurer = len(self.visits), LesionMeasurer(result)
        for kind in _list_assessable_kinds(result):
            for component in self._trackers[kind].add_visit(index, find_lesion_masks(result.labels, kind), to_baseline):
                first_track = component.tracks[0]
                if first_track.first_visit == index and not _is_edema(component, measurer):
                    self._list_track(first_track, describe_side(get_mask_points(component.mask), measurer))
                if first_track.number is not None:
                    self._pairs[component] = self._measure_component(component, measurer, to_baseline)
        self._record_states(index, measurer)

    def sum_lesions(self, index: int, kind: LesionKind) -> tuple[float | None, float]:
        """Return the sum of products and the volume of the lesions of `kind` that are in the sum at visit `index`."""
        components = {
            component: self._pairs[component]
            for track in self._tracks
            if track.kind is kind and (state := self.visits[index].get(track.number or 0)) and state.is_in_sum
            for component in track.components[index]
        }
        products = [pair.product_mm2 for pair in components.values() if pair]
        volume_ml = round(sum((compute_mask_ml(component.mask) for component in components), 0.0), 3)
        return round(sum(products, 0.0), 1) if len(products) == len(components) else None, volume_ml

    def _add_baseline(self, baseline: Result, targets: Collection[int] | None) -> None:
        lesions, measurer = measure_lesions(baseline), LesionMeasurer(baseline)
        if unknown := [number for number in targets or () if not 1 <= number <= len(lesions)]:
            raise InputError(f"Target {unknown[0]} is no lesion of the first visit, whose report lists {len(lesions)}.")
        components: dict[int, Component] = {}
        for kind in _list_assessable_kinds(baseline):
            listed = {index: lesion.measured_mask for index, lesion in enumerate(lesions) if lesion.kind is kind}
            masks = list(listed.values())
            if kind is LesionKind.NON_ENHANCING:
                listed_keys = {(mask.grid.affine.round(2).tobytes(), mask.grid.shape) for mask in masks}
                masks += [
                    mask
                    for mask in find_lesion_masks(baseline.labels, kind)
                    if (mask.grid.affine.round(2).tobytes(), mask.grid.shape) not in listed_keys
                ]
            components |= zip(listed, self._trackers[kind].add_visit(0, masks, np.eye(4)), strict=False)
        for index, lesion in enumerate(lesions):
            (track,) = components[index].tracks
            self._list_track(track, lesion.side)
            self._pairs[components[index]] = lesion.diameters
            track.is_target = lesion.is_target if targets is None else track.number in targets
            track.plane, track.axes = lesion.diameters.plane if lesion.diameters else None, measurer.planes[0]
        self._record_states(0, measurer)

    def _list_track(self, track: Track, side: str) -> None:
        self._tracks.append(track)
        track.number, self._sides[track] = len(self._tracks), side

    def _measure_component(
        self, component: Component, measurer: LesionMeasurer, to_baseline: np.ndarray
    ) -> Diameters | None:
        """Measure a lesion in the sum in the plane that it entered with, and any other as a single study would."""
        rotation, kind = to_baseline[:3, :3], component.tracks[0].kind
        summed = sorted(self._summed.intersection(component.tracks), key=lambda track: track.number or 0)
        own_axes, own_planes = measurer.planes
        planes: tuple[np.ndarray, tuple[Plane, ...]] = (own_axes, own_planes)
        if summed and (plane := summed[0].plane) and own_planes != (plane,):
            planes = (rotation.T @ summed[0].axes, (plane,))
        pair = measurer.measure(component.mask, kind, planes)
        for track in component.tracks:
            is_largest = track.components[len(self.visits)][0] is component
            if pair and is_largest and track not in self._summed:
                track.plane, track.axes = pair.plane, rotation @ planes[0]
        return pair

    def _record_states(self, index: int, measurer: LesionMeasurer) -> None:
        target_kinds = {track.kind for track in self._tracks if track.is_target}
        alike_visits = {kind: self._comparability.list_alike_visits(index, kind.region) for kind in LesionKind}
        states = {}
        for number, track in enumerate(self._tracks, 1):
            if (components := track.components.get(index)) is None:
                continue
            pairs = [pair for component in components if (pair := self._pairs[component])]
            is_measurable = any(pair.measurable for pair in pairs)
            comparable_visits = alike_visits[track.kind]
            is_new = bool(components and comparable_visits) and not any(map(track.components.get, comparable_visits))
            was_new = any(number in visit and visit[number].is_new for visit in self.visits)
            role = LesionRole.TARGET if track.is_target else LesionRole.NON_TARGET
            if track.first_visit > 0 and (is_new or was_new):
                role = LesionRole.NEW
            is_shared = any(len(component.tracks) > 1 for component in components)
            is_evaluated = track.kind is LesionKind.ENHANCING or track.kind in target_kinds
            if track.is_target or (role is LesionRole.NEW and is_measurable and is_evaluated and not is_shared):
                self._summed.add(track)
            states[number] = LesionState(
                number=number,
                kind=track.kind,
                role=role,
                side=self._sides[track],
                is_new=is_new,
                has_t1ce=self._comparability.results[index].record.has_t1ce,
                is_in_sum=track in self._summed,
                is_drawn=any(measurer.find_drawn_diameters(part.mask, track.kind) for part in components),
                volume_ml=round(sum((compute_mask_ml(component.mask) for component in components), 0.0), 3),
                pairs=sorted(pairs, key=lambda pair: -pair.product_mm2) if len(pairs) == len(components) else None,
                merged_with=sorted({other.number or 0 for part in components for other in part.tracks} - {number}),
            )
        self.visits.append(states)


def _list_assessable_kinds(result: Result) -> list[LesionKind]:
    return list(LesionKind) if result.record.has_t1ce else [LesionKind.NON_ENHANCING]


def _is_edema(component: Component, measurer: LesionMeasurer) -> bool:
    """Return whether a newly seen region of whole tumour only surrounds enhancing lesions, as in a single study."""
    return component.tracks[0].kind is LesionKind.NON_ENHANCING and not is_non_enhancing(component.mask, measurer)
