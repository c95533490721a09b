from dataclasses import replace

import numpy as np
import pytest

from GliomaSegLib.core.labels import Label
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume
from Testing.support.studies import create_mask_result, draw_spheres


@pytest.fixture
def edited_result():
    """A result with anisotropic voxels, of which the user has erased a part."""
    grid = Grid.create_canonical((20, 60, 50), (3, 0.9, 1.1))
    centre = (30, 27, 30)
    labels = draw_spheres(
        grid, (centre, 16, Label.ED.value), (centre, 10, Label.ET.value), (centre, 4, Label.NCR.value)
    )
    result = create_mask_result(labels, overridden_checks=["It <b>looked</b> swapped."])
    return replace(result, labels=Volume(np.where(np.arange(50) < 20, 0, labels.array).astype(np.uint8), grid))
