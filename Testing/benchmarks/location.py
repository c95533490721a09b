"""Writes the report page's tables on location: python -m Testing.benchmarks.location"""

import numpy as np
import SimpleITK as sitk

from GliomaSegLib.analysis.lesions import measure_lesions
from GliomaSegLib.analysis.location import get_anatomy, get_mass_mask, locate_lesions
from GliomaSegLib.core.brain_regions import BrainRegion
from GliomaSegLib.core.sequences import SEQUENCES, SequenceName
from GliomaSegLib.imaging.bounding_box import find_bounding_box
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.intensity import normalize_intensity
from GliomaSegLib.imaging.resampling import resample_volume, to_sitk_image
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.review_layers import dequantize_image, quantize_image
from GliomaSegLib.training.location_atlas import LocationAtlas
from Testing.benchmarks.common import DATA_DIRECTORY, format_table, iterate_cases, publish_tables
from Testing.support.studies import create_mask_result

SHIFT_CONDITIONS = (*((shift_mm, SEQUENCES) for shift_mm in (0, 3, 6, 9, 12)), (9, (SequenceName.FLAIR,)))
"""Each synthetic shift in mm, and the sequences that the network reads."""


def create_result(volumes, labels):
    """Return a result with `labels` and the layers of the skull-stripped `volumes`, without segmenting."""
    t1 = volumes[SequenceName.T1]
    grid = t1.grid.crop(find_bounding_box(t1.array != 0, margin=4)).to_canonical_orientation()
    brain = resample_volume(t1, grid) != 0
    layers = {
        sequence: Volume(quantize_image(normalize_intensity(resample_volume(volume, grid), brain)), grid)
        for sequence, volume in volumes.items()
    }
    layers["brain"] = Volume(brain.astype(np.uint8), grid)
    return create_mask_result(Volume(resample_volume(labels, grid), grid), layers, list(volumes))


def register_atlas(atlas, result):
    """Return the atlas's regions on the grid of `result`, by ITK's affine and diffeomorphic demons registration.

    It shares no code with the registration that makes the training targets.
    """
    t1, atlas_grid = result.layers["t1"], Grid.create_canonical(atlas.t1.shape)

    def convert_image(array, grid):
        signal = ((array.clip(-3, 2) + 4) * (array != 0)).astype(np.float32)
        return sitk.BinShrink(to_sitk_image(Volume(signal, grid)), [2] * 3)

    fixed, moving = convert_image(dequantize_image(t1.array), t1.grid), convert_image(atlas.t1, atlas_grid)
    labels = to_sitk_image(result.labels)
    is_healthy = sitk.Resample(labels == 0, fixed, interpolator=sitk.sitkNearestNeighbor)
    affine = sitk.CenteredTransformInitializer(fixed, moving, sitk.AffineTransform(3))
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMeanSquares()
    method.SetMetricFixedMask(is_healthy)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(2, 0.01, 60)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([4, 3])
    method.SetSmoothingSigmasPerLevel([4, 2])
    method.SetInitialTransform(affine)
    method.Execute(fixed, moving)
    moving = sitk.HistogramMatching(sitk.Resample(moving, fixed, affine), fixed)
    # The tumour is filled with the atlas, so that it exerts no force.
    fixed = sitk.Mask(fixed, is_healthy) + sitk.MaskNegated(moving, is_healthy)
    field = sitk.Image(fixed.GetSize(), sitk.sitkVectorFloat64)
    field.CopyInformation(fixed)
    for factor, iteration_count in ((4, 40), (2, 30), (1, 10)):
        level_fixed, level_moving = (sitk.BinShrink(image, [factor] * 3) for image in (fixed, moving))
        demons = sitk.DiffeomorphicDemonsRegistrationFilter()
        demons.SetNumberOfIterations(iteration_count)
        demons.SetStandardDeviations(1.5)
        field = demons.Execute(level_fixed, level_moving, sitk.Resample(field, level_fixed))
    transform = sitk.CompositeTransform([affine, sitk.DisplacementFieldTransform(field)])
    regions = sitk.Resample(
        to_sitk_image(Volume(atlas.regions, atlas_grid)), labels, transform, sitk.sitkNearestNeighbor
    )
    return Volume(sitk.GetArrayFromImage(regions), result.labels.grid)


def compare_regions(location, mask, regions):
    """Return whether the main lobe agrees with `regions`, and the largest difference of any listed fraction."""
    values = resample_volume(regions, mask.grid)[mask.array]
    expected = dict(zip(BrainRegion, np.bincount(values, minlength=len(BrainRegion)) / len(values), strict=True))
    difference = max(abs(fraction - expected[region]) for region, fraction in location.region_fractions.items())
    return location.main_lobe == max(expected, key=expected.get), difference


def mirror_hemisphere(result):
    """Return `result` with a hemisphere mirrored that has under 0.1 mL of tumour, or None if neither has."""
    midline, width = round(np.nonzero(result.layers["brain"].array)[2].mean()), result.labels.grid.shape[2]
    for half in (np.arange(midline), np.arange(width - 1, midline - 1, -1)):
        if np.count_nonzero(result.labels.array[..., half]) < 100:
            columns = np.concatenate([half, half[::-1]])
            grid = Grid.create_canonical((*result.labels.grid.shape[:2], len(columns)))
            layers = {name: Volume(layer.array.take(columns, axis=2), grid) for name, layer in result.layers.items()}
            return create_mask_result(Volume(np.zeros(grid.shape, np.uint8), grid), layers)
    return None


def shift_midline(result, leftward_mm, sequences):
    """Return the symmetric `result` with its midline bowed by `leftward_mm` at the septum, and its outline fixed.

    Each left-right line is stretched piecewise linearly, unlike any deformation in training.
    """
    brain = result.layers["brain"].array != 0
    width = brain.shape[2]
    midline = (width - 1) / 2
    centre = np.argwhere(brain).mean(axis=0)[:2] + np.array((5, -10))
    radius = np.hypot(*((np.moveaxis(np.indices(brain.shape[:2]), 0, -1) - centre) / (60, 68)).T).T
    half_widths = np.maximum(brain.sum(axis=2) / 2, 30)[..., None]
    shifts = (leftward_mm * np.cos(np.pi / 2 * radius.clip(max=1)) ** 2)[..., None]
    x = np.arange(width) - midline
    weights = np.minimum((half_widths + x) / (half_widths + shifts), (half_widths - x) / (half_widths - shifts))
    source = np.arange(width) - shifts * weights.clip(min=0) * brain
    low = source.astype(int).clip(0, width - 2)

    def warp_layer(layer):
        first, second = (np.take_along_axis(layer.array, low + step, 2).astype(np.float32) for step in (0, 1))
        return Volume(
            ((first + (source - low) * (second - first)).round() * brain).astype(layer.array.dtype), layer.grid
        )

    layers = {sequence: warp_layer(result.layers[sequence]) for sequence in sequences}
    return create_mask_result(result.labels, layers | {"brain": Volume(brain, result.labels.grid)}, list(layers))


def main():
    atlas = LocationAtlas.read(DATA_DIRECTORY / "atlas")
    comparisons = {"Largest lesion": [], "Whole tumour": []}
    errors = {condition: [] for condition in SHIFT_CONDITIONS}
    for index, (name, volumes, reference) in enumerate(iterate_cases()):
        result = create_result(volumes, reference)
        lesions, regions = measure_lesions(result), register_atlas(atlas, result)
        location = locate_lesions(result, lesions)
        mass, tumour = get_mass_mask(lesions[0], result.labels), Volume(result.labels.array > 0, result.labels.grid)
        comparisons["Largest lesion"].append(compare_regions(location.lesions[0], mass, regions))
        comparisons["Whole tumour"].append(compare_regions(location.whole_tumour, tumour, regions))
        print(name, location.lesions[0].regions_text, [values[-1] for values in comparisons.values()])
        if healthy := mirror_hemisphere(result):
            for shift_mm, sequences in SHIFT_CONDITIONS:
                leftward_mm = shift_mm * (-1) ** index
                estimate = get_anatomy(shift_midline(healthy, leftward_mm, sequences)).midline_shift
                errors[shift_mm, sequences].append(abs(estimate.leftward_mm - leftward_mm))
    lobe_rows = [
        [
            name,
            f"{sum(agrees for agrees, _ in values)} of {len(values)}",
            "{:.0f} / {:.0f} points".format(*100 * np.percentile([value for _, value in values], (50, 100))),
        ]
        for name, values in comparisons.items()
    ]
    shift_rows = [
        [
            f"{shift_mm} mm" + ", FLAIR only" * (sequences != SEQUENCES),
            len(values),
            f"{np.mean(values):.1f} mm",
            f"{max(values):.1f} mm",
        ]
        for (shift_mm, sequences), values in errors.items()
    ]
    publish_tables(
        "report.md",
        lobes=format_table(
            ["Tissue", "Same main lobe", "Largest difference of a share, median / worst case"], lobe_rows
        ),
        shift=format_table(["Synthetic shift", "Brains", "Mean error", "Largest error"], shift_rows),
    )


if __name__ == "__main__":
    main()
