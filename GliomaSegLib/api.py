"""The public functions that convert their arguments. The others are exported from where they are defined."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TypeGuard, cast

from .core.options import MethodName, Options
from .core.result import Result
from .core.sequences import SEQUENCES, SequenceName
from .core.study import Scan, Study
from .inference.parcellation import LayersWithParcellation
from .io import result_directory
from .io.memory_images import MemoryImage, convert_scan, convert_stack
from .io.review_layers import LayerArchive
from .io.source_discovery import find_sources
from .models.config import ModelConfig
from .utils.errors import InputError
from .utils.progress import ProgressCallback, ignore_progress

PathLike = str | os.PathLike[str]
type ScanInput = PathLike | MemoryImage


def segment(
    study: ScanInput | None = None,
    output: PathLike | None = None,
    *,
    t1: ScanInput | None = None,
    t1ce: ScanInput | None = None,
    t2: ScanInput | None = None,
    flair: ScanInput | None = None,
    order: Sequence[str] = (),
    series: Mapping[str, int | str] | None = None,
    brain_mask: ScanInput | None = None,
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
    method: MethodName | str = Options.method,
    device: str = Options.device,
    models: PathLike | None = Options.models,
    fusion: str = Options.fusion,
    small_enhancing: str = Options.small_enhancing,
    crf: bool = Options.crf,
    bias_correction: bool = Options.bias_correction,
    override_checks: bool = Options.override_checks,
    enhancing_label: int = Options.enhancing_label,
) -> Result:
    """Segment the glioma in one study. The networks stay loaded between calls.

    Each scan, a 4-D `study` and `brain_mask` can be a path, a nibabel image or a SimpleITK image. No image is modified.

    Args:
        study: A directory of image files or DICOM series, or a 4-D image. Omit it to give each scan by keyword.
        output: The directory to write the result to. Nothing is written if it is None.
        t1: The T1 scan.
        t1ce: The contrast-enhanced T1 scan.
        t2: The T2 scan.
        flair: The FLAIR scan.
        order: The sequence of each volume of a 4-D `study`, as in `("flair", "t1", "t1ce", "t2")`.
        series: The DICOM series to use for a sequence, as in `{"t1ce": 12, "t2": "3b", "t1": "none"}`.
        brain_mask: A mask to use instead of skull stripping.
        overwrite: Replace the result in `output` even if it has been edited.
        progress: Called with the name of each stage.
        method: `"ensemble"`, `"fast"` or `"multiview"`.
        device: `"auto"`, `"cpu"`, `"cuda"` or `"mps"`.
        models: A model directory to use instead of the shipped model.
        fusion: The weights of the ensemble's vote: `"tuned"` or `"paper"`.
        small_enhancing: The rule for enhancing tumour under 500 mm³: `"confident"`, `"paper"` or `"keep"`.
        crf: Refine the prediction with the CRF, which `"multiview"` always does.
        bias_correction: Correct the bias field of each sequence with N4.
        override_checks: Continue if a content check fails, and record the failure in the result.
        enhancing_label: The value of enhancing tumour in `segmentation.nii.gz`: 3 or 4.

    Returns:
        The labels on the reference scan's grid, with their volumes and findings.

    Raises:
        ContentError: A content check failed, and `override_checks` is false. It is a subclass of `InputError`.
        InputError: A scan, an option, the model or `output` cannot be used. The message is written for the user.

    Example:
        >>> result = segment("study", "out", method="fast")
        >>> whole_tumour_ml = result.volumes_ml["WT"]
    """
    from .inference.runner import preload_networks
    from .pipeline import load_study, segment_loaded_study

    options = Options(
        method=cast(MethodName, method),  # `Options` validates and converts a string
        device=device,
        models=None if models is None else Path(models),
        fusion=fusion,
        small_enhancing=small_enhancing,
        crf=crf,
        bias_correction=bias_correction,
        override_checks=override_checks,
        enhancing_label=enhancing_label,
    )
    model = ModelConfig.open(options.models)
    if output is not None and not overwrite:
        result_directory.check_no_user_edits(Path(output))
    scans = {
        sequence: _convert_scan_input(scan, sequence)
        for sequence, scan in zip(SEQUENCES, (t1, t1ce, t2, flair), strict=True)
        if _is_given(scan)
    }
    progress("Reading the scans")
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(
            lambda: load_study(
                _read_study(study, scans, model, order=order, series=series or {}, brain_mask=brain_mask),
                options,
                progress,
            )
        )
        preload_networks(model, options)
        import_module("filelock")  # saving needs it, and its import takes 50 ms
    archive = None if output is None else LayerArchive()
    result = segment_loaded_study(future.result(), model, options, progress, archive=archive)
    if output is not None:
        progress("Writing the result")
        result_directory.save_result(result, Path(output), overwrite=overwrite, archive=archive)
    return replace(result, layers=LayersWithParcellation(result.layers))


def open_result(folder: PathLike) -> Result:
    """Open a saved result, including any edit made to its mask since. No file is changed.

    Args:
        folder: The output directory of `segment`, or a study's directory in that of `segment_cohort`.

    Returns:
        The result. `labels` and `volumes_ml` describe the current mask, and `automatic` is the mask before any edit.

    Raises:
        InputError: A file is missing, damaged, of another run or of a later release; an edited mask has an unknown
            label or is not on the scan's grid; or the two mask files have conflicting edits.

    Example:
        >>> image = open_result("out").to_nibabel()
    """
    result = result_directory.open_result(Path(folder))
    return replace(result, layers=LayersWithParcellation(result.layers))


def save_result(result: Result, output: PathLike, *, overwrite: bool = False) -> None:
    """Write a result directory, which `open_result`, the commands and the panel read.

    Args:
        result: The result, with any correction or review mark.
        output: The directory. An automatic result in it is replaced.
        overwrite: Replace the result in `output` even if it has been edited or reviewed.

    Raises:
        InputError: `output` holds an edited or reviewed mask, or a file that GliomaSeg did not write.

    Example:
        >>> save_result(open_result("out").mark_reviewed(), "out", overwrite=True)
    """
    result_directory.save_result(result, Path(output), overwrite=overwrite)


def _read_study(
    study: ScanInput | None,
    scans: Mapping[SequenceName, Path | Scan],
    model: ModelConfig,
    *,
    order: Sequence[str],
    series: Mapping[str, int | str],
    brain_mask: ScanInput | None,
) -> Study:
    from .validation.scan_classifier import create_scan_classifier

    if unknown := [name for name in series if name not in SEQUENCES]:
        raise InputError(f"'{unknown[0]}' in series is no sequence. Choose from {', '.join(SEQUENCES)}.")
    if not isinstance(study, str | os.PathLike | None):
        scans = {**convert_stack(study, order), **scans}
        study, order = None, ()
    mask = _convert_scan_input(brain_mask, "brain_mask") if _is_given(brain_mask) else None
    sources = find_sources(
        Path(study) if study else None,
        scans,
        order=order,
        series={SequenceName(name): label for name, label in series.items()},
        brain_mask=mask if isinstance(mask, Path) else None,
        classify=create_scan_classifier(model),
    )
    if isinstance(mask, Scan):  # a batch must not take the result for that of the files alone
        return replace(sources.read(), brain_mask=mask.volume, input_fingerprint=None)
    return sources.read()


def _is_given(value: ScanInput | None) -> TypeGuard[ScanInput]:
    return bool(value) if isinstance(value, str) else value is not None


def _convert_scan_input(value: ScanInput, argument_name: str) -> Path | Scan:
    return Path(value) if isinstance(value, str | os.PathLike) else convert_scan(value, argument_name)
