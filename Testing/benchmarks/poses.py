"""One study in five poses: how far its sum of products and its volumes move. Rewrites a table of docs/follow-up.md."""

from argparse import ArgumentParser
from dataclasses import replace
from functools import partial

import numpy as np

from GliomaSegLib.analysis.followup.assessment import assess_visits
from GliomaSegLib.analysis.lesion_shape import BORDER_LEVEL, compute_shape_field
from GliomaSegLib.analysis.lesions import measure_lesions, sum_target_products
from GliomaSegLib.core.labels import LABEL_SCHEMA, NESTED_REGIONS, Label
from GliomaSegLib.datasets.labelled_cases import find_labelled_cases
from GliomaSegLib.imaging.bounding_box import find_bounding_box
from GliomaSegLib.imaging.intensity import normalize_intensity
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.review_layers import quantize_image
from Testing.benchmarks.common import DATA_DIRECTORY, format_table, publish_tables, segment_volumes
from Testing.support.lesions import draw_result
from Testing.support.studies import get_volumes, sample_rigid_transform

POSE_COUNT, MAX_DEGREES, MAX_SHIFT_MM = 5, 15, 10
LIMITS_PERCENT = {
    "Sum of products, each study on its own": 3,
    "Sum of products, in a follow-up": 3,
    **{f"{region} volume": 2 for region in NESTED_REGIONS},
}


def move_volume(volume, transform, nearest=False):
    """Return `volume` after `transform`, on its own lattice, cropped to its nonzero voxels with a margin."""
    volume = volume.crop(find_bounding_box(volume.array, margin=4))
    moved = Volume(volume.array, volume.grid.apply_transform(transform))
    grid = volume.grid.crop(volume.grid.find_enclosing_box(moved.grid.get_corners()))
    return Volume(resample_volume(moved, grid, nearest=nearest), grid)


def create_reference_result(volumes, labels):
    """Return a result with the reference `labels`. Its scan only serves registration, which works at 2 mm."""
    scan = volumes["t1ce"]
    grid = scan.grid.to_canonical_orientation()
    brain = Volume(resample_volume(scan, grid) != 0, grid)
    image = Volume(quantize_image(normalize_intensity(resample_volume(scan, grid), brain.array)), grid)
    coarse_grid = grid.change_spacing(2.0)
    layers = {"brain": brain, "t1ce": Volume(resample_volume(image, coarse_grid), coarse_grid)}
    return replace(draw_result(), labels=Volume(resample_volume(labels, grid), grid), layers=layers)


def move_result(result, transform):
    """Return `result` as if its tumour, a smooth shape, had been sampled after `transform`."""
    tumour = result.labels.crop(find_bounding_box(result.labels.array, margin=2))
    grid = move_volume(tumour, transform, nearest=True).grid
    array = np.zeros(grid.shape, np.uint8)
    for mask, label in zip(LABEL_SCHEMA.compute_masks(tumour.array), (Label.ED, Label.NCR, Label.ET), strict=True):
        field = compute_shape_field(Volume(mask, tumour.grid))
        array[resample_volume(Volume(field.array, field.grid.apply_transform(transform)), grid) > BORDER_LEVEL] = label
    layers = {name: move_volume(result.layers[name], transform, name == "brain") for name in ("brain", "t1ce")}
    return replace(result, labels=Volume(array, grid), layers=layers)


def segment_pose(volumes, transform):
    """All scans get one grid, and the brain keeps its size: interpolation would otherwise add a faint rim."""
    reference = next(iter(volumes.values()))
    brain = move_volume(Volume(reference.array != 0, reference.grid), transform, nearest=True)
    moved = {name: Volume(volume.array, volume.grid.apply_transform(transform)) for name, volume in volumes.items()}
    return segment_volumes(
        {name: Volume(resample_volume(volume, brain.grid) * brain.array, brain.grid) for name, volume in moved.items()}
    )


def compute_deviations(results):
    """Return, for each of `LIMITS_PERCENT`, the largest deviation in percent from the median of `results`."""
    timepoints = assess_visits([result.mark_reviewed() for result in results]).timepoints
    values = np.array(
        [
            [
                sum_target_products(measure_lesions(result)),
                timepoint.sum_of_products_mm2,
                *(result.volumes_ml[region] for region in NESTED_REGIONS),
            ]
            for result, timepoint in zip(results, timepoints, strict=True)
        ]
    )
    medians = np.median(values, axis=0)
    scales = np.where(medians > 0, medians, values.max(axis=0))  # a value that is 0 in most poses deviates by 100%
    return 100 * np.abs(values - medians).max(axis=0) / np.where(scales > 0, scales, np.nan), values, timepoints


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--segment", action="store_true", help="move the scans and segment each pose, not the mask")
    parser.add_argument("--cases", nargs="+", help="run only these cases, and leave the docs as they are")
    arguments, rows, false_count = parser.parse_args(), [], 0
    for case in find_labelled_cases(DATA_DIRECTORY / "validation"):
        if arguments.cases and case.name not in arguments.cases:
            continue
        volumes = get_volumes(case.get_sources().read())
        result = create_reference_result(volumes, case.read_labels())
        rng, centre = np.random.default_rng(0), result.labels.grid.get_corners().mean(axis=0)
        transforms = [sample_rigid_transform(rng, centre, MAX_DEGREES, MAX_SHIFT_MM) for _ in range(POSE_COUNT)]
        create_pose = partial(segment_pose, volumes) if arguments.segment else partial(move_result, result)
        results = [create_pose(transforms[0])]
        if not any(sum_target_products(measure_lesions(candidate)) for candidate in (results[0], result)):
            continue
        results += map(create_pose, transforms[1:])
        deviations, values, timepoints = compute_deviations(results)
        criteria = {met.text for timepoint in timepoints for met in timepoint.thresholds}
        new_counts = [timepoint.new_lesion_count for timepoint in timepoints]
        print(case.name, *values.T[:2].round(), deviations.round(1), "new lesions:", new_counts, criteria)
        false_count += bool(criteria)
        rows.append(deviations)
    if not rows:
        raise SystemExit("No case has a target.")
    table = []
    for (title, limit), column in zip(LIMITS_PERCENT.items(), np.transpose(rows), strict=True):
        column = column[~np.isnan(column)]
        within = f"{np.sum(column <= limit)} of {len(column)} within {limit}%"
        table.append([title, within, f"{np.median(column):.1f}%", f"{column.max():.1f}%"])
    table.append(["No imaging threshold is met", f"{len(rows) - false_count} of {len(rows)}", "", ""])
    text = format_table(
        ["Scans moved and segmented" if arguments.segment else "Reference masks moved", "Cases", "Median", "Largest"],
        table,
    )
    if arguments.cases:
        print(text)
    else:
        publish_tables("follow-up.md", **{"segmented_poses" if arguments.segment else "mask_poses": text})


if __name__ == "__main__":
    main()
