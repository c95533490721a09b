"""Accuracy on validation cases with simulated clinical acquisitions: python -m Testing.benchmarks.clinical [missing]"""

import sys
from collections import defaultdict

import numpy as np

from GliomaSegLib import segment
from GliomaSegLib.core.labels import NESTED_REGIONS
from GliomaSegLib.core.sequences import SEQUENCES
from GliomaSegLib.imaging.volume import Volume
from Testing.benchmarks.common import DATA_DIRECTORY, format_table, iterate_cases, publish_tables, segment_volumes
from Testing.support.studies import (
    apply_gain,
    compute_region_dice,
    compute_registration_error,
    sample_rigid_transform,
    simulate_rescan,
)

T1, T1CE, T2, FLAIR = SEQUENCES
MISSING_SEQUENCE_SETS = [[T1], [T2], [FLAIR], [T1, T2], [T1, FLAIR], [T1CE], [T1, T1CE], [T1CE, T2], [T1CE, FLAIR]]


def simulate_bias_field(volume, rng):
    """Return `volume` times a smooth bias field that varies by about ±30% across the brain."""
    direction = rng.normal(size=3)
    z, y, x = (
        slope * (np.arange(length) - length / 2) / 70
        for slope, length in zip(direction / np.linalg.norm(direction), volume.grid.shape, strict=True)
    )
    return Volume((volume.array * np.exp(0.3 * (z[:, None, None] + y[:, None] + x))).astype(np.float32), volume.grid)


def publish_missing_sequences():
    scores, volume_changes = defaultdict(list), defaultdict(list)
    for _, volumes, reference in iterate_cases():
        complete_ml = segment_volumes(volumes).volumes_ml["WT"]
        for missing in MISSING_SEQUENCE_SETS:
            result = segment_volumes(
                {sequence: volume for sequence, volume in volumes.items() if sequence not in missing},
                override_checks=True,
            )
            dices = compute_region_dice(result.labels, reference)[: 1 if T1CE in missing else 3]
            title = " and ".join(sequence.display_name for sequence in missing)
            scores[title].append(dices)
            volume_changes[title].append(abs(result.volumes_ml["WT"] / complete_ml - 1))
    rows = [
        [title, *[*np.mean(dices, axis=0), "", ""][:3], f"{np.mean(volume_changes[title]):.1%}"]
        for title, dices in scores.items()
    ]
    header = ["Missing", "WT", "TC", "ET", "Mean absolute change in WT volume"]
    publish_tables("validation.md", missing=format_table(header, rows))


def publish_conditions():
    rng, scores, rejected_counts, errors = np.random.default_rng(0), defaultdict(list), defaultdict(int), []
    for index, (_, volumes, reference) in enumerate(iterate_cases()):
        motions = {
            sequence: sample_rigid_transform(rng, reference.grid.get_corners().mean(axis=0))
            for sequence in (T1, T2, FLAIR)
        }
        planes = dict(zip(motions, rng.permutation(3), strict=True))
        moved = volumes | {
            sequence: simulate_rescan(volumes[sequence], motion, planes[sequence], rng.uniform(3, 5))
            for sequence, motion in motions.items()
        }
        biased = {sequence: simulate_bias_field(volume, rng) for sequence, volume in volumes.items()}
        gains = (0.6, 1.7) if index % 2 else (1.7, 0.6)
        studies = {
            "Unmodified": (volumes, {}),
            "Unmodified, with N4": (volumes, {"bias_correction": True}),
            "T1, T2 and FLAIR moved, in 3-5 mm slices": (moved, {}),
            "A gain of 0.6 to 1.7": (
                {name: apply_gain(volume, index % 3, *gains) for name, volume in volumes.items()},
                {},
            ),
            "A different field in each sequence": (biased, {}),
        }
        for row, (study, options) in studies.items():
            result = segment_volumes(study, override_checks=True, **options)
            rejected_counts[row] += bool(result.record.overridden_checks)
            scores[row].append(compute_region_dice(result.labels, reference))
            if study is moved:
                errors += [
                    compute_registration_error(result.record.preprocessing_steps, sequence, motion, volumes[sequence])
                    for sequence, motion in motions.items()
                ]
    rows = [[row, *np.mean(dices, axis=0), np.mean(dices), rejected_counts[row]] for row, dices in scores.items()]
    raw = segment(DATA_DIRECTORY / "clinical/TCGA-FG-6692")
    volumes = " / ".join(f"{raw.volumes_ml[region]:.1f}" for region in NESTED_REGIONS)
    measures = [
        ["Registration error of the moved scans", f"Median {np.median(errors):.2f} mm, largest {max(errors):.2f} mm"],
        ["The raw study, WT / TC / ET", f"{volumes} mL"],
    ]
    publish_tables(
        "validation.md",
        conditions=format_table(["Study", "WT", "TC", "ET", "Mean", "Refused"], rows),
        preparation=format_table(["Measure", "Result"], measures),
    )


if __name__ == "__main__":
    publish_missing_sequences() if sys.argv[1:] == ["missing"] else publish_conditions()
