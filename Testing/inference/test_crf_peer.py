"""Compares the CRF with pydensecrf, which does not build on a Python newer than Slicer's."""

import numpy as np
from pydensecrf.densecrf import DenseCRF

from GliomaSegLib.core.labels import Label
from GliomaSegLib.core.sequences import FLAIR_CHANNEL, T1CE_CHANNEL
from GliomaSegLib.imaging.overlap import compute_dice
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.inference.crf import compute_unary_probabilities, run_mean_field
from GliomaSegLib.inference.fusion import assign_labels
from GliomaSegLib.inference.multiview import classify_view, compute_view_inputs, fuse_views
from GliomaSegLib.models.config import VIEW_NAMES, ModelConfig
from GliomaSegLib.models.devices import get_backend
from GliomaSegLib.preprocessing.preprocessor import preprocess_study
from Testing.support.studies import create_study


def test_mean_field_matches_pydensecrf(real_case):
    volumes, reference = real_case("BraTS-GLI-00300-000")
    preprocessed, model = preprocess_study(create_study(volumes)), ModelConfig.open()
    centre = np.argwhere(resample_volume(reference, preprocessed.grid) == Label.ET.value).mean(axis=0).astype(int)
    box = tuple(slice(index - 20, index + 20) for index in centre)
    mask = np.zeros_like(preprocessed.brain)
    mask[box] = True
    backend = get_backend(model)
    inputs = compute_view_inputs(preprocessed.images)
    prediction = fuse_views(box, {view: classify_view(backend, view, inputs, mask)[(..., *box)] for view in VIEW_NAMES})
    initial = assign_labels(prediction.regions).ravel()
    unary = compute_unary_probabilities(prediction.class_probabilities.reshape(4, -1), initial)
    positions = np.indices((40, 40, 40), np.float32).reshape(3, -1)
    appearance, settings = preprocessed.images[[T1CE_CHANNEL, FLAIR_CHANNEL]][(..., *box)].reshape(2, -1), model.crf

    actual = run_mean_field(unary, positions, appearance, settings).argmax(axis=0)
    peer = DenseCRF(initial.size, 4)
    peer.setUnaryEnergy(np.ascontiguousarray(-np.log(unary)))
    peer.addPairwiseEnergy(positions / settings.spatial_mm, compat=settings.spatial_weight)
    features = np.vstack([positions / settings.appearance_mm, appearance / settings.appearance_contrast])
    peer.addPairwiseEnergy(features, compat=settings.appearance_weight)
    expected = np.argmax(peer.inference(settings.iterations), axis=0)
    assert np.count_nonzero(expected != initial) > 100
    assert compute_dice(actual != initial, expected != initial) > 0.95
