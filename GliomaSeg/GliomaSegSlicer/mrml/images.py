"""Conversions between MRML images (RAS) and the library's volumes (LPS)."""

from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from GliomaSegLib.imaging.grid import LPS_TO_RAS, Grid
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.image import check_size
from GliomaSegLib.utils.errors import InputError

KJI_TO_IJK = np.eye(4)[[2, 1, 0, 3]]
"""Converts a numpy index (KJI) to VTK's IJK, and is its own inverse."""


def get_image_grid(image: Any) -> Grid:
    """Return the grid of a vtkOrientedImageData, whose extent need not start at zero."""
    matrix = vtk.vtkMatrix4x4()
    image.GetImageToWorldMatrix(matrix)
    extent = np.reshape(image.GetExtent(), (3, 2))[::-1]
    affine = LPS_TO_RAS @ np.reshape(matrix.GetData(), (4, 4)) @ KJI_TO_IJK
    return Grid((0, 0, 0), affine).crop(tuple(slice(low, max(low, high + 1)) for low, high in extent))


def get_node_grid(node: Any) -> Grid:
    """Return the grid of a volume node that has voxels, without its parent transforms."""
    return get_image_grid(_create_oriented_image(node))


def _create_oriented_image(node: Any) -> Any:
    image, matrix = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
    image.ShallowCopy(node.GetImageData())
    node.GetIJKToRASMatrix(matrix)
    image.SetImageToWorldMatrix(matrix)
    return image


def image_to_volume(image: Any) -> Volume:
    """Return a volume that shares the memory of `image`."""
    grid, scalars = get_image_grid(image), image.GetPointData().GetScalars()
    if not scalars or not all(grid.shape):
        return Volume(np.zeros((1, 1, 1), np.uint8), Grid((1, 1, 1), grid.affine))
    return Volume(numpy_support.vtk_to_numpy(scalars).reshape(grid.shape), grid)


def volume_to_image(volume: Volume) -> Any:
    image = create_image_geometry(volume.grid)
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(volume.array.ravel(), deep=True))
    return image


def create_image_geometry(grid: Grid) -> Any:
    image = slicer.vtkOrientedImageData()
    image.SetDimensions(grid.shape[::-1])
    image.SetImageToWorldMatrix(create_ijk_to_ras_matrix(grid))
    return image


def create_ijk_to_ras_matrix(grid: Grid) -> Any:
    matrix = vtk.vtkMatrix4x4()
    matrix.DeepCopy((LPS_TO_RAS @ grid.affine @ KJI_TO_IJK).ravel().tolist())
    return matrix


def read_node(node: Any, reference: Any) -> Volume:
    """Return the voxels of `node`, with its parent transforms applied, in the local coordinates of `reference`."""
    data = node.GetImageData()
    if not data or data.GetNumberOfScalarComponents() != 1:
        raise InputError(f"'{node.GetName()}' is empty, or not a greyscale volume. Choose an MR scan.")
    image = _create_oriented_image(node)
    check_size(get_image_grid(image), f"'{node.GetName()}'")
    parents = node.GetParentTransformNode(), reference.GetParentTransformNode()
    transform, linear = vtk.vtkGeneralTransform(), vtk.vtkTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*parents, transform)
    if slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(transform, linear):
        volume = image_to_volume(image)
        return Volume(
            volume.array,
            volume.grid.apply_transform(LPS_TO_RAS @ np.reshape(linear.GetMatrix().GetData(), (4, 4)) @ LPS_TO_RAS),
        )
    warped = slicer.vtkOrientedImageData()
    warped.DeepCopy(image)
    slicer.vtkOrientedImageDataResample.TransformOrientedImage(warped, transform, False, False, True)
    return image_to_volume(warped)


def write_node(node: Any, volume: Volume) -> None:
    data = vtk.vtkImageData()
    data.SetDimensions(volume.grid.shape[::-1])
    data.GetPointData().SetScalars(numpy_support.numpy_to_vtk(volume.array.ravel(), deep=True))
    node.SetIJKToRASMatrix(create_ijk_to_ras_matrix(volume.grid))
    node.SetAndObserveImageData(data)
