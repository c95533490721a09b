import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from GliomaSegLib import InputError, segment
from GliomaSegLib.core.labels import LABEL_SCHEMA
from GliomaSegLib.datasets.labelled_cases import find_labelled_cases
from GliomaSegLib.datasets.phantom import write_phantom
from GliomaSegLib.datasets.sources import find_weighted_cases
from GliomaSegLib.imaging.bounding_box import crop_or_pad
from GliomaSegLib.imaging.overlap import compute_dice
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.inference.parcellation import parcellate_brain
from GliomaSegLib.inference.prediction import Prediction
from GliomaSegLib.io.image_files import write_volume
from GliomaSegLib.io.source_discovery import find_sources
from GliomaSegLib.models.config import NETWORK_CHANNELS, UNET_NAMES, ModelConfig, Thresholds
from GliomaSegLib.models.devices import get_backend
from GliomaSegLib.models.network_files import get_graph_path
from GliomaSegLib.models.torch_backend import TorchBackend, build_network, load_network
from GliomaSegLib.preprocessing.preprocessor import preprocess_study
from GliomaSegLib.training import loop
from GliomaSegLib.training import tuning as tune
from GliomaSegLib.training.artifact_augmentation import simulate_artifacts
from GliomaSegLib.training.atlas import Atlas
from GliomaSegLib.training.cache import cache_cases
from GliomaSegLib.training.cases import TrainingCase, write_case
from GliomaSegLib.training.lesion_augmentation import fade_tumour
from GliomaSegLib.training.localizer_task import downsample_case
from GliomaSegLib.training.losses import compute_label_smoothing_loss, compute_region_loss
from GliomaSegLib.training.optimizer import compute_learning_rate_factor
from GliomaSegLib.training.patches import Patch, extract_patch, sample_affine_matrix, sample_displacement_field
from GliomaSegLib.training.pose_task import PoseTask
from GliomaSegLib.training.presets import PRESETS
from GliomaSegLib.training.slice_tasks import ViewTask
from GliomaSegLib.training.split import split_folds, split_tuning_cases
from GliomaSegLib.training.trainer import TrainingSettings, train_models
from GliomaSegLib.training.unet_tasks import MIUNet3DTask, UNetTask
from Testing.support.studies import create_study, draw_spheres, get_volumes, write_study

TINY = {"steps": 2, "batch": 2, "patch": 32}


@pytest.fixture(scope="module")
def labelled_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("labelled")
    for seed in range(2):
        write_phantom(directory / f"case{seed}", seed)
    return directory


@pytest.fixture(scope="module")
def cases(labelled_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("prepared")
    cache_cases(find_labelled_cases(labelled_directory), directory)
    return [TrainingCase(path) for path in sorted(directory.iterdir())]


def create_small_task(cases, steps):
    torch.manual_seed(0)
    architecture = {"kind": "unet", "dims": 3, "widths": [8, 16], "depths": [1, 1]}
    plan = replace(PRESETS["cpu"]["unet3d"], architecture=architecture, steps=steps, patch=24, rate=0.05)
    return build_network("unet3d", architecture), UNetTask("unet3d", plan, cases, seed=3)


def test_training_learns(cases, tmp_path):
    losses = loop.fit_network(*create_small_task(cases, 80), tmp_path / "checkpoint.pt")
    assert np.mean(losses[-15:]) < 0.6 * np.mean(losses[:5])


def test_killed_run_resumes_to_same_weights(cases, tmp_path, monkeypatch):
    whole, task = create_small_task(cases, 6)
    loop.fit_network(whole, task, tmp_path / "whole.pt")
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_SECONDS", 0)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            loop,
            "compute_learning_rate_factor",
            lambda plan, step, progress: compute_learning_rate_factor(plan, step, progress) / (step != 3),
        )
        loop.fit_network(*create_small_task(cases, 6), tmp_path / "broken.pt")
    assert len(torch.load(tmp_path / "broken.pt", weights_only=True)["losses"]) == 3
    resumed, task = create_small_task(cases, 6)
    loop.fit_network(resumed, task, tmp_path / "broken.pt")
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_mined_errors_are_reused(cases):
    backend, runs = TorchBackend(ModelConfig.open(), "cpu"), []
    backend.run_network = Mock(side_effect=lambda _, images: torch.full_like(images, -9))
    for _ in range(2):
        task = MIUNet3DTask("miunet3d", PRESETS["cpu"]["miunet3d"], cases[:1], seed=0, frozen_networks=backend)
        task.mine_hard_examples()
        runs.append(task.sampler.error_points[cases[0].name])
    assert backend.run_network.call_count == 1
    assert len(runs[0]) > 100
    assert cases[0].labels.numpy()[tuple(runs[0].T)].all()
    assert np.array_equal(*runs)


def test_corrected_labels_reach_the_localizer(tmp_path):
    write_phantom(tmp_path / "cases/case0", 0)
    (case,), sizes = find_labelled_cases(tmp_path / "cases"), []
    labels = case.read_labels()
    for array in (labels.array, labels.array * (labels.array != 2)):
        write_volume(Volume(array, labels.grid), case.label_file)
        cache_cases([case], tmp_path / "cache")
        sizes.append(downsample_case(TrainingCase(tmp_path / "cache/case0")).region_sizes)
    assert sizes[1][0] == sizes[1][1] < sizes[0][0]


def test_all_stages_make_model_that_segments_and_second_run_changes_nothing(labelled_directory, synthetic, tmp_path):
    t1 = synthetic[0]["t1"]
    (tmp_path / "atlas").mkdir()
    write_volume(t1, tmp_path / "atlas/t1.nii.gz")
    write_volume(
        Volume(np.digitize(t1.array, [1, 330, 540]).astype("u1"), t1.grid), tmp_path / "atlas/parcellation.nii.gz"
    )
    stages = [name for name in NETWORK_CHANNELS if name != "location"]  # which needs an anatomical atlas
    settings = TrainingSettings(stages=stages, atlas=tmp_path / "atlas", tuning_cases=1, changes=TINY)
    train_models(labelled_directory, tmp_path / "model", settings)
    model = ModelConfig.open(tmp_path / "model")
    assert not {entry["sha256"] for entry in model.networks.values()} & {
        e["sha256"] for e in ModelConfig.open().networks.values()
    }
    assert {file.stem for file in model.directory.iterdir()} == {"model", "graphs", *stages}
    assert all((model.directory / get_graph_path(model, name)).is_file() for name in stages)
    assert "case0" not in (model.directory / "model.json").read_text()
    assert (tmp_path / "model-work/curves.png").exists()
    train_models(labelled_directory, tmp_path / "model", settings)
    result = segment(labelled_directory / "case0", models=tmp_path / "model", override_checks=True)
    assert result.record.provenance.model_version == model.version


def test_cross_validation_fine_tunes_and_scores_each_case_once(labelled_directory, tmp_path):
    rows = train_models(
        labelled_directory, tmp_path / "cv", TrainingSettings("finetune", ["unet3d"], changes=TINY), fold_count=2
    )
    assert sorted(row["case"] for row in rows if row["region"] == "WT") == ["case0", "case1"]
    assert min(row["dice"] for row in rows) > 0.7
    tuned, shipped = ModelConfig.open(tmp_path / "cv/fold-1").networks, ModelConfig.open().networks
    assert [name for name in NETWORK_CHANNELS if tuned[name]["sha256"] != shipped[name]["sha256"]] == ["unet3d"]


def test_tuning_raises_threshold_that_lets_false_lesion_through(cases, tmp_path, monkeypatch):
    regions = LABEL_SCHEMA.compute_masks(cases[0].labels.numpy()).astype(np.float32)
    regions[0, 20:29, 70:80, 20:30] = 0.92
    box = tuple(map(slice, regions.shape[1:]))
    monkeypatch.setattr(
        tune, "predict_ensemble", lambda *_: Prediction(box, regions, dict.fromkeys(UNET_NAMES, regions))
    )
    model = ModelConfig(tmp_path)
    tune.tune_ensemble(model, cases[:1], torch.device("cpu"))
    assert (Thresholds().lesion_confidence, model.thresholds.lesion_confidence) == (0.9, 0.95)


def test_time_limit_ends_schedule_early(cases, tmp_path):
    network, task = create_small_task(cases, 10_000)
    task.plan = replace(task.plan, minutes=1e-9)
    assert len(loop.fit_network(network, task, tmp_path / "checkpoint.pt")) == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (TrainingSettings(tuning_cases=2), "--tuning-cases is 2, but must be 0 to 1"),
        (TrainingSettings(tuning_cases=-1), "--tuning-cases is -1"),
        (TrainingSettings(changes={"steps": 0}), "'steps' is 0"),
        (TrainingSettings(changes={"batch": 1.5}), "'batch' is 1.5"),
        (TrainingSettings(changes={"rate": [1]}), "'rate' is"),
        (TrainingSettings(changes={"widths": [8]}), "'widths' is no field"),
    ],
)
def test_invalid_settings_are_refused(labelled_directory, tmp_path_factory, settings, message):
    with pytest.raises(InputError, match=message):
        train_models(labelled_directory, tmp_path_factory.getbasetemp() / "refused", settings)


def test_sources_give_weights_and_label_conventions(labelled_directory, tmp_path):
    for source, name in (("site", "case0"), ("public", "case1"), ("unlisted", "case1")):
        shutil.copytree(labelled_directory / name, tmp_path / source / name)
    rows = "Directory;Weight;Labels;Model labelled\nsite;3;;no\npublic;0.5;whole-tumour;yes\n"
    (tmp_path / "sources.csv").write_text(rows)
    unused = []
    sources = find_weighted_cases(tmp_path, None, lambda path, _: unused.append(path.name))
    assert [(s.case.name, s.weight, s.case.regions, s.is_model_labelled) for s in sources] == [
        ("case0", 3, ("WT", "TC", "ET"), False),
        ("case1", 0.5, ("WT",), True),
    ]
    assert unused == ["unlisted"]
    (tmp_path / "sources.csv").write_text(rows.replace("0.5", "-1"))
    with pytest.raises(InputError, match="weight of 'public'"):
        find_weighted_cases(tmp_path, None, print)


def test_cases_are_sampled_by_weight_and_whole_tumour_labels_teach_no_subregion(cases):
    weighted = [replace(cases[0], weight=3), replace(cases[1], has_subregion_labels=False)]
    plan = replace(PRESETS["cpu"]["unet3d"], batch=200, patch=8, clinical=False)
    assert UNetTask("unet3d", plan, weighted, seed=0)[0].has_subregions.mean() == pytest.approx(0.75, abs=0.08)


def test_sampling_leaves_no_file_open(cases):
    many_cases = [replace(cases[0]) for _ in range(100)]
    open_files = len(list(Path("/dev/fd").iterdir()))
    UNetTask("unet3d", replace(PRESETS["cpu"]["unet3d"], batch=100, patch=8, clinical=False), many_cases, seed=0)[0]
    assert len(list(Path("/dev/fd").iterdir())) <= open_files


def test_raw_case_keeps_its_head_for_pose_network(data, tmp_path):
    study = data / "clinical/TCGA-FG-6692"
    scans = get_volumes(find_sources(study).read())
    directory = write_study({name: scans[name] for name in ("t1ce", "flair")}, tmp_path / "cases/raw")
    grid = scans["t1ce"].grid
    write_volume(draw_spheres(grid, (grid.get_corners().mean(axis=0), 15, 1)), directory / "scan_seg.nii.gz")
    cache_cases(find_labelled_cases(tmp_path / "cases"), tmp_path / "cache")
    case = TrainingCase(tmp_path / "cache/raw")
    batch = PoseTask("pose", replace(PRESETS["cpu"]["pose"], batch=8), [case], seed=0)[0]
    assert case.load_array("head")[0].sum() * 0.027 == pytest.approx(1570, rel=0.1)
    assert PoseTask.compute_loss(None, load_network(ModelConfig.open(), "pose"), batch) < 0.8


def test_two_torchrun_processes_train_one_model_on_different_patches(labelled_directory, tmp_path):
    train_models(labelled_directory, tmp_path / "one", TrainingSettings("finetune", ["unet3d"], changes=TINY))
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [
        "-m",
        "GliomaSegLib",
        "train",
        labelled_directory,
        "-o",
        tmp_path / "two",
        "--preset=finetune",
        "--stages=unet3d",
    ]
    subprocess.run([*torchrun, *command, *(f"--set={k}={v}" for k, v in TINY.items())], check=True)
    one, two = (np.loadtxt(tmp_path / f"{name}-work/unet3d.loss") for name in ("one", "two"))
    assert one[0] == pytest.approx(two[0], abs=0.005)
    assert ModelConfig.open(tmp_path / "one").read_weights("unet3d") != ModelConfig.open(tmp_path / "two").read_weights(
        "unet3d"
    )


def test_shipped_model_is_never_trained_over(labelled_directory):
    with pytest.raises(InputError, match="new directory"):
        train_models(labelled_directory, ModelConfig.open().directory, TrainingSettings("finetune"))


def test_patient_stays_in_one_fold(cases, tmp_path):
    names = ["BraTS-GLI-00001-000", "BraTS-GLI-00001-001", "sub-2_ses-1", "sub-2_ses-2", "x", "y", "z"]
    for name in names:
        (tmp_path / name).symlink_to(cases[0].directory)
    named, patients = [TrainingCase(tmp_path / name) for name in names], {"x": "p", "y": "p"}
    folds = split_folds(named, 4, patients)
    assert sorted([case.name for case in part] for part in folds) == [names[:2], names[2:4], names[4:6], names[6:]]
    assert [case.name for case in split_tuning_cases(named, 1, patients)[1]] == ["z"]


@pytest.mark.parametrize("is_warped", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_rotated_patch_keeps_labels_on_their_voxels(cases, seed, is_warped):
    labels, rng, shape = cases[0].labels, np.random.default_rng(seed), [24, 32, 40]
    displacement = sample_displacement_field(shape, rng, labels.device) if is_warped else None
    centre, matrix = cases[0].region_points[0][9], sample_affine_matrix(rng)
    patch = extract_patch(1.0 + (labels > 0)[None], labels, centre, shape, matrix, displacement)
    assert compute_dice(patch.images[0].numpy() > 1.5, patch.labels.numpy() > 0) > 0.999


@pytest.mark.parametrize("seed", range(5))
def test_patch_holds_voxels_that_its_matrix_and_displacement_name(seed):
    indices = torch.stack(torch.meshgrid(*[torch.arange(90.0)] * 3, indexing="ij"))
    rng, shape, centre = np.random.default_rng(seed), [8, 12, 20], np.array([45, 40.3, 50])
    matrix, displacement = sample_affine_matrix(rng), sample_displacement_field(shape, rng, indices.device)
    patch = extract_patch(indices, indices[0].byte(), centre, shape, matrix, displacement)
    offsets = np.moveaxis(np.indices(shape), 0, -1) - (np.array(shape) - 1) / 2
    assert patch.images.movedim(0, -1).numpy() == pytest.approx(
        centre + offsets @ matrix.T + displacement.numpy(), abs=1e-3
    )


@pytest.mark.parametrize("centre", [(0, 3, 9), (5, 5, 5), (9, 0, 4), (-8, 5, 5), (5, 17, -6)])
def test_straight_patch_is_copy_with_zeros_past_case(centre):
    images = torch.rand(2, 10, 10, 10, generator=torch.manual_seed(0)) + 1
    patch = extract_patch(images, images[0].byte(), np.array(centre), [10] * 3, None)
    assert np.array_equal(patch.images, crop_or_pad(images.numpy(), tuple(slice(c - 5, c + 5) for c in centre)))
    patch.images.zero_()
    assert images.all()


def test_warped_patches_repeat_with_seed_and_leave_missing_sequence_empty(cases, tmp_path):
    write_case(
        tmp_path, cases[0].images.numpy() * np.float16([0, 1, 1, 1])[:, None, None, None], cases[0].labels.numpy()
    )
    plan = replace(PRESETS["cpu"]["unet3d"], batch=40, patch=24, warp=True)
    images, again, plain = (
        UNetTask("unet3d", entry, [TrainingCase(tmp_path)], seed=0)[0][0]
        for entry in (plan, plan, replace(plan, warp=False))
    )
    assert torch.equal(images, again)
    assert not torch.equal(images, plain)
    assert images.transpose(0, 1).flatten(1).any(dim=1).tolist() == [False, True, True, True]


def test_dropping_sequences_always_leaves_flair_or_t2():
    rng = np.random.default_rng(0)
    is_present = np.array(
        [
            simulate_artifacts(torch.rand(4, 8, 8, 8) + 1, np.ones(4, bool), rng).flatten(1).any(dim=1).numpy()
            for _ in range(400)
        ]
    )
    assert (is_present[:, 2] | is_present[:, 3]).all()
    assert not is_present.all(axis=0).any()


@pytest.mark.parametrize("seed", range(5))
def test_faded_tumour_stays_brighter_than_brain_and_nothing_else_changes(seed):
    labels = torch.zeros(24, 24, 24, dtype=torch.uint8)
    labels[6:18, 6:18, 6:18] = 2
    images = (0.1 + labels).repeat(4, 1, 1, 1)
    images[2] = 0
    faded = images.clone()
    fade_tumour(Patch(faded, labels), np.random.default_rng(seed))
    assert 0.5 < faded[3][labels > 0].min() <= faded[3][labels > 0].mean() < 2
    faded[3, 5:19, 5:19, 5:19] = images[3, 5:19, 5:19, 5:19]
    assert torch.equal(faded, images)


def test_patch_without_subregions_teaches_whole_tumour_alone():
    logits = torch.zeros(1, 3, 4, 4, 4, requires_grad=True)
    compute_region_loss(logits, torch.full((1, 4, 4, 4), 3), torch.zeros(1)).backward()
    assert logits.grad.flatten(2).any(dim=2).tolist() == [[True, False, False]]


def test_papers_preset_draws_balanced_33_pixel_patches_and_divides_its_rate(cases):
    plan = PRESETS["paper"]["coronal"]
    patches, labels = ViewTask("coronal", plan, cases, seed=0)[0]
    assert (patches.shape, labels.ravel().bincount().tolist()) == ((64, 4, 33, 33), [16] * 4)
    assert [
        plan.rate * compute_learning_rate_factor(plan, plan.steps * n // 3, n / 3) for n in range(3)
    ] == pytest.approx([1e-4, 1e-5, 1e-6])


def test_smoothed_loss_is_equation_6_plus_l1():
    logits, layer = torch.tensor([[2.0, 0, -1, 0.5]]), torch.nn.Conv2d(1, 1, 3)
    logs = logits.log_softmax(dim=1)[0]
    expected = -0.9 * logs[0] - 0.1 * logs.sum() / 4 + 0.01 * layer.weight.abs().sum()
    assert torch.isclose(compute_label_smoothing_loss(logits, torch.tensor([0]), layer, 0.1, 0.01), expected)


def test_shipped_parcellation_matches_atlas_targets_of_unseen_case(data, real_case):
    volumes, reference = real_case("BraTS-GLI-00300-000")
    preprocessed = preprocess_study(create_study(volumes))
    target = Atlas(data / "atlas").parcellate_brain(
        preprocessed.images[0], resample_volume(reference, preprocessed.grid) > 0
    )
    predicted = parcellate_brain(get_backend(ModelConfig.open()), preprocessed.images[0])
    assert min(compute_dice((predicted == tissue) & (target > 0), target == tissue) for tissue in (1, 2, 3, 4)) > 0.8
