from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from GliomaSegLib.analysis import location as location_module
from GliomaSegLib.analysis import ventricles as ventricles_module
from GliomaSegLib.analysis.anatomy import Anatomy, estimate_anatomy, is_whole_brain, measure_midline_shift
from GliomaSegLib.analysis.lesions import measure_lesions
from GliomaSegLib.analysis.location import describe_position, locate_lesions, locate_mask
from GliomaSegLib.analysis.location_frame import FRAME_SHAPE, create_location_grid, get_frame_coordinates, pool_volume
from GliomaSegLib.core.brain_regions import BrainRegion
from GliomaSegLib.core.tissues import VENTRICLES
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.models.config import ModelConfig
from GliomaSegLib.models.devices import get_backend
from Testing.support.studies import create_mask_result, draw_spheres

GRID = Grid.create_canonical((50, 70, 90))
CENTRE = np.array([45.0, 35, 25])
FRAME = create_location_grid(GRID, CENTRE, np.array([1.0, 0, 0]))
SUPERIOR, POSTERIOR, LEFT = get_frame_coordinates()


def create_anatomy(leftward_mm=0.0):
    """The frontal lobe is anterior to `CENTRE`, and the parietal lobe posterior."""
    logits = np.full((len(BrainRegion), *FRAME_SHAPE), -999.0)
    logits[0], logits[1] = -POSTERIOR, POSTERIOR
    return Anatomy(FRAME, logits, np.full(FRAME_SHAPE[:2], (FRAME_SHAPE[2] - 1) / 2 + leftward_mm / 3), None)


def draw_mask(offset, radius):
    return Volume(draw_spheres(GRID, (CENTRE + offset, radius, 1)).array > 0, GRID)


def test_region_fractions():
    location = locate_mask(draw_mask((25, -6, 0), 12), create_anatomy(), None)
    cap_fraction = 6**2 * (3 * 12 - 6) / (4 * 12**3)
    assert location.region_fractions == pytest.approx(
        {BrainRegion.FRONTAL: 1 - cap_fraction, BrainRegion.PARIETAL: cap_fraction}, abs=0.03
    )
    assert location.short_text == "left frontal lobe"
    assert location.touches_ventricle is None


@pytest.mark.parametrize(
    ("left_mm", "shift_mm", "side", "crosses"),
    [
        (-20, 0, "right", False),
        (13, 0, "left", False),  # within the tolerance of the midline
        (8, 0, "left", True),
        (3, 0, "both sides, mainly left", True),
        (0, 0, "both sides", True),
        (5, -10, "left", False),  # a mass that pushes the midline does not cross it
    ],
)
def test_side_and_crossing(left_mm, shift_mm, side, crosses):
    location = locate_mask(draw_mask((left_mm, 0, 0), 15), create_anatomy(shift_mm), None)
    assert (location.side_text, location.crosses_midline) == (side, crosses)


@pytest.mark.parametrize(("gap_mm", "expected"), [(0, True), (6, False)])
def test_ventricle_contact(gap_mm, expected):
    mask, ventricles = draw_mask((16 + gap_mm, 0, 0), 8), draw_mask((0, 0, 0), 8)
    assert locate_mask(mask, create_anatomy(), ventricles).touches_ventricle is expected


@pytest.mark.parametrize("leftward_mm", [0, 5, -12])
def test_shift_is_relative_to_tilted_falx(leftward_mm):
    radius = np.hypot(SUPERIOR, POSTERIOR)[..., 0]
    bulge = leftward_mm * np.cos(np.pi / 2 * (radius / 60).clip(max=1)) ** 2
    midline_index = 27 + (bulge + 0.1 * POSTERIOR[..., 0] - 0.05 * SUPERIOR[..., 0]) / 3
    shift = measure_midline_shift(FRAME, midline_index, radius < 78, radius < 20)
    assert shift.leftward_mm == pytest.approx(leftward_mm, abs=0.3)
    assert measure_midline_shift(FRAME, midline_index, radius < 78, radius < 5) is None


def test_edema_and_necrosis(monkeypatch):
    """An enhancing lesion is located without its edema, and its necrosis is never a ventricle."""
    centre = CENTRE + np.array([15, -12, 0])
    result = create_mask_result(draw_spheres(GRID, (centre, 24, 2), (centre, 10, 3), (centre, 3, 1)))
    necrosis_image = Volume((result.labels.array == 1) * np.uint8(9), GRID)
    result = replace(result, layers={**result.layers, "t1": necrosis_image})
    monkeypatch.setattr(location_module, "get_anatomy", lambda _: create_anatomy())
    monkeypatch.setattr(ventricles_module, "parcellate_brain", lambda _, t1: (t1 != 0) * VENTRICLES)
    location = locate_lesions(result, measure_lesions(result))
    assert location.lesions[0].to_row() == {
        "side": "left",
        "main_lobe": "frontal lobe",
        "regions": "frontal lobe 100%",
        "crosses_midline": False,
        "touches_ventricle": False,
    }
    assert location.whole_tumour.crosses_midline
    assert BrainRegion.PARIETAL in location.whole_tumour.region_fractions


def test_partial_brain_gives_side_only():
    result = create_mask_result(draw_spheres(GRID, (CENTRE - (15, 0, 0), 6, 3)))
    row = locate_lesions(result, measure_lesions(result)).to_row()
    assert {key: value for key, value in row.items() if value is not None} == {"side": "right"}
    assert describe_position(result, CENTRE + np.array([10, 0, 0])) == "left"
    assert not is_whole_brain(Volume(np.ones((60, 170, 130), bool), Grid.create_canonical((60, 170, 130))))


def test_pooling_keeps_positions():
    mask = draw_mask((4, -7, 2), 9)
    pooled = pool_volume(mask)
    centroid = np.average(np.indices(pooled.grid.shape).reshape(3, -1), axis=1, weights=pooled.array.ravel())
    assert pooled.grid.index_to_lps(centroid) == pytest.approx(CENTRE + np.array([4, -7, 2]), abs=0.05)


def test_shipped_network_follows_the_head():
    """In an ellipsoid in any pose, the lobes and the sides lie along the head's axes."""
    transform = np.eye(4)
    transform[:3, :3] = Rotation.random(rng=0).as_matrix()
    grid = Grid.create_canonical((130, 170, 136)).apply_transform(transform)
    z, y, x = np.ogrid[-1:1:130j, -1:1:170j, -1:1:136j]
    brain = (z**2 + y**2 + x**2 < 1).astype(np.uint8)
    layers = {"brain": Volume(brain, grid), "t1": Volume(brain * np.uint8(100), grid)}
    anatomy = estimate_anatomy(layers, get_backend(ModelConfig.open()))
    points = grid.index_to_lps(np.array([[90, 35, 95], [105, 120, 40]]))
    assert [list(BrainRegion)[index] for index in anatomy.find_regions(points)] == ["frontal lobe", "parietal lobe"]
    assert anatomy.compute_midline_distances(points) == pytest.approx([27.5, -27.5], abs=1)
