from types import SimpleNamespace

import numpy as np

from GliomaSegLib.inference.ensemble import predict_ensemble
from GliomaSegLib.models.config import UNET_NAMES
from GliomaSegLib.utils.progress import ignore_progress

CHANNEL_COUNTS = {"localizer": 1, "parcellation": 4, "unet3d": 4, "miunet3d": 4, "miunet2d": 3}


def test_mi_unets_outvote_unet_on_small_lesion():
    images, mi_shapes = np.ones((4, 96, 96, 96), np.float32), []
    images[:, 44:52, 44:52, 44:52] = 5

    def compute_logits(name, batch):
        if name == "miunet3d":
            mi_shapes.append(batch.shape[2:])
        is_tumour = (batch[:, :1] > 3) & (name != "unet3d")
        return np.where(is_tumour, 8, -8).astype(np.float32).repeat(CHANNEL_COUNTS[name], axis=1)

    backend = SimpleNamespace(model=SimpleNamespace(networks=CHANNEL_COUNTS), compute_logits=compute_logits)
    prediction = predict_ensemble(backend, images, dict.fromkeys(UNET_NAMES, (1, 1, 1)), ignore_progress)
    assert np.count_nonzero(prediction.regions[0] > 0.5) == 8**3
    assert len(mi_shapes) == 1
    assert 48 <= min(mi_shapes[0]) < 96
