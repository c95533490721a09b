"""The brain parcellation. A run computes it only near the tumour, and the whole brain's is computed on demand."""

from collections.abc import Mapping

import numpy as np

from ..core.sequences import T1_CHANNEL, T1CE_CHANNEL, SequenceName
from ..imaging.volume import Volume
from ..io.review_layers import dequantize_image
from ..models.backend import Backend
from ..models.config import ModelConfig
from ..models.devices import get_backend

PARCELLATION_LAYER = "parcellation"
SLAB_THICKNESS, SLAB_OVERLAP = 64, 16
"""The whole brain is parcellated in axial slabs, which limits peak memory."""


def select_t1(images: np.ndarray) -> np.ndarray:
    """Return the parcellation's input from the four sequences: the T1, or the T1ce without one."""
    return images[T1_CHANNEL] if images[T1_CHANNEL].any() else images[T1CE_CHANNEL]


def parcellate_brain(backend: Backend, t1: np.ndarray) -> np.ndarray:
    """Return the tissue labels of the normalized `t1`, and 0 outside the brain."""
    logits = backend.compute_logits("parcellation", t1[None, None])[0]
    maximum, tissues = logits.max(axis=0), np.zeros(t1.shape, np.uint8)
    for tissue, tissue_logits in enumerate(logits, 1):  # several times as fast as `argmax` along the first axis
        np.maximum(tissues, (tissue_logits == maximum) * np.uint8(tissue), out=tissues)
    return tissues * (t1 != 0)


def has_parcellation(layers: Mapping[str, Volume]) -> bool:
    """Return whether `get_parcellation` can serve `layers`."""
    return any(name in layers for name in (PARCELLATION_LAYER, SequenceName.T1, SequenceName.T1CE))


def get_parcellation(layers: Mapping[str, Volume]) -> Volume:
    """Return the parcellation that a result stores, or else compute the shipped network's from its T1 or T1ce layer."""
    if PARCELLATION_LAYER in layers:
        return layers[PARCELLATION_LAYER]
    layer = layers[SequenceName.T1 if SequenceName.T1 in layers else SequenceName.T1CE]
    backend, t1, slabs = get_backend(ModelConfig.open()), dequantize_image(layer.array), []
    for start in range(0, len(t1), SLAB_THICKNESS):
        overlap = min(start, SLAB_OVERLAP)
        tissues = parcellate_brain(backend, t1[start - overlap : start + SLAB_THICKNESS + SLAB_OVERLAP])
        slabs.append(tissues[overlap : overlap + SLAB_THICKNESS])
    return Volume(np.concatenate(slabs), layer.grid)


class LayersWithParcellation(dict[str, Volume]):
    """Review layers that compute `layers["parcellation"]` on first access, as a `defaultdict` would."""

    def __missing__(self, name: str) -> Volume:
        if name != PARCELLATION_LAYER or not has_parcellation(self):
            raise KeyError(name)
        return self.setdefault(name, get_parcellation(self))
