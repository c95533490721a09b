"""The identity of lesions across visits, through growth, merging, splitting and disappearance."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import KDTree

from ...core.diameters import LesionKind, Plane
from ...imaging.volume import Volume
from ..lesion_masks import get_mask_points, partition_mask

MATCH_DISTANCE_MM = 3
"""The maximum gap, after alignment, between a lesion and the one that it continues."""
MAX_MATCH_POINTS = 20_000


@dataclass(eq=False)
class Track:
    """One lesion across the visits.

    Attributes:
        kind: The tissue that it consists of.
        first_visit: The index of the visit at which it was first seen.
        number: Its number in all output. None for the edema of an enhancing lesion, which is tracked but not listed.
        is_target: Whether it is a target of the baseline.
        plane: The plane in which it is measured, which later visits keep. None until it is first measured.
        axes: The normals of the three planes at that time, as columns in the baseline's LPS.
        components: Its components at each visit index at which its tissue is assessable; empty if it had disappeared.
    """

    kind: LesionKind
    first_visit: int
    number: int | None = None
    is_target: bool = False
    plane: Plane | None = None
    axes: np.ndarray = field(default_factory=lambda: np.eye(3))
    components: dict[int, list["Component"]] = field(default_factory=dict)


@dataclass(eq=False)
class Component:
    """A connected part of one visit's mask. It has several tracks if lesions have merged."""

    mask: Volume
    points: np.ndarray
    """A sample of its voxels, in the baseline's LPS."""
    tracks: list[Track] = field(default_factory=list)

    @classmethod
    def from_mask(cls, mask: Volume, to_baseline: np.ndarray) -> "Component":
        points = get_mask_points(Volume(mask.array, mask.grid.apply_transform(to_baseline)))
        if len(points) > MAX_MATCH_POINTS:
            points = points[np.random.default_rng(0).choice(len(points), MAX_MATCH_POINTS, replace=False)]
        return cls(mask, points)


class Tracker:
    """Tracks the lesions of one kind, a visit at a time, in O(n log n) of their voxels."""

    def __init__(self, kind: LesionKind) -> None:
        self.kind = kind
        self.tracks: list[Track] = []
        self._last_seen: dict[Track, list[Component]] = {}
        self._last_separate: dict[Track, list[Component]] = {}

    def add_visit(self, index: int, masks: Sequence[Volume], to_baseline: np.ndarray) -> list[Component]:
        """Return the components of `masks`, each assigned to the tracks that it continues, or else to a new one."""
        components = [Component.from_mask(mask, to_baseline) for mask in masks]
        earlier = list(dict.fromkeys(component for group in self._last_seen.values() for component in group))
        for earlier_component, component in match_components(earlier, components):
            component.tracks += [
                track
                for track in earlier_component.tracks
                if track not in component.tracks and earlier_component in self._last_seen[track]
            ]
        self._resolve_splits(components)
        self._match_recurrences(components, index)
        components = [part for component in components for part in self._detach_edema(component, to_baseline)]
        for component in components:
            if not component.tracks:
                component.tracks.append(Track(self.kind, index))
                self.tracks += component.tracks
        groups = _group_by_track(components)
        for track in self.tracks:
            track.components[index] = group = groups.get(track, [])
            if group:
                self._last_seen[track] = group
            if group and all(len(component.tracks) == 1 for component in group):
                self._last_separate[track] = group
        return components

    def _resolve_splits(self, components: list[Component]) -> None:
        """Where merged lesions come apart, return each to the part that lies where it last was on its own."""
        for track, group in _group_by_track(components).items():
            if len(group) > 1 and any(len(component.tracks) > 1 for component in group):
                own = {component for _, component in match_components(self._last_separate[track], group)}
                for component in group:
                    if own and component not in own and len(component.tracks) > 1:
                        component.tracks.remove(track)

    def _match_recurrences(self, components: list[Component], index: int) -> None:
        """Assign each unmatched component to a lesion that has since receded from its position."""
        for earlier_index in reversed(range(index - 1)):
            unmatched = [component for component in components if not component.tracks]
            earlier = list(
                dict.fromkeys(part for track in self.tracks for part in track.components.get(earlier_index, ()))
            )
            for later_index, match_index in _find_best_matches(unmatched, earlier).items():
                unmatched[later_index].tracks = list(earlier[match_index].tracks)

    def _detach_edema(self, component: Component, to_baseline: np.ndarray) -> list[Component]:
        """Divide a non-enhancing lesion from another lesion's edema that it has joined, which is no growth."""
        groups = [
            [track for track in component.tracks if (track.number is None) == is_edema] for is_edema in (False, True)
        ]
        if not all(groups):
            return [component]
        mask = component.mask
        seed_numbers = np.zeros(mask.grid.shape, np.uint8)
        for number, tracks in enumerate(groups, 1):
            points = np.concatenate([seen.points for track in tracks for seen in self._last_seen[track]])
            indices = mask.grid.apply_transform(to_baseline).lps_to_index(points).round().astype(int)
            seed_numbers[tuple(indices[((indices >= 0) & (indices < mask.grid.shape)).all(axis=1)].T)] = number
        seeds = [Volume((seed_numbers == number) & mask.array, mask.grid) for number in (1, 2)]
        if not all(seed.array.any() for seed in seeds):
            component.tracks = groups[0 if seeds[0].array.any() else 1]
            return [component]
        parts = [Component.from_mask(part, to_baseline) for part in partition_mask(mask, seeds)]
        for part, tracks in zip(parts, groups, strict=True):
            part.tracks = tracks
        return parts


def match_components(earlier: Sequence[Component], later: Sequence[Component]) -> list[tuple[Component, Component]]:
    """Return each component of either list paired with the one of the other that is nearest to most of its voxels."""
    forward, backward = _find_best_matches(earlier, later), _find_best_matches(later, earlier)
    pairs = {*forward.items(), *((first, second) for second, first in backward.items())}
    return [(earlier[first], later[second]) for first, second in sorted(pairs)]


def _find_best_matches(sources: Sequence[Component], candidates: Sequence[Component]) -> dict[int, int]:
    if not sources or not candidates:
        return {}
    source_indices, candidate_indices = (
        np.repeat(np.arange(len(group)), [len(component.points) for component in group])
        for group in (sources, candidates)
    )
    source_points, candidate_points = (
        np.concatenate([component.points for component in group]) for group in (sources, candidates)
    )
    # Voxel centres of touching lesions are a voxel apart.
    max_distance_mm = MATCH_DISTANCE_MM + max(group[0].mask.grid.spacing.max() for group in (sources, candidates)) / 2
    tree = KDTree(candidate_points, balanced_tree=False, compact_nodes=False)
    distances, nearest = tree.query(source_points, distance_upper_bound=max_distance_mm)
    is_near = np.isfinite(distances)
    votes = Counter(zip(source_indices[is_near].tolist(), candidate_indices[nearest[is_near]].tolist(), strict=True))
    return dict(pair for pair, _ in reversed(votes.most_common()))


def _group_by_track(components: Sequence[Component]) -> dict[Track, list[Component]]:
    groups = defaultdict(list)
    for component in components:
        for track in component.tracks:
            groups[track].append(component)
    return groups
