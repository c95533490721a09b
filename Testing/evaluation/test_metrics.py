import numpy as np
import pytest

from GliomaSegLib.evaluation.metrics import compute_scores

SPACING = np.array([3.0, 1, 1])


def create_cube(start=2):
    mask = np.zeros((20, 20, 20), bool)
    mask[start : start + 10, 5:15, 5:15] = True
    return mask


def test_shifted_cube_anisotropic():
    scores = compute_scores(create_cube(4), create_cube(2), SPACING)
    assert (scores.dice, scores.sensitivity, scores.hd95_2018, scores.hd95_2020) == (0.8, 0.8, 6, 6)
    assert scores.specificity == pytest.approx(6800 / 7000)


@pytest.mark.parametrize(
    ("has_prediction", "has_reference", "dice", "hd95"), [(0, 0, 1, 0), (1, 0, 0, 373.13), (0, 1, 0, 373.13)]
)
def test_empty_masks(has_prediction, has_reference, dice, hd95):
    scores = compute_scores(create_cube() & bool(has_prediction), create_cube() & bool(has_reference), SPACING)
    assert (scores.dice, scores.hd95_2018, scores.hd95_2020) == (dice, None, hd95)


def test_hd95_pooled_and_directed():
    reference = np.zeros((3, 3, 140), bool)
    reference[1, 1, :100] = True
    prediction = reference.copy()
    prediction[1, 1, 100:121] = True
    scores = compute_scores(prediction, reference, np.ones(3))
    # The distances are 100 zeros from the reference, and 100 zeros and 1 to 21 from the prediction.
    assert (scores.hd95_2018, scores.hd95_2020) == pytest.approx((15, 10))
