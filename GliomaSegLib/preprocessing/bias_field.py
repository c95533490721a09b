"""N4 bias correction."""

import numpy as np

from ..imaging.itk import sitk

SHRINK_FACTOR = 4


def correct_bias_field(image: np.ndarray, is_covered: np.ndarray) -> np.ndarray:
    """Return the 1 mm `image` divided by the field that N4 estimates from its positive voxels in `is_covered`."""
    itk_image = sitk.GetImageFromArray(image.astype(np.float32))
    mask = sitk.GetImageFromArray((is_covered & (image > 0)).view(np.uint8))
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetMaximumNumberOfIterations([20, 20])  # a finer field would remove the contrast of a large tumour
    n4.Execute(sitk.Shrink(itk_image, [SHRINK_FACTOR] * 3), sitk.Shrink(mask, [SHRINK_FACTOR] * 3))
    return image / np.exp(sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(itk_image)))
