from itertools import product

import numpy as np
import pytest

from GliomaSegLib.core.labels import LABEL_SCHEMA
from GliomaSegLib.inference.fusion import (
    assign_labels,
    compute_majority_vote,
    compute_weighted_vote,
    convert_classes_to_regions,
    convert_regions_to_classes,
    match_probabilities_to_labels,
)
from GliomaSegLib.models.config import PAPER_FUSION, UNET_NAMES, ModelConfig

parametrize_seed = pytest.mark.parametrize("seed", range(10))


def sample_members(seed):
    rng = np.random.default_rng(seed)
    return {name: rng.random((3, 4, 5, 6), np.float32) for name in UNET_NAMES}


@parametrize_seed
def test_weighted_vote_paper_weights(seed):
    members = sample_members(seed)
    fused = compute_weighted_vote(members, ModelConfig.open().fusion["paper"])
    assert np.allclose(fused[0], members["miunet2d"][0])
    assert np.allclose(fused[1:], (members["unet3d"][1:] + members["miunet3d"][1:]) / 2)


@parametrize_seed
def test_weighted_vote_identical_sample_members(seed):
    members = dict.fromkeys(UNET_NAMES, sample_members(seed)["unet3d"])
    weights = dict(zip(PAPER_FUSION, np.random.default_rng(seed).uniform(0.1, 5, (3, 3)), strict=True))
    assert np.allclose(compute_weighted_vote(members, weights), members["unet3d"])


def test_assign_labels_inner_region_priority():
    regions = np.array(list(product((0.1, 0.9), repeat=3))).T
    assert assign_labels(regions).tolist() == [0, 3, 1, 3, 2, 3, 1, 3]


@parametrize_seed
def test_match_probabilities_yields_labels(seed):
    labels = np.random.default_rng(seed).integers(0, 4, (4, 5, 6))
    assert np.array_equal(assign_labels(match_probabilities_to_labels(labels, sample_members(seed)["unet3d"])), labels)
    assert np.array_equal(assign_labels(LABEL_SCHEMA.compute_masks(labels)), labels)


@parametrize_seed
def test_classes_regions_round_trip(seed):
    classes = np.random.default_rng(seed).dirichlet(np.ones(4), 50).T
    assert np.allclose(convert_regions_to_classes(convert_classes_to_regions(classes)), classes)


@pytest.mark.parametrize("views", list(product(range(4), repeat=3)))
def test_majority_vote_paper_rules(views):
    if len(set(views)) == 1:
        expected = views[0]
    elif len(set(views)) == 2:
        expected = max(views, key=views.count)
    else:
        expected = 2 if sum(label > 0 for label in views) >= 2 else 0
    assert compute_majority_vote(*np.array(views, np.uint8)[:, None]) == [expected]
