from itertools import product

import numpy as np
import pytest
from scipy.spatial import KDTree

from GliomaSegLib.analysis.followup import tracking
from GliomaSegLib.analysis.lesion_masks import find_lesion_masks, get_mask_points
from GliomaSegLib.core.diameters import LesionKind
from GliomaSegLib.core.labels import Label
from GliomaSegLib.imaging.volume import Volume
from Testing.support.lesions import CENTRE, GRID, draw_labels
from Testing.support.studies import sample_rigid_transform


def add_visit(tracker, index, shapes, to_baseline):
    labels = draw_labels(*shapes)
    moved = Volume(labels.array, GRID.apply_transform(np.linalg.inv(to_baseline)))
    components = tracker.add_visit(index, find_lesion_masks(moved, tracker.kind), to_baseline)
    for component in components:
        for track in component.tracks:
            track.number = track.number or tracker.tracks.index(track) + 1
    return components


@pytest.mark.parametrize("seed", range(4))
def test_lesions_keep_their_identity_as_they_grow_disappear_and_return(seed):
    rng, tracker = np.random.default_rng(seed), tracking.Tracker(LesionKind.ENHANCING)
    sites, tracks = np.array(list(product((20, 48, 76), (20, 48, 76), (18, 46)))), {}
    for index in range(4):
        present = np.flatnonzero(rng.random(len(sites)) < 0.6)
        shapes = [(sites[site] + rng.uniform(-2, 2, 3), rng.uniform(5, 16), Label.ET) for site in present]
        components = add_visit(tracker, index, shapes, sample_rigid_transform(rng, CENTRE))
        assert len(components) == len(present)
        for component in components:
            site = np.linalg.norm(sites - component.points.mean(axis=0), axis=1).argmin()
            (track,) = component.tracks
            assert tracks.setdefault(site, (track, index)) == (track, track.first_visit)
    assert len(tracker.tracks) == len(tracks)


@pytest.mark.parametrize("seed", range(3))
def test_random_merges_and_splits_create_no_track(seed):
    rng, tracker = np.random.default_rng(seed), tracking.Tracker(LesionKind.ENHANCING)
    nodules = [((x, 48, 32), 11, Label.ET) for x in range(12, 90, 18)]
    for index, probability in enumerate((0, 0.5, 0.5, 0)):
        bridges = [((x, 48, 32), (12, 4, 4), Label.ET) for x in range(21, 80, 18) if rng.random() < probability]
        for component in add_visit(tracker, index, nodules + bridges, np.eye(4)):
            x_min, x_max = np.percentile(get_mask_points(component.mask)[:, 0], (0, 100))
            expected = [track for track in tracker.tracks if x_min < track.components[0][0].points[:, 0].mean() < x_max]
            assert set(component.tracks) == set(expected)
    assert len(tracker.tracks) == len(nodules)


def test_each_voxel_is_queried_once(monkeypatch):
    queried_counts = []

    class CountingTree(KDTree):
        def query(self, points, **keywords):
            queried_counts.append(len(points))
            return super().query(points, **keywords)

    monkeypatch.setattr(tracking, "KDTree", CountingTree)
    shapes = [(site, 3, Label.ET) for site in product(range(5, 95, 9), range(5, 95, 9), (10, 30, 50))]
    tracker = tracking.Tracker(LesionKind.ENHANCING)
    for index in (0, 1):
        add_visit(tracker, index, shapes, np.eye(4))
    assert len(tracker.tracks) == 300
    assert queried_counts == [np.count_nonzero(draw_labels(*shapes).array)] * 2
