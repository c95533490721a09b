"""Pose, brain masks and mirroring on raw heads: python -m Testing.benchmarks.raw_heads"""

from collections import defaultdict

import numpy as np

from GliomaSegLib import ContentError, InputError
from GliomaSegLib.imaging.overlap import compute_dice
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.source_discovery import find_sources
from GliomaSegLib.preprocessing.preprocessor import preprocess_study
from Testing.benchmarks.common import (
    DATA_DIRECTORY,
    format_interval,
    format_table,
    iterate_cases,
    publish_tables,
    segment_volumes,
)
from Testing.support.rotation import rotate_head
from Testing.support.studies import create_study, get_volumes

ROTATIONS = {f"{degrees}° axial": (0, 0, degrees) for degrees in (30, 60, 90, 180)} | {"40° pitch": (40, 0, 0)}
MAX_VOLUME_CHANGE = 0.1


def segment_head(volumes):
    """Return the result and the scans that it used. A T1ce that is refused for lack of contrast is left out."""
    try:
        return segment_volumes(volumes), volumes
    except ContentError as error:
        print(error)
        if [failure.id for failure in error.failures] != ["no_contrast:t1ce"]:
            raise
    return segment_head({name: volume for name, volume in volumes.items() if name != "t1ce"})


def compute_volume_change(volumes, rotation, upright_ml):
    """Return the relative change in WT, or NaN if the rotated study is refused."""
    try:
        result = segment_volumes({name: rotate_head(volume, rotation) for name, volume in volumes.items()})
    except InputError as error:
        print(error)
        return np.nan
    return result.volumes_ml["WT"] / upright_ml - 1


def is_mirrored_flair_refused(volumes):
    prepared = preprocess_study(
        create_study(volumes | {"flair": Volume(volumes["flair"].array[:, :, ::-1], volumes["flair"].grid)})
    )
    return bool(prepared.mirrored_sequences or prepared.mismatched_sequences), bool(prepared.mirrored_sequences)


def main():
    raw_study = ("raw study", get_volumes(find_sources(DATA_DIRECTORY / "clinical/TCGA-FG-6692").read()), None)
    changes, coverage, scores, mirrored = defaultdict(list), [], [], []
    for name, volumes, reference in [raw_study, *iterate_cases("lgg_validation")]:
        result, volumes = segment_head(volumes)
        for title, rotation in ROTATIONS.items():
            changes[title].append(compute_volume_change(volumes, rotation, result.volumes_ml["WT"]))
        if reference:
            tumour = reference.array > 0
            coverage.append(resample_volume(result.layers["brain"], reference.grid, nearest=True)[tumour].mean())
            scores.append(compute_dice(resample_volume(result.labels, reference.grid, nearest=True) > 0, tumour))
            mirrored.append(is_mirrored_flair_refused(volumes))
        print(name, np.round([values[-1] for values in changes.values()], 3), coverage[-1:], scores[-1:], mirrored[-1:])
    rows = [
        [title, np.sum(errors <= MAX_VOLUME_CHANGE), np.isnan(errors).sum(), f"{np.nanmax(errors):.1%}"]
        for title, errors in ((title, np.abs(values)) for title, values in changes.items())
    ]
    refused_count, named_count = np.sum(mirrored, axis=0)
    measures = {
        "WT Dice, with its 95% interval": f"{np.mean(scores):.3f} ({format_interval(scores)})",
        "Reference tumour inside the brain mask": f"Mean {np.mean(coverage):.1%}, least {min(coverage):.1%}",
        "Mirrored FLAIR": f"Refused in {refused_count} of {len(mirrored)}, as mirrored in {named_count}",
    }
    publish_tables(
        "validation.md",
        rotations=format_table(["Rotation", "WT within 10% of upright", "Refused", "Largest change"], rows),
        raw_heads=format_table(["Measure", "Result"], measures.items()),
    )


if __name__ == "__main__":
    main()
