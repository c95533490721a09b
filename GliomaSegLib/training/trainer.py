"""From labelled cases to a model directory, stage by stage."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import distributed

from ..core.options import Options
from ..datasets.sources import find_weighted_cases
from ..evaluation.evaluator import ScoreRow, evaluate_cases
from ..io.listing import UnusedCallback, ignore_unused
from ..models.config import NETWORK_CHANNELS, SHIPPED_MODEL_DIRECTORY, UNET_NAMES, VIEW_NAMES, ModelConfig
from ..models.devices import choose_device
from ..models.onnx_export.model_graphs import save_model_graphs
from ..utils.atomic import open_atomic_file
from ..utils.errors import InputError
from ..utils.tables import read_table, write_table
from .cache import cache_cases, cache_parcellation_targets
from .cases import TrainingCase
from .location_targets import cache_location_targets
from .presets import PRESETS, validate_plan_changes
from .split import split_folds, split_tuning_cases
from .stage import TrainingRun, get_rank, synchronize_ranks, train_network
from .tuning import tune_ensemble, tune_views

STAGES = (*NETWORK_CHANNELS, "tune")
DEFAULT_STAGES = tuple(stage for stage in STAGES if stage not in ("pose", "location"))
FINETUNING_STAGES = ("localizer", *UNET_NAMES, "tune")
PROCESS_GROUP_TIMEOUT = timedelta(hours=12)
"""The other ranks wait while rank 0 caches cases or tunes."""
MIN_TUNING_CASES = 8
"""Fewer cases cannot improve the settings of the model that a run starts from."""


@dataclass(frozen=True)
class TrainingSettings:
    preset: str = "cpu"
    stages: Sequence[str] = ()
    start_from: Path | None = None
    atlas: Path | None = None
    tuning_cases: int | None = None
    seed: int = 0
    device: str = "auto"
    labels: str | None = None
    """The label convention of the cases, where `sources.csv` gives none. None infers it."""
    changes: Mapping[str, Any] = field(default_factory=dict)
    """Fields of the preset's plans to replace."""


def train_models(
    cases_directory: Path,
    output_directory: Path,
    settings: TrainingSettings,
    *,
    fold_count: int = 0,
    on_unused: UnusedCallback = ignore_unused,
) -> list[ScoreRow]:
    """Train a model or, with `fold_count`, one for each fold, and return the scores of the held-out cases.

    Cached cases and checkpoints go into a directory beside the model's, so that sharing a model shares no scan.
    """
    if unknown := [stage for stage in settings.stages if stage not in STAGES]:
        raise InputError(f"'{unknown[0]}' is no stage. Choose from {', '.join(STAGES)}.")
    if "parcellation" in settings.stages and not settings.atlas:
        raise InputError("The parcellation's targets come from an atlas. Give its directory with --atlas.")
    if "location" in settings.stages and not settings.atlas:
        raise InputError("The location's targets come from an atlas. Give its directory with --atlas.")
    validate_plan_changes(settings.changes)
    if settings.preset == "finetune" and not settings.start_from:
        settings = replace(settings, start_from=SHIPPED_MODEL_DIRECTORY)
    output_directory = output_directory.resolve()
    if output_directory in (SHIPPED_MODEL_DIRECTORY.resolve(), settings.start_from and settings.start_from.resolve()):
        raise InputError(f"{output_directory} holds the model to start from. Choose a new directory for the result.")
    sources = find_weighted_cases(cases_directory, settings.labels, on_unused)
    work_directory = output_directory.with_name(f"{output_directory.name}-work")
    device = _join_process_group(torch.device(choose_device(settings.device, min_speedup=0)))
    with synchronize_ranks():
        if get_rank() == 0:
            cache_cases([source.case for source in sources], work_directory / "cases")
    cases = [
        TrainingCase(work_directory / "cases" / s.case.name, s.weight, "TC" in s.case.regions, s.is_model_labelled)
        for s in sources
    ]
    patients = _read_patient_ids(cases_directory)
    if not fold_count:
        _train_model(cases, patients, settings, device, (output_directory, work_directory))
        return []
    folds = split_folds(cases, fold_count, patients)
    if fold_count < 2 or not all(folds):
        raise InputError(f"{cases_directory} has too few patients for {fold_count} folds, or that is under two.")
    rows: list[ScoreRow] = []
    for number, held_out in enumerate(folds, 1):
        directories = (output_directory / f"fold-{number}", work_directory / f"fold-{number}")
        _train_model([case for case in cases if case not in held_out], patients, settings, device, directories)
        with synchronize_ranks():
            if get_rank() == 0:
                names = {case.name for case in held_out if not case.is_model_labelled}
                options = Options(device=settings.device, models=directories[0], override_checks=True)
                scores = evaluate_cases([source.case for source in sources if source.case.name in names], options)
                rows += [{"fold": number, **row} for row in scores]
                if rows:
                    write_table(work_directory / "cross-validation.csv", rows)
    return rows


def _train_model(
    cases: list[TrainingCase],
    patients: Mapping[str, str],
    settings: TrainingSettings,
    device: torch.device,
    directories: tuple[Path, Path],
) -> None:
    """`directories` are the model's and the work directory."""
    training_cases, tuning_cases = split_tuning_cases(cases, _get_tuning_count(cases, settings), patients)
    initial_model = ModelConfig.open(settings.start_from) if settings.start_from else None
    stages = settings.stages or (FINETUNING_STAGES if initial_model else DEFAULT_STAGES)
    if initial_model and not settings.stages and "localizer" not in initial_model.networks:
        stages = [stage for stage in stages if stage != "localizer"]  # a weak new one would hide lesions from the UNets
    run = TrainingRun(*directories, training_cases, tuning_cases, settings.seed, device, initial_model)
    names = [name for name in NETWORK_CHANNELS if name in stages and (name != "parcellation" or settings.atlas)]
    with synchronize_ranks():
        if get_rank() == 0:
            _initialize_model(run.output_directory, initial_model, names)
            uses = [{"case": case.name, "use": "tuning" if case in tuning_cases else "training"} for case in cases]
            write_table(run.work_directory / "split.csv", uses)
            if settings.atlas and "parcellation" in names:
                cache_parcellation_targets(cases, settings.atlas)
            if settings.atlas and "location" in names:
                cache_location_targets(training_cases, settings.atlas)
    for name in names:
        train_network(run, name, replace(PRESETS[settings.preset][name], **settings.changes))
        if get_rank() == 0:
            _plot_losses(run.work_directory)
    with synchronize_ranks():
        if "tune" in stages and tuning_cases and get_rank() == 0:
            model = ModelConfig.open(run.output_directory)
            for members, tune in ((UNET_NAMES, tune_ensemble), (VIEW_NAMES, tune_views)):
                if set(members) <= set(model.networks) and (not names or set(members) & set(names)):
                    tune(model, tuning_cases, device)
            model.save()


def _get_tuning_count(cases: Sequence[TrainingCase], settings: TrainingSettings) -> int:
    if settings.tuning_cases is not None:
        return settings.tuning_cases
    count = min(12, sum(case.has_subregions for case in cases) // 5)
    return 0 if settings.start_from and count < MIN_TUNING_CASES else count


def _initialize_model(directory: Path, initial_model: ModelConfig | None, trained_names: Sequence[str]) -> None:
    """A new directory begins as a copy of `initial_model`, or with the shipped auxiliary networks."""
    if (directory / "model.json").exists():
        return
    source = initial_model or ModelConfig.open()
    model = replace(initial_model, directory=directory, networks={}) if initial_model else ModelConfig(directory)
    for name in source.networks:
        if name not in trained_names and (initial_model or name in ("sequences", "parcellation")):
            model.copy_network(name, source)
    model.save()
    save_model_graphs(model)


def _read_patient_ids(cases_directory: Path) -> dict[str, str]:
    file = cases_directory / "patients.csv"
    rows = read_table(file, ("case", "patient"), strict=True) if file.exists() else []
    return {row.get("case", ""): row.get("patient", "") for row in rows}


def _join_process_group(device: torch.device) -> torch.device:
    """Under torchrun, return the GPU of this rank."""
    if not distributed.is_torchelastic_launched():
        return device
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=PROCESS_GROUP_TIMEOUT)
    return device


def _plot_losses(work_directory: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for file in sorted(work_directory.glob("*.loss")):
        losses = np.loadtxt(file, ndmin=1)
        window = len(losses) // 50 + 1
        axes.plot(np.convolve(losses, np.ones(window) / window, "valid"), label=file.stem)
    axes.set(xlabel="step", ylabel="training loss")
    figure.legend()
    with open_atomic_file(work_directory / "curves.png") as temporary_file:
        figure.savefig(temporary_file)
