"""Input errors that validation must detect: a function of two patients' scans, and the expected message pattern."""

import numpy as np
from scipy import ndimage

from GliomaSegLib.core.sequences import SEQUENCES
from GliomaSegLib.imaging.volume import Volume

T1, T1CE, T2, FLAIR = SEQUENCES


def _replace_array(scans, sequence, array):
    return scans | {sequence: Volume(array, scans[sequence].grid)}


def _simulate_repeat_t1(scans):
    """Return the T1 with slight blur, another intensity scale and independent noise."""
    t1 = scans[T1].array
    noise = np.random.default_rng(0).normal(0, 0.12 * t1[t1 != 0].std(), t1.shape)
    return (ndimage.gaussian_filter(t1 * 1.0, 0.5) + noise) * 1.3 * (t1 != 0)


def _simulate_ct(scans):
    t1 = scans[T1].array
    skull = ndimage.maximum_filter(t1 != 0, 11)
    return np.where(t1 != 0, 10 + 25 * t1 / np.median(t1[t1 != 0]), np.where(skull, 900, -1000))


MISTAKES = {
    "T1 and T1ce swapped": (
        lambda scans, _: scans | {T1: scans[T1CE], T1CE: scans[T1]},
        "T1 .* and the T1ce .* swapped",
    ),
    "T2 and FLAIR swapped": (
        lambda scans, _: scans | {T2: scans[FLAIR], FLAIR: scans[T2]},
        "T2 .* and the FLAIR .* swapped",
    ),
    "One scan given twice": (
        lambda scans, _: _replace_array(scans, T1, scans[T1CE].array * 2.0),
        "T1 .* T1ce .* are the same scan",
    ),
    "No contrast, beside a T1": (
        lambda scans, _: _replace_array(scans, T1CE, _simulate_repeat_t1(scans)),
        "T1ce .* no contrast",
    ),
    "No contrast, without a T1": (
        lambda scans, _: {T1CE: scans[T1], T2: scans[T2], FLAIR: scans[FLAIR]},
        "no contrast",
    ),
    "Another patient's FLAIR": (
        lambda scans, other_scans: scans | {FLAIR: other_scans[FLAIR]},
        "FLAIR .* another patient's",
    ),
    "Another patient's T1ce": (
        lambda scans, other_scans: scans | {T1CE: other_scans[T1CE]},
        "T1ce .* another patient's",
    ),
    "Unregistrable: a T2 upside down": (
        lambda scans, _: _replace_array(scans, T2, scans[T2].array[::-1]),
        "T2 .* registration failed",
    ),
    "A label map": (
        lambda scans, _: _replace_array(scans, T2, np.digitize(scans[T2].array, [1, 300, 900]).astype("u1")),
        "T2 .* label",
    ),
    "A CT": (lambda scans, _: _replace_array(scans, T1, _simulate_ct(scans)), "T1 .* a CT"),
    "A blank volume": (lambda scans, _: _replace_array(scans, FLAIR, scans[FLAIR].array * 0), "FLAIR .* blank"),
}
