"""Scores of results against reference labels, case by case."""

from collections.abc import Collection, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from tqdm import tqdm

from ..core.labels import LABEL_SCHEMA, NESTED_REGIONS, Region
from ..core.options import Options
from ..datasets.label_conventions import get_convention
from ..datasets.labelled_cases import LabelledCase
from ..imaging.resampling import resample_volume
from ..imaging.volume import Volume
from ..io.label_maps import remove_cavity
from ..models.config import ModelConfig
from ..pipeline import load_study, segment_loaded_study
from ..utils.errors import InputError, describe_error
from ..utils.process import release_memory
from ..utils.progress import ProgressCallback, ignore_progress
from .lesionwise import compute_lesionwise_scores
from .metrics import compute_scores
from .predictions import Predictions

ScoreRow = dict[str, Any]
METRIC_COLUMNS = ("dice", "sensitivity", "specificity", "hd95_2018", "hd95_2020", "lesionwise_dice", "lesionwise_hd95")
EMPTY_ROW: ScoreRow = dict.fromkeys(("case", "region", *METRIC_COLUMNS)) | {"overrides": "", "cause": ""}


def score_case(
    name: str, prediction: Volume, reference: Volume, regions: Collection[Region] = NESTED_REGIONS
) -> list[ScoreRow]:
    """Return a row for each of `regions`, scored on the grid of `reference`. A cavity counts as no tumour."""
    tumour_labels = remove_cavity(prediction.array)
    labels = resample_volume(Volume(tumour_labels, prediction.grid), reference.grid, nearest=True)
    inside_ml = np.count_nonzero(labels) * reference.grid.voxel_ml
    if inside_ml < 0.5 * np.count_nonzero(tumour_labels) * prediction.grid.voxel_ml - 1:
        raise InputError(f"The result for {name} lies outside its reference's grid. Check that both have one geometry.")
    return [
        EMPTY_ROW
        | {"case": name, "region": region.value}
        | _compute_metric_columns(predicted_mask, reference_mask, reference.grid.spacing)
        for region, predicted_mask, reference_mask in zip(
            NESTED_REGIONS, LABEL_SCHEMA.compute_masks(labels), LABEL_SCHEMA.compute_masks(reference.array), strict=True
        )
        if region in regions
    ]


def evaluate_cases(
    cases: Sequence[LabelledCase],
    options: Options,
    predictions_path: Path | None = None,
    *,
    prediction_labels: str | None = None,
    on_message: ProgressCallback = ignore_progress,
) -> list[ScoreRow]:
    """Score the results in `predictions_path` or, if it is None, segment each case first.

    `prediction_labels` names the label convention of the predictions. A case that fails has one row,
    with its `cause` and no region.
    """
    if predictions_path is None:
        ModelConfig.open(options.models)  # an unusable model fails the command, not each case
    convention = get_convention(prediction_labels) if prediction_labels else None
    predictions = Predictions(predictions_path, cases, convention, on_message) if predictions_path else None
    rows = []
    for case in tqdm(cases, "Evaluating", disable=None):
        try:
            rows += _evaluate_case(case, options, predictions)
        except Exception as error:
            rows.append(EMPTY_ROW | {"case": case.name, "cause": describe_error(error)})
        release_memory(between_studies=True)
    return rows


def compute_mean_scores(rows: Sequence[ScoreRow]) -> list[ScoreRow]:
    """Return, for each scored region, the mean of each metric over the cases that have a value."""
    failure_count = len(get_failures(rows))
    cause = f"Failed cases that this mean excludes: {failure_count}." if failure_count else ""
    mean_rows = []
    for region in NESTED_REGIONS:
        if region_rows := [row for row in rows if row["region"] == region]:
            columns = {
                metric: [row[metric] for row in region_rows if row[metric] is not None] for metric in METRIC_COLUMNS
            }
            mean_scores = {metric: fmean(values) for metric, values in columns.items() if values}
            mean_rows.append(EMPTY_ROW | {"case": "mean", "region": region.value, "cause": cause} | mean_scores)
    return mean_rows


def get_failures(rows: Sequence[ScoreRow]) -> list[tuple[str, str]]:
    """Return the name and cause of each failed case."""
    return [(row["case"], row["cause"]) for row in rows if row["cause"]]


def _compute_metric_columns(prediction: np.ndarray, reference: np.ndarray, spacing: np.ndarray) -> ScoreRow:
    scores = compute_scores(prediction, reference, spacing)
    lesionwise_scores = compute_lesionwise_scores(prediction, reference, spacing)
    return {
        "dice": scores.dice,
        "sensitivity": scores.sensitivity,
        "specificity": scores.specificity,
        "hd95_2018": scores.hd95_2018,
        "hd95_2020": scores.hd95_2020,
        "lesionwise_dice": lesionwise_scores.lesionwise_dice,
        "lesionwise_hd95": lesionwise_scores.lesionwise_hd95,
    }


def _evaluate_case(case: LabelledCase, options: Options, predictions: Predictions | None) -> list[ScoreRow]:
    reference = case.read_labels()
    if predictions:
        prediction = predictions.read(case)
    else:
        prediction = segment_loaded_study(
            load_study(case.get_sources().read(), options), ModelConfig.open(options.models), options
        )
    if isinstance(prediction, Volume):
        return score_case(case.name, prediction, reference, case.regions)
    rows = score_case(
        case.name, prediction.labels, reference, case.regions if prediction.record.has_t1ce else [Region.WT]
    )
    return [row | {"overrides": " ".join(prediction.record.overridden_checks)} for row in rows]
