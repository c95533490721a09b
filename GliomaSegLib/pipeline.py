"""Calls the stages in order: reading, validation, preprocessing, inference, post-processing, analysis, writing."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from .analysis.core_readings import find_ambiguous_core
from .analysis.result_layers import create_prediction_layers, create_scan_layers
from .analysis.uncertainty import compute_uncertainty_maps, find_review_regions
from .analysis.uncertainty_score import compute_uncertainty_score
from .core.options import Options
from .core.provenance import Provenance
from .core.record import RunRecord
from .core.result import Result
from .core.scan_geometry import create_scan_geometries
from .core.study import Study
from .imaging.volume import Volume
from .inference.methods import METHODS
from .inference.parcellation import LayersWithParcellation
from .io.review_layers import LayerArchive
from .models.config import ModelConfig
from .postprocessing.component_filters import postprocess_regions
from .postprocessing.native_space import check_coverage, resample_to_native_space
from .postprocessing.t1ce_coverage import clear_core_outside_t1ce
from .preprocessing.preprocessor import PreprocessedStudy, preprocess_study
from .utils.errors import CheckFailure, ContentError, InputError
from .utils.progress import ProgressCallback, ignore_progress
from .utils.version import __version__
from .validation.anonymization import remove_scan_names
from .validation.input_checks import check_inputs, require_usable_study
from .validation.missing_sequences import create_missing_sequence_findings
from .validation.reassignment import correct_inferred_sequences


@dataclass
class LoadedStudy:
    study: Study
    preprocessed: PreprocessedStudy
    failures: list[CheckFailure]
    """Of the checks before preprocessing. They are raised together with those of the content checks."""


def load_study(study: Study, options: Options, progress: ProgressCallback = ignore_progress) -> LoadedStudy:
    """Run the stages before inference, which a caller can prefetch in another thread."""
    require_usable_study(study, METHODS[options.method].needs_all_sequences)
    failures = list(check_inputs(study))
    try:
        preprocessed = preprocess_study(study, bias_correction=options.bias_correction, progress=progress)
    except InputError as error:  # a failed check is the likelier cause, so its message comes first
        if failures:
            raise InputError(f"{ContentError(failures)}\n{error}") from error
        raise
    return LoadedStudy(study, preprocessed, failures)


def segment_loaded_study(
    loaded: LoadedStudy,
    model: ModelConfig,
    options: Options,
    progress: ProgressCallback = ignore_progress,
    *,
    accepted_checks: Collection[str] = (),
    archive: LayerArchive | None = None,
) -> Result:
    """Run the stages from the content checks to the analysis.

    Raise `ContentError` with every failed check, unless all their IDs are in `accepted_checks` or
    `options.override_checks` is true. The scans' layers are added to the empty `archive` while the networks run.
    """
    from .inference.runner import run_inference
    from .validation.content_checks import check_content

    study, preprocessed, method = loaded.study, loaded.preprocessed, METHODS[options.method]
    progress("Checking the sequences")
    failures = loaded.failures + check_content(study, preprocessed, model)
    if correction := correct_inferred_sequences(study, failures, method.needs_all_sequences):
        corrected_study, finding = correction
        result = segment_loaded_study(
            load_study(corrected_study, options, progress),
            model,
            options,
            progress,
            accepted_checks=accepted_checks,
            archive=archive,
        )
        return replace(result, record=replace(result.record, findings=[finding, *result.record.findings]))
    if not options.override_checks and any(failure.id not in accepted_checks for failure in failures):
        raise ContentError(failures)
    pool = ThreadPoolExecutor(1)
    scan_layers = pool.submit(create_scan_layers, preprocessed, archive)
    pool.shutdown(wait=False)
    prediction, device, findings = run_inference(preprocessed.images, model, options, progress)

    progress("Measuring")
    clear_core_outside_t1ce(prediction, preprocessed.images)
    grid, reference_scan = preprocessed.grid.crop(prediction.box), study.scans[study.reference]
    labels, postprocessing_findings = postprocess_regions(
        prediction.regions, grid, method.get_thresholds(model), options.small_enhancing
    )
    working_labels = Volume(labels, grid)
    native_labels = resample_to_native_space(
        working_labels, prediction.regions, reference_scan.volume.grid, options.small_enhancing == "keep"
    )
    coverage_findings, lower_bound_regions = check_coverage(working_labels, preprocessed.coverage)
    findings += create_missing_sequence_findings(study.scans)
    findings += [*preprocessed.findings, *coverage_findings, *postprocessing_findings]
    findings = find_ambiguous_core(working_labels, list(study.scans)) + findings
    uncertainty_maps = compute_uncertainty_maps(labels, prediction.members)
    uncertainty, brain = uncertainty_maps.max(axis=0), preprocessed.brain[prediction.box]
    record = RunRecord(
        provenance=create_provenance(model, options, device),
        sequences=list(study.scans),
        preprocessing_steps=preprocessed.steps,
        overridden_checks=[remove_scan_names(failure.message, study) for failure in failures],
        findings=findings,
        at_least=lower_bound_regions,
        review_regions=find_review_regions(working_labels, uncertainty_maps, brain, findings, list(study.scans)),
        uncertainty=compute_uncertainty_score(uncertainty, labels),
        scans=study.scan_records,
        scan_geometries=create_scan_geometries(study),
        source_series=reference_scan.series_digest,
        input_fingerprint=study.input_fingerprint,
    )
    layers = create_prediction_layers(prediction, uncertainty, grid)
    layers = LayersWithParcellation(scan_layers.result() | layers)
    return Result(native_labels, native_labels, record, layers=layers, unused_inputs=study.unused_inputs)


def create_provenance(model: ModelConfig, options: Options, device: str) -> Provenance:
    return Provenance(__version__, model.version, replace(options, models=None, device=device))
