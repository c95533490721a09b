"""Scans of a head that lies rotated in the scanner."""

import numpy as np
from scipy.spatial.transform import Rotation

from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume


def rotate_head(volume, rotation_degrees):
    """Return the axial scan `volume`, resampled after a rotation vector along its left, posterior and superior axes.

    A rotation out of the slice plane is resampled at 1.5 mm or finer, so that the slices are not thickened twice.
    """
    canonical, centre = volume.grid.to_canonical_orientation(), volume.grid.get_corners().mean(axis=0)
    axes = (canonical.affine[:3, :3] / canonical.spacing)[:, ::-1]
    transform = np.eye(4)
    transform[:3, :3] = Rotation.from_rotvec(axes @ rotation_degrees, degrees=True).as_matrix()
    transform[:3, 3] = centre - transform[:3, :3] @ centre
    rotated = Volume(volume.array, volume.grid.apply_transform(transform))
    grid = (
        volume.grid.change_spacing(np.minimum(volume.grid.spacing, 1.5)) if any(rotation_degrees[:2]) else volume.grid
    )
    grid = grid.crop(grid.find_enclosing_box(rotated.grid.get_corners()))
    return Volume(resample_volume(rotated, grid), grid)
