import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from GliomaSegLib.analysis.diameters import create_plane_grid
from GliomaSegLib.analysis.lesions import measure_lesions
from GliomaSegLib.core.diameters import Plane
from GliomaSegLib.core.labels import Label
from GliomaSegLib.core.provenance import ScanRecord
from GliomaSegLib.core.sequences import SequenceName
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.head_frame import compute_head_frame
from GliomaSegLib.imaging.volume import Volume
from Testing.support.lesions import CENTRE, GRID, draw_labels, draw_result
from Testing.support.studies import sample_rigid_transform


def measure_pair(*shapes, **keywords):
    (lesion,) = measure_lesions(draw_result(*shapes, **keywords))
    return lesion.diameters


def create_rotated_grid(rng, spacing=1.0):
    return GRID.change_spacing(spacing).apply_transform(sample_rigid_transform(rng, CENTRE, 20, max_shift_mm=2))


@pytest.mark.parametrize("seed", range(3))
def test_ellipsoid_axes_in_any_plane_and_lattice(seed):
    rng, plane = np.random.default_rng(seed), list(Plane)[seed % 3]
    lengths = rng.uniform(26, 40), rng.uniform(18, 24)
    diameters = np.insert(rng.permutation(lengths), 2 - plane.axis, 12)
    pair = measure_pair((CENTRE, diameters, Label.ET), grid=create_rotated_grid(rng, rng.uniform(0.8, 1.2, 3)))
    assert (pair.longest_mm, pair.perpendicular_mm) == pytest.approx(lengths, rel=0.04)
    assert pair.plane is plane
    assert abs(pair.normal_lps[2 - plane.axis]) == pytest.approx(1, abs=1e-4)


def test_bent_lesion_is_not_measured_along_both_limbs():
    limbs = [
        ((55, 35, 31), (44, 12, 10), Label.ET),
        ((35, 55, 31), (12, 44, 10), Label.ET),
        ((36, 36, 31), 12, Label.ET),
    ]
    assert measure_pair(*limbs).product_mm2 < 44 * 14


def test_product_is_independent_of_pose():
    shapes = [(CENTRE, (40, 26, 20), Label.ET), (CENTRE + np.array([8, 12, 3]), 24, Label.ET)]
    grids = [create_rotated_grid(np.random.default_rng(seed)) for seed in range(5)]
    products = [measure_pair(*shapes, grid=grid).product_mm2 for grid in grids]
    assert max(products) / min(products) < 1.03


@pytest.mark.parametrize(
    ("wall_mm", "interior"),
    [(5, Label.NCR), (6, Label.NCR), (8, Label.CAVITY), (6, Label.BACKGROUND), (1.5, Label.NCR)],
)
def test_ring_without_nodule_is_not_measurable(wall_mm, interior):
    pair = measure_pair((CENTRE, 40, Label.ET), (CENTRE, 40 - 2 * wall_mm, interior))
    assert not pair.measurable
    assert pair.size_text.endswith(" mm (no 10 mm nodule)")
    assert wall_mm - 0.5 < pair.perpendicular_mm < (10 if wall_mm <= 6 else 20)


def test_ring_product_is_continuous_in_the_wall_thickness():
    centre = CENTRE + np.array([0.13, 0.27, 0.39])
    pairs = [measure_pair((centre, 40, Label.ET), (centre, 40 - 2 * wall, Label.NCR)) for wall in (9, 9.5, 10)]
    products = np.array([pair.product_mm2 for pair in pairs])
    assert (pairs[0].measurable, pairs[-1].measurable) == (False, True)
    assert products[1:] / products[:-1] == pytest.approx([1.2, 1.2], abs=0.15)


def test_product_of_a_nodule_on_a_thick_wall_is_independent_of_pose():
    shapes = [(CENTRE, 40, Label.ET), (CENTRE, 25, Label.NCR), (CENTRE + np.array([16, 0, 0]), 14, Label.ET)]
    grids = [create_rotated_grid(np.random.default_rng(seed)) for seed in range(3)]
    products = [measure_pair(*shapes, grid=grid).product_mm2 for grid in grids]
    assert products == pytest.approx([np.median(products)] * 3, rel=0.03)


def test_product_is_continuous_from_a_solid_mass_to_a_ring():
    """The necrosis does not change the enhancing plate, and borders from under 5% to over 15% of it."""
    plate = (CENTRE, (36, 30, 8), Label.ET)
    pairs = [
        measure_pair((CENTRE + np.array([0, 0, 4]), (size, size, 8), Label.NCR), plate) for size in (8, 14, 15, 22)
    ]
    products = [pair.product_mm2 for pair in pairs]
    assert products[0] == pytest.approx(36 * 30, rel=0.08)
    assert products[0] > products[1] > products[2] > products[3]
    assert (pairs[0].measurable, pairs[-1].measurable) == (True, False)


def test_elongated_nodule_keeps_its_size():
    pair = measure_pair((CENTRE + np.array([0, 0, 14]), 26, Label.CAVITY), (CENTRE, (30, 20, 16), Label.ET))
    assert (pair.longest_mm, pair.perpendicular_mm) == pytest.approx((30, 20), rel=0.08)


@pytest.mark.parametrize(("nodule_mm", "interior"), [(11, Label.NCR), (14, Label.CAVITY), (18, Label.NCR)])
def test_ring_is_measured_by_its_nodule(nodule_mm, interior):
    nodule_centre = CENTRE + np.array([18, 0, 0])
    pair = measure_pair((CENTRE, 40, Label.ET), (CENTRE, 30, interior), (nodule_centre, nodule_mm, Label.ET))
    assert pair.measurable
    assert (pair.longest_mm, pair.perpendicular_mm) == pytest.approx((nodule_mm, nodule_mm), rel=0.15)
    assert pair.centre_lps == pytest.approx(nodule_centre, abs=2)


@pytest.mark.parametrize("plane", Plane)
@pytest.mark.parametrize(("diameter_mm", "expected"), [(12.5, False), (17, True)])
def test_thick_slices_are_measured_in_the_acquired_plane(plane, diameter_mm, expected):
    grid = GRID.change_spacing(np.roll([7.0, 1, 1], plane.axis))
    centre = grid.index_to_lps(np.array(grid.shape) // 2 + np.roll([0.5, 0, 0], plane.axis))
    pair = measure_pair((centre, np.roll([60, diameter_mm, diameter_mm], plane.axis)[::-1], Label.ET), grid=grid)
    assert (pair.plane, pair.slice_spacing_mm, pair.measurable) == (plane, 7, expected)
    assert pair.perpendicular_mm == pytest.approx(diameter_mm, abs=1)


def test_one_slice_is_not_measurable():
    grid = GRID.change_spacing(np.array([5.0, 1, 1]))
    pair = measure_pair((grid.index_to_lps(np.array([6, 40, 40])), (20, 20, 4), Label.ET), grid=grid)
    assert (pair.slice_count, pair.measurable) == (1, False)
    assert pair.perpendicular_mm == pytest.approx(20, abs=1)


@pytest.mark.parametrize(("label", "expected"), [(Label.ET, True), (Label.ED, False)])
def test_slice_distance_is_that_of_the_measured_sequence(label, expected):
    scans = {SequenceName.T1CE: ScanRecord(slice_distance_mm=1), SequenceName.FLAIR: ScanRecord(slice_distance_mm=7)}
    assert measure_pair((CENTRE, 12, label), scans=scans).measurable == expected


@pytest.mark.parametrize(
    ("diameters", "down", "right"), [((30, 20, 12), 1, 0), ((30, 12, 20), 2, 0), ((12, 30, 20), 2, 1)]
)
def test_plane_grid_is_radiological(diameters, down, right):
    pair = measure_pair((CENTRE, diameters, Label.ET))
    grid = create_plane_grid(pair, 60)
    assert grid.lps_to_index(np.array(pair.longest_lps + pair.perpendicular_lps))[:, 0] == pytest.approx(0, abs=0.05)
    assert (grid.affine[down, 1], grid.affine[right, 2]) == pytest.approx((0.5 if down == 1 else -0.5, 0.5), abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_head_frame_moves_with_the_head(seed):
    grid = Grid.create_canonical((60, 72, 60), (3, 3, 3))
    shapes = ((90, 105, 105), (130, 165, 100), 1), ((90, 140, 60), (95, 60, 50), 1)
    transform = sample_rigid_transform(np.random.default_rng(seed), np.array([90, 105, 90]), 15, max_shift_mm=5)
    upright = draw_labels(*shapes, grid=grid)
    moved = Volume(draw_labels(*shapes, grid=grid.apply_transform(np.linalg.inv(transform))).array, grid)
    expected = transform[:3, :3] @ compute_head_frame(upright).axes
    assert np.degrees(Rotation.from_matrix(expected.T @ compute_head_frame(moved).axes).magnitude()) < 1
    assert compute_head_frame(upright).axes[:, 2] == pytest.approx([1, 0, 0], abs=0.01)
