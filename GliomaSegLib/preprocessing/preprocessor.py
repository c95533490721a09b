"""From the scans to the networks' input: aligned, upright, at 1 mm, without skull, normalized."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..core.findings import Finding, FindingKind
from ..core.provenance import PreprocessingStep, StepKind
from ..core.sequences import ANATOMY_PREFERENCE, FLUID_PREFERENCE, SEQUENCES, SequenceName, select_sequence
from ..core.study import Study
from ..imaging.bounding_box import align_bounding_box, find_bounding_box
from ..imaging.grid import Grid
from ..imaging.intensity import normalize_intensity
from ..imaging.morphology import fill_holes
from ..imaging.resampling import compensate_blur, crop_to_grid, is_same_lattice, resample_volume
from ..imaging.similarity import group_by_similarity
from ..imaging.volume import Volume
from ..models.backend import NETWORK_STRIDE
from ..utils.errors import InputError
from ..utils.progress import ProgressCallback, ignore_progress
from ..utils.threads import map_in_threads
from .bias_field import correct_bias_field
from .brain_extraction import is_skull_stripped, remove_background, remove_padding
from .coregistration import coregister_interiors, coregister_sequences, group_in_any_plane
from .coverage import Coverage
from .mirroring import UNAMBIGUOUS_SIMILARITY, find_mirrored_sequences
from .pose import SOURCE_SPACING_MM, Pose, estimate_pose, estimate_stripped_pose
from .scan_merging import is_covering_brain, merge_heads, merge_outlines
from .shading import find_strong_shading
from .skull_stripping import find_brain_grid, strip_skull
from .surface_lesions import extend_over_lesions
from .working_grid import (
    MAX_TILT_DEGREES,
    compute_angle_degrees,
    create_head_grid,
    create_posed_grid,
    create_working_grid,
    get_axes,
)

MIN_BRAIN_ML = 100
MAX_USUAL_ROTATION_DEGREES = 45


@dataclass
class PreprocessedStudy:
    images: np.ndarray
    """The four normalized sequences on `grid`; zero outside the brain, and wherever a sequence is missing."""
    grid: Grid
    """At 1 mm along the head's superior, posterior and left axes, cropped to the brain, in the reference's space."""
    brain: np.ndarray
    coverage: dict[SequenceName, Coverage]
    """Of each sequence that the study has."""
    steps: list[PreprocessingStep]
    mismatched_sequences: list[SequenceName]
    """The sequences that do not show the others' anatomy, even after registration."""
    mirrored_sequences: list[SequenceName]
    expected_brain: Volume | None
    """An estimate of the brain that is independent of `brain`. None if `brain` is the outline of stripped scans."""
    findings: list[Finding] = field(default_factory=list)


def preprocess_study(
    study: Study, *, bias_correction: bool = False, progress: ProgressCallback = ignore_progress
) -> PreprocessedStudy:
    progress("Preparing the scans")
    preprocessor = _Preprocessor(study, bias_correction, progress)
    grids = [volume.grid for volume in preprocessor.volumes.values()]
    grid, preprocessed = create_working_grid(grids), None
    if preprocessor.is_stripped[study.reference]:
        # The pose is estimated from the normalized brain. It rarely changes `grid`.
        preprocessed = preprocessor.run(grid, None)
        pose = estimate_stripped_pose(
            Volume(preprocessed.images[SequenceName(study.reference).channel], preprocessed.grid)
        )
    else:
        progress("Finding the head's pose")
        pose = _estimate_head_pose(preprocessor.volumes)
    # Skull stripping is sensitive to the pose, so a raw head is always turned fully upright.
    max_tilt_degrees = MAX_TILT_DEGREES if preprocessed else 0
    posed_grid = None if pose.axes is None else create_posed_grid(grids, pose.axes, pose.centre, max_tilt_degrees)
    if posed_grid is None:
        return preprocessed or preprocessor.run(grid, pose)
    degrees = round(compute_angle_degrees(get_axes(grid), get_axes(posed_grid)))
    preprocessor.steps.append(PreprocessingStep(StepKind.REORIENTATION, rotation_degrees=degrees))
    leaves_lattice = pose.axes is not None and np.allclose(get_axes(posed_grid), pose.axes, atol=1e-4)
    preprocessed = preprocessor.run(posed_grid, pose, follows_head=leaves_lattice)
    if degrees > MAX_USUAL_ROTATION_DEGREES:
        message = f"The head lies rotated by {degrees}° against the scan's header. Sides are named by the anatomy."
        preprocessed.findings.append(Finding(FindingKind.ROTATED_HEAD, message))
    return preprocessed


def _estimate_head_pose(volumes: Mapping[SequenceName, Volume]) -> Pose:
    grid = create_working_grid([volume.grid for volume in volumes.values()], SOURCE_SPACING_MM)
    return estimate_pose(
        Volume(merge_heads({name: resample_volume(volume, grid) for name, volume in volumes.items()}), grid)
    )


class _Preprocessor:
    """Aligns a study's scans once. `run` does the steps that depend on the working grid."""

    def __init__(self, study: Study, bias_correction: bool, progress: ProgressCallback) -> None:
        self.study, self.bias_correction, self.progress = study, bias_correction, progress
        sequences = sorted(map(SequenceName, study.scans), key=lambda sequence: sequence != study.reference)
        cleaned = map_in_threads(lambda _, scan: _clean_scan(scan.volume), {s: study.scans[s] for s in sequences})
        volumes = {sequence: volume for sequence, (volume, _) in cleaned.items()}
        self.is_stripped = {sequence: is_stripped for sequence, (_, is_stripped) in cleaned.items()}
        self.steps = coregister_sequences(volumes, self.is_stripped, progress)
        self.volumes = {sequence: _crop_to_content(volume) for sequence, volume in volumes.items()}

    def run(self, grid: Grid, pose: Pose | None, *, follows_head: bool = False) -> PreprocessedStudy:
        """With `follows_head`, the upright `grid` only serves to find the brain, which then defines the grid."""
        study, steps = self.study, list(self.steps)
        mask, grid = self._find_brain_mask(grid, pose, steps)
        if follows_head:
            grid = create_head_grid(mask or self._merge_stripped_outlines(grid))
        if resampled := [name for name, volume in self.volumes.items() if not is_same_lattice(volume.grid, grid)]:
            self.progress("Resampling the scans")
            steps.append(PreprocessingStep(StepKind.RESAMPLING, tuple(resampled)))
        arrays = map_in_threads(lambda name, volume: _resample_scan(volume, grid, self.is_stripped[name]), self.volumes)
        brain, expected_brain = self._find_brain(arrays, grid, pose, mask)
        box = find_bounding_box(brain)
        if box is None or np.count_nonzero(brain) < MIN_BRAIN_ML * 1000:
            name = "supplied brain mask" if study.brain_mask else study.describe_scan(study.reference)
            raise InputError(f"The {name} shows under {MIN_BRAIN_ML} mL of brain. Check its voxel size and coverage.")
        box = align_bounding_box(box, NETWORK_STRIDE, grid.shape) if follows_head else box
        brain, grid = brain[box], grid.crop(box)
        images = self._normalize_images({name: array[box] for name, array in arrays.items()}, brain, steps)
        channels = {sequence: images[sequence.channel] for sequence in arrays}
        groups = group_by_similarity(channels, UNAMBIGUOUS_SIMILARITY)
        mirrored = find_mirrored_sequences(groups, self.volumes, channels, grid)
        registered = {step.sequences[0] for step in steps if step.kind == StepKind.REGISTRATION}
        if len(groups) > 1 and not mirrored:
            groups = group_by_similarity(channels) if registered else group_in_any_plane(channels)
        if len(groups) > 1 and not mirrored:
            self.progress("Aligning the sequences")
            moving = [name for group in groups if study.reference not in group for name in sorted(group - registered)]
            steps += coregister_interiors(channels, study.reference, moving, grid)
            groups = group_by_similarity(channels)
        mismatched = [name for name in SEQUENCES if name in study.scans and name not in groups[0] and not mirrored]
        coverage = {
            sequence: Coverage.from_volume(self.volumes[sequence]) for sequence in SEQUENCES if sequence in study.scans
        }
        return PreprocessedStudy(
            images=images,
            grid=grid,
            brain=brain,
            coverage=coverage,
            steps=steps,
            mismatched_sequences=mismatched,
            mirrored_sequences=mirrored,
            expected_brain=expected_brain,
        )

    def _merge_stripped_outlines(self, grid: Grid) -> Volume:
        scans = [volume for name, volume in self.volumes.items() if self.is_stripped[name]]
        return Volume(np.logical_or.reduce([_resample_mask(scan.array != 0, scan.grid, grid) for scan in scans]), grid)

    def _find_brain_mask(
        self, grid: Grid, pose: Pose | None, steps: list[PreprocessingStep]
    ) -> tuple[Volume | None, Grid]:
        """Return the supplied or extracted mask, or None for stripped scans, and the part of `grid` around it."""
        if supplied := self.study.brain_mask:  # a mask of healthy tissue excludes the tumour and the ventricles
            steps.append(PreprocessingStep(StepKind.SUPPLIED_BRAIN_MASK))
            return Volume(fill_holes(_resample_mask(supplied.array > 0, supplied.grid, grid)), grid), grid
        if self.is_stripped[self.study.reference]:
            return None, grid
        assert pose
        self.progress("Removing the skull")
        sequence = select_sequence(ANATOMY_PREFERENCE, self.volumes)
        brain_grid = None if pose.axes is None else find_brain_grid(grid, pose.brain_probability)
        grid = brain_grid or grid
        is_enough = brain_grid and is_covering_brain(self.volumes[sequence], pose.brain_probability)
        volumes = {sequence: self.volumes[sequence]} if is_enough else self.volumes
        head = merge_heads(map_in_threads(lambda _, volume: resample_volume(volume, grid), volumes))
        steps.append(PreprocessingStep(StepKind.SKULL_STRIPPING, (sequence,)))
        return Volume(strip_skull(head, self.study.describe_scan(sequence), is_cropped=bool(brain_grid)), grid), grid

    def _find_brain(
        self, arrays: Mapping[SequenceName, np.ndarray], grid: Grid, pose: Pose | None, mask: Volume | None
    ) -> tuple[np.ndarray, Volume | None]:
        """Return `PreprocessedStudy.brain` on `grid`, and `expected_brain`."""
        expected = pose.brain_probability if pose else None
        if self.is_stripped[self.study.reference]:
            is_exact = all(is_same_lattice(volume.grid, grid) for volume in self.volumes.values())
            outline = merge_outlines([array for name, array in arrays.items() if self.is_stripped[name]], is_exact)
            if not mask:
                return outline, None
            expected = Volume(outline, grid)
        assert mask
        brain = resample_volume(mask, grid) > 0.5
        return extend_over_lesions(brain, arrays[select_sequence(FLUID_PREFERENCE, arrays)]), expected

    def _normalize_images(
        self, arrays: Mapping[SequenceName, np.ndarray], brain: np.ndarray, steps: list[PreprocessingStep]
    ) -> np.ndarray:
        self.progress("Normalizing the scans")
        images = np.zeros((len(SEQUENCES), *brain.shape), np.float32)
        if shadings := find_strong_shading(arrays, brain):
            steps.append(PreprocessingStep(StepKind.SHADING_CORRECTION, tuple(shadings)))
        if self.bias_correction:
            self.progress("Correcting bias fields")
            steps.append(PreprocessingStep(StepKind.BIAS_CORRECTION, tuple(arrays)))

        def normalize_image(sequence: SequenceName, image: np.ndarray) -> None:
            is_covered = brain & (image != 0)
            if np.count_nonzero(is_covered) < MIN_BRAIN_ML * 1000:
                raise InputError(
                    f"The {self.study.describe_scan(sequence)} hardly covers the brain: it is too small, or its "
                    "registration failed. Choose another scan, or leave it out."
                )
            image = shadings[sequence].correct_image(image) if sequence in shadings else image
            image = correct_bias_field(image, is_covered) if self.bias_correction else image
            images[sequence.channel] = normalize_intensity(image, is_covered)
            if not images[sequence.channel, :, ::4, ::4].any():
                name = self.study.describe_scan(sequence)
                raise InputError(f"The {name} has one value throughout the brain. Choose an MR scan.")

        map_in_threads(normalize_image, arrays)
        return images


def _clean_scan(volume: Volume) -> tuple[Volume, bool]:
    """Return `volume` with a background of zero, and whether it is skull-stripped."""
    volume = remove_background(volume)
    return (remove_padding(volume), True) if is_skull_stripped(volume) else (volume, False)


def _crop_to_content(volume: Volume) -> Volume:
    box = find_bounding_box(volume.array != 0)
    return volume.crop(box) if box else volume


def _resample_mask(mask: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    return resample_volume(Volume(mask, source), target) > 0.5


def _resample_scan(volume: Volume, grid: Grid, is_skull_stripped: bool) -> np.ndarray:
    array = resample_volume(compensate_blur(crop_to_grid(volume, grid), grid), grid)
    if is_skull_stripped and not is_same_lattice(volume.grid, grid):
        # Interpolation would blend the background into a dark rim, and widen the brain by it.
        coverage = resample_volume(Volume(volume.array != 0, volume.grid), grid)
        array = np.divide(array, coverage, out=np.zeros_like(array), where=coverage > 0.5)
    return array
