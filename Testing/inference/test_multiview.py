from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import softmax

from GliomaSegLib.imaging.overlap import compute_dice
from GliomaSegLib.inference import multiview
from GliomaSegLib.inference.multiview import EDEMA_CHANNEL, classify_view, compute_view_inputs, find_candidates
from GliomaSegLib.models.config import VIEW_NAMES, ModelConfig
from GliomaSegLib.models.onnx_backend import OnnxBackend
from GliomaSegLib.utils.progress import ignore_progress


@pytest.mark.parametrize("view", VIEW_NAMES)
def test_slice_inference_matches_patches(view):
    shape = [5, 7]
    shape.insert(VIEW_NAMES.index(view), 1)
    inputs = np.random.default_rng(0).normal(1, 2, (4, *shape)).astype(np.float32)
    model = ModelConfig.open()
    model.view_offsets, model.networks[view]["training"]["label_smoothing"] = [0.0] * 4, 0
    backend = OnnxBackend(model)
    actual = classify_view(backend, view, inputs, np.ones(shape, bool)).reshape(4, -1)
    padded = np.pad(inputs.squeeze(), [(0, 0), (16, 16), (16, 16)])
    logits = backend.compute_logits(view, np.stack([padded[:, y : y + 33, x : x + 33] for y, x in np.ndindex(5, 7)]))
    assert logits.shape == (35, 4, 1, 1)
    assert np.allclose(actual, softmax(logits, axis=1).squeeze().T, atol=1e-4)


@pytest.mark.parametrize(
    ("side", "probabilities", "slice_step", "is_candidate"),
    [
        (3, [0.9], 1, True),
        (2, [0.9], 1, False),
        (6, [0.6], 1, False),
        (6, [0.6], 6, True),
        (10, [0.6], 1, True),
        (6, [0.9, 0.1], 1, False),
        (10, [0.95, 0.1], 1, True),
    ],
)
def test_candidates_confident_or_1_ml(side, probabilities, slice_step, is_candidate):
    cube = np.pad(np.ones([side] * 3, bool), 2)
    candidates = find_candidates([cube * probability for probability in probabilities], slice_step)
    assert np.array_equal(candidates, cube & is_candidate)


@pytest.mark.parametrize("seed", range(4))
def test_alternate_slices_interpolated(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    shape = rng.integers(14, 22, 3)
    tumour = 0.85 + np.tensordot(rng.uniform(0.001, 0.002, 3), np.indices(shape), 1)
    expected = np.stack([1 - tumour, 0 * tumour, tumour, 0 * tumour]).astype(np.float32)
    background, call_counts = np.float32([1, 0, 0, 0])[:, None, None, None], dict.fromkeys(VIEW_NAMES, 0)

    def classify_linearly(_backend, view, _inputs, mask, _classes):
        call_counts[view] = call_counts[view] + mask
        return np.where(mask, expected, background)

    monkeypatch.setattr(multiview, "classify_view", classify_linearly)
    monkeypatch.setattr(multiview, "_localize", lambda *arguments: arguments[-1])
    _, views = multiview.predict_views(None, np.ones((4, *shape)), ignore_progress)
    for view, slice_count in zip(VIEW_NAMES, shape, strict=True):
        assert np.allclose(views[view], expected, atol=1e-6)
        assert call_counts[view].max() == 1
        assert call_counts[view].mean() * slice_count < slice_count / 2 + 2


@pytest.mark.parametrize("networks", [{}, {"localizer": {}}], ids=["coarse pass", "localizer"])
def test_views_follow_tumour_beyond_candidates(networks):
    tumour = np.zeros((36, 36, 90), bool)
    tumour[5:30, 5:30, 5:80] = True

    def compute_logits(name, batch):
        if name == "localizer":
            return np.broadcast_to(np.where(np.arange(45) < 8, 9.0, -9.0), (1, 1, 18, 18, 45))
        return 9 * np.eye(4)[2 * (batch[:, 0, 16:-16, 16:-16] > 0.5)].transpose(0, 3, 1, 2)

    backend = SimpleNamespace(model=ModelConfig(Path(), networks), device="cpu", compute_logits=compute_logits)
    images = np.broadcast_to(np.where(tumour, np.float32(1), np.float32(0.1)), (4, *tumour.shape))
    prediction = multiview.fuse_views(*multiview.predict_views(backend, images, ignore_progress))
    assert compute_dice(prediction.regions[0] > 0.5, tumour[prediction.box]) > 0.98
    assert tumour[prediction.box].sum() == tumour.sum()


def test_edema_image_equation_1_bounded():
    flair, t2 = np.array([1.5, 0.8]), np.array([2.0, 0.5])
    images = np.stack([t2, t2, 4 * (t2 - 1), 4 * (flair - 1)])
    assert np.allclose(compute_view_inputs(images)[EDEMA_CHANNEL] / 2 + 2, (flair + t2) / (flair * t2))
    assert compute_view_inputs(np.full((4, 1), -4.0))[EDEMA_CHANNEL] == 12
