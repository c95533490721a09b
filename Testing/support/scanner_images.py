"""The voxels and geometry of the series in a synthetic scanner export."""

import numpy as np
from scipy.spatial.transform import Rotation

from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume

PLANE_DIRECTIONS = {"tra": ((1, 0, 0), (0, 1, 0)), "cor": ((1, 0, 0), (0, 0, -1)), "sag": ((0, 1, 0), (0, 0, -1))}
"""The LPS directions of a row and of a column."""
OBLIQUE_ROTATION = Rotation.from_euler("xyz", (-9, 2, 3), degrees=True)
FIELD_OF_VIEW_MM = 220
MAXIMUM_VALUE = 4095
DECOY_FORMULAS = {
    "pd": lambda scan: 0.5 * scan("t1") + 0.4 * scan("t2"),
    "dwi": lambda scan: np.sqrt(scan("flair") * scan("t1")),
    "adc": lambda scan: scan("t2") ** 1.5,
    "dir": lambda scan: scan("flair") ** 2 - 0.6 * scan("t1"),
    "t2star": lambda scan: np.sqrt(scan("t2")) - 0.5 * np.abs(scan("t1ce") - scan("t1")),
    "angio": lambda scan: 0.2 * scan("t1ce") ** 3,
    "sub": lambda scan: scan("t1ce") - scan("t1"),
    "phase": lambda scan: 5 * scan("t2") % 2,
    "noise": lambda scan: 997 * scan("t1") % 0.05,
    "spine": lambda scan: np.tile(scan("t2")[:, ::4], (1, 4, 1))[:, : scan("t2").shape[1]],
}
"""Each takes a function that returns a mirrored scan with a median of 1."""


class SimulatedScanner:
    """Samples a study's `volumes` on the grids of a protocol's series, with `added_spacing_mm` along each axis."""

    def __init__(self, volumes, added_spacing_mm=0):
        self.volumes, self.added_spacing_mm, self.cache = volumes, added_spacing_mm, {}
        t1 = volumes["t1"]
        self.brain_points = t1.grid.index_to_lps(np.argwhere(t1.array[::3, ::3, ::3]) * 3.0)
        self.medians = {name: np.median(volume.array[volume.array > 0]) for name, volume in volumes.items()}
        self.mirror = np.diag([-1.0, 1, 1, 1])
        self.mirror[0, 3] = 2 * self.brain_points[:, 0].mean()

    def create_grid(self, geometry):
        """Return the grid of `geometry`, with the axes slice, row and column. Slices of over 2 mm are oblique."""
        row_direction, column_direction = PLANE_DIRECTIONS[geometry.plane]
        axes = np.array([np.cross(row_direction, column_direction), column_direction, row_direction], float)
        if geometry.slice_distance_mm > 2:
            axes = OBLIQUE_ROTATION.apply(axes)
        coordinates = self.brain_points @ axes.T
        centre = (coordinates.min(axis=0) + coordinates.max(axis=0)) / 2 @ axes + (0, 0, geometry.offset_mm)
        spacing = np.array([geometry.slice_distance_mm, geometry.pixel_mm, geometry.pixel_mm]) + self.added_spacing_mm
        extent = (geometry.coverage_mm or np.ptp(coordinates[:, 0]) + 12, FIELD_OF_VIEW_MM, FIELD_OF_VIEW_MM)
        shape = np.ceil(extent / spacing).astype(int)
        affine = np.eye(4)
        affine[:3, :3] = axes.T * spacing
        affine[:3, 3] = centre - affine[:3, :3] @ (shape - 1) / 2
        return Grid(tuple(shape.tolist()), affine)

    def acquire_volume(self, content, geometry):
        """Return the 12-bit volume of `content`, as the README of `protocols` defines it."""
        grid = self.create_grid(geometry)

        def sample_scan(name, is_mirrored=True):
            if (key := (name, is_mirrored, geometry)) not in self.cache:
                volume = self.volumes[name]
                source_grid = volume.grid.apply_transform(self.mirror) if is_mirrored else volume.grid
                if content == "spine":
                    source_grid = source_grid.apply_transform(
                        np.eye(4) + np.eye(4, k=1) * [0, 0, 0, geometry.offset_mm]
                    )
                array = resample_volume(Volume(volume.array, source_grid), grid) / np.float32(self.medians[name])
                self.cache[key] = np.maximum(array, 0).astype(np.float16)
            return self.cache[key].astype(np.float32)

        name, _, artifact = content.partition("+")
        if name in DECOY_FORMULAS:
            array = DECOY_FORMULAS[name](sample_scan)
        else:
            array = sample_scan(name.lower(), is_mirrored=name.islower())
        if artifact == "motion":
            array = 0.7 * array + 0.3 * np.roll(array, grid.shape[2] // 20, axis=2)
        return Volume(np.clip(500 * array, 0, MAXIMUM_VALUE).round().astype(np.uint16), grid)
