import numpy as np

from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.morphology import find_connected_components
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.models.config import Thresholds
from GliomaSegLib.postprocessing.component_filters import postprocess_regions
from GliomaSegLib.postprocessing.native_space import resample_to_native_space

GRID = Grid.create_canonical((40, 40, 80))


def test_thick_slices_leave_no_small_component():
    regions = np.zeros((3, *GRID.shape), np.float32)
    regions[0, 5:30, 5:30, 5:30] = 0.99
    regions[0, 10:12, 10:13, 29:45] = regions[0, 10:16, 10:13, 43:45] = (
        0.99  # a thin protrusion that thick slices disconnect
    )
    labels, _ = postprocess_regions(regions, GRID, Thresholds())
    native_grid = GRID.crop((slice(2, 42), slice(0, 40), slice(0, 80))).change_spacing(np.array([5, 0.9, 0.9]))
    assert len(find_connected_components(resample_volume(Volume(labels, GRID), native_grid, nearest=True) > 0)) == 2
    native_labels = resample_to_native_space(Volume(labels, GRID), regions, native_grid)
    assert len(find_connected_components(native_labels.array > 0)) == 1
