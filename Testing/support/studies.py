"""Helpers that create and write studies, and simulate clinical acquisitions."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from GliomaSegLib.core.labels import LABEL_SCHEMA, Region
from GliomaSegLib.core.options import Options
from GliomaSegLib.core.provenance import Provenance, StepKind
from GliomaSegLib.core.record import RunRecord
from GliomaSegLib.core.result import Result
from GliomaSegLib.core.sequences import SEQUENCES, SequenceName
from GliomaSegLib.core.study import Scan, Study
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.overlap import compute_dice
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.image_files import write_volume


def create_study(volumes, **study_fields):
    return Study({name: Scan(volume, f"{name} file") for name, volume in volumes.items()}, **study_fields)


def get_volumes(study):
    return {name: scan.volume for name, scan in study.scans.items()}


def write_study(volumes, directory, extension=".nii.gz"):
    directory.mkdir(parents=True, exist_ok=True)
    for name, volume in volumes.items():
        write_volume(volume, directory / f"scan_{name}{extension}")
    return directory


def create_empty_files(root, *names):
    """Create empty files under `root`. They suffice for discovery, which reads no image."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def compute_region_dice(prediction, reference):
    """Return the Dice of WT, TC and ET, on the grid of `reference`."""
    labels = resample_volume(prediction, reference.grid, nearest=True)
    mask_pairs = zip(LABEL_SCHEMA.compute_masks(labels), LABEL_SCHEMA.compute_masks(reference.array), strict=True)
    return np.array([compute_dice(*pair) for pair in mask_pairs])


def sample_grid(rng):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.random(random_state=rng).as_matrix() * rng.uniform(0.5, 4, 3) * rng.choice([-1, 1], 3)
    affine[:3, 3] = rng.uniform(-100, 100, 3)
    return Grid(tuple(rng.integers(4, 12, 3).tolist()), affine)


def permute_axes(volume, order, flips):
    """Return `volume` with its axes transposed by `order` and flipped at `flips`, and the same LPS positions."""
    affine = volume.grid.affine[:, [*order, 3]]
    array = volume.array.transpose(order)
    for axis in flips:
        affine[:, 3] += affine[:, axis] * (array.shape[axis] - 1)
        affine[:, axis] *= -1
    return Volume(np.flip(array, flips), Grid(array.shape, affine))


def sample_rigid_transform(rng, centre, degrees=10, max_shift_mm=15):
    motion = np.eye(4)
    motion[:3, :3] = Rotation.from_euler("xyz", rng.uniform(-degrees, degrees, 3), degrees=True).as_matrix()
    motion[:3, 3] = centre - motion[:3, :3] @ centre + rng.uniform(-max_shift_mm, max_shift_mm, 3)
    return motion


def simulate_rescan(volume, motion, axis, thickness):
    """Return `volume` moved by the 4x4 matrix `motion`, in slices of `thickness` mm along `axis`."""
    spacing = np.ones(3)
    spacing[axis] = thickness
    grid = volume.grid.crop(tuple(slice(-25, size + 25) for size in volume.grid.shape))
    moved = resample_volume(Volume(volume.array, volume.grid.apply_transform(motion)), grid).astype(np.float32)
    blurred = Volume(ndimage.uniform_filter1d(moved, 2 * round((thickness - 1) / 2) + 1, axis), grid)
    return Volume(resample_volume(blurred, grid.change_spacing(spacing)).round(), grid.change_spacing(spacing))


def compute_registration_error(steps, sequence, motion, volume):
    """Return the mean distance in mm, over the brain, that remains of `motion` after the registration in `steps`."""
    estimates = [
        step.transform_lps for step in steps if step.kind == StepKind.REGISTRATION and sequence in step.sequences
    ]
    residual = np.array(estimates[0] if estimates else np.eye(4)) @ motion
    points = volume.grid.index_to_lps(np.argwhere(volume.array[::8, ::8, ::8]) * 8.0)
    return np.linalg.norm(points @ residual[:3, :3].T + residual[:3, 3] - points, axis=1).mean()


def add_skull(volume):
    """Return the skull-stripped T1-weighted `volume` with a synthetic skull, scalp and background noise."""
    grid = volume.grid.crop(tuple(slice(-16 * (axis > 0), size + 16) for axis, size in enumerate(volume.grid.shape)))
    array = resample_volume(volume, grid).astype(np.float32)
    distance = ndimage.distance_transform_edt(array[::2, ::2, ::2] == 0, 2)
    distance = distance.repeat(2, 0).repeat(2, 1).repeat(2, 2)[tuple(map(slice, grid.shape))]
    layers = np.interp(distance, [0, 2, 4, 5, 7, 9, 12, 14, 15], [0.3, 0.1, 0.6, 0.6, 0.1, 1.8, 1.8, 0.7, 0])
    head = (layers + np.random.default_rng(0).uniform(0.01, 0.04, grid.shape)) * np.median(array[array != 0])
    return Volume(np.where(array != 0, array, head).astype(np.float32), grid)


def paste_lesion_copy(volumes, labels, volume_ml):
    """Return `volumes` with a sphere of the tumour copied into contralateral white matter, and the copy's mask."""

    def find_innermost_voxel(mask):
        depth = ndimage.distance_transform_edt(mask[::2, ::2, ::2])
        return 2 * np.array(np.unravel_index(depth.argmax(), depth.shape))

    tumour, enhancing = LABEL_SCHEMA.compute_masks(labels.array, (Region.WT, Region.ET))
    t1 = volumes[SequenceName.T1].array
    source = find_innermost_voxel(enhancing if enhancing.sum() > 5000 else tumour)
    midline = np.argwhere(t1 != 0)[:, 2].mean()
    is_contralateral = (np.arange(t1.shape[2]) - midline) * np.sign(source[2] - midline) < -10
    target = find_innermost_voxel(
        (ndimage.uniform_filter(t1, 3) > np.percentile(t1[t1 != 0], 35)) & ~tumour & is_contralateral
    )
    radius = (750 * volume_ml / np.pi) ** (1 / 3)
    mask = draw_spheres(labels.grid, (labels.grid.index_to_lps(target), radius, 1)).array > 0
    pasted = {
        name: Volume(np.where(mask, np.roll(volume.array, target - source, (0, 1, 2)), volume.array), volume.grid)
        for name, volume in volumes.items()
    }
    return pasted, mask


def draw_spheres(grid, *spheres):
    """Return labels for `spheres` of (LPS centre, radius in mm, label). Later spheres overwrite earlier ones."""
    points = grid.index_to_lps(np.moveaxis(np.indices(grid.shape), 0, -1))
    labels = np.zeros(grid.shape, np.uint8)
    for centre, radius, label in spheres:
        labels[np.linalg.norm(points - centre, axis=-1) <= radius] = label
    return Volume(labels, grid)


def create_mask_result(labels, layers=None, sequences=SEQUENCES, **record_fields):
    """Return a `Result` for `labels`, without running inference."""
    provenance = Provenance("0", "abc", Options(device="cpu"))
    grid = labels.grid.to_canonical_orientation().change_spacing(1.0)
    brain = draw_spheres(grid, (grid.get_corners().mean(axis=0), min(grid.shape) / 2, 1))
    default_layers = {"brain": brain} | {name: Volume(brain.array * np.uint8(90), grid) for name in sequences}
    record = RunRecord(provenance, [SequenceName(sequence) for sequence in sequences], **record_fields)
    return Result(labels=labels, automatic=labels, record=record, layers=default_layers | (layers or {}))


def mirror_healthy_hemisphere(volumes, reference):
    """Return `volumes` with the tumour-free hemisphere mirrored, or None if the tumour crosses the midline."""
    midline = round(np.argwhere(volumes[SequenceName.T1CE].array != 0)[:, 2].mean())
    halves = [slice(midline - 100, midline), slice(midline + 99, midline - 1, -1)]
    half = next((half for half in halves if not reference.array[..., half].any()), None)
    if half:
        grid = reference.grid.crop((*(slice(0, size) for size in reference.grid.shape[:2]), slice(0, 200)))
        return {
            sequence: Volume(np.dstack([volume.array[..., half], volume.array[..., half][..., ::-1]]), grid)
            for sequence, volume in volumes.items()
        }
    return None


def apply_gain(volume, axis, start_gain, end_gain):
    """Return `volume` times a gain that runs linearly from `start_gain` to `end_gain` across its nonzero voxels."""
    covered = np.flatnonzero(np.moveaxis(volume.array, axis, 0).any(axis=(1, 2)))
    gain = np.interp(np.arange(volume.grid.shape[axis]), covered[[0, -1]], (start_gain, end_gain)).astype(np.float32)
    return Volume(volume.array * np.expand_dims(gain, [other for other in range(3) if other != axis]), volume.grid)
