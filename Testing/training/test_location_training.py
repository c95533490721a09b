import numpy as np
import pytest

from GliomaSegLib.analysis.location_frame import OFFSET_UNIT_MM, get_frame_coordinates
from GliomaSegLib.training.cases import TrainingCase
from GliomaSegLib.training.location_atlas import LocationAtlas
from GliomaSegLib.training.location_task import TARGETS_FILE, LocationTask
from GliomaSegLib.training.presets import PRESETS
from GliomaSegLib.utils.errors import InputError


def test_midline_target_follows_augmented_image(tmp_path):
    """The image is the unsigned distance from the midline, so the target must predict it under every augmentation."""
    distance = get_frame_coordinates()[2] - 4
    ones = np.ones_like(distance)
    channels = np.stack([np.abs(distance), *[0 * ones] * 3, ones, ones, distance])
    np.savez(tmp_path / TARGETS_FILE, channels=channels, regions=ones.astype(np.uint8), frame_to_index=np.eye(4))
    task = LocationTask("location", PRESETS["cpu"]["location"], [TrainingCase(tmp_path)], seed=0)
    for step in range(3):
        for inputs, indices, _, _, offsets, _ in zip(*task[step], strict=True):
            image, brain = inputs.flatten(1)[[0, 4]][:, indices].numpy()
            left = get_frame_coordinates()[2].ravel()[indices]
            target = left + OFFSET_UNIT_MM * offsets.numpy()
            is_usable = (brain > 0.999) & (np.abs(target) < 15) & (offsets.abs().numpy() < 4)
            assert np.corrcoef(np.abs(target[is_usable]), image[is_usable])[0, 1] > 0.99


def test_missing_inputs_are_named(tmp_path):
    with pytest.raises(InputError, match=r"regions\.txt"):
        LocationAtlas.read(tmp_path)
    with pytest.raises(InputError, match="with a T1"):
        LocationTask("location", PRESETS["cpu"]["location"], [TrainingCase(tmp_path)], seed=0)[0]
