"""What the fits of the click model and of the error model share: the cases, their augmentation and the optimizer."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import ndimage

from GliomaSegLib.analysis.feature_maps import crop_logits
from GliomaSegLib.analysis.perceptron import WEIGHTS_DIRECTORY
from GliomaSegLib.core.ambiguous_core import is_core_ambiguous
from GliomaSegLib.core.labels import LABEL_SCHEMA, Label, Region
from GliomaSegLib.core.sequences import SequenceName
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.inference.fusion import assign_labels
from GliomaSegLib.io.review_layers import LOGIT_LAYERS, LOGIT_LIMITS, quantize_probabilities
from Testing.benchmarks.click_simulation import iterate_results

CASE_COUNTS = {"low_resolution": 36, "train": 14, "model_labelled": 44}
BATCH_SIZE = 1024


def iterate_training_cases():
    for split in CASE_COUNTS:
        yield from iterate_results(split, partial(select_cases, split))


def select_cases(split, cases):
    """Return evenly spaced `cases`, and of `low_resolution` also all whose core is ambiguous, which are rare."""
    indices = set(np.linspace(0, len(cases) - 1, CASE_COUNTS[split]).round().astype(int))
    if split == "low_resolution":
        references = enumerate(case.read_labels() for case in cases)
        indices |= {index for index, labels in references if is_core_ambiguous(labels.array, labels.grid.voxel_ml)}
    return [cases[index] for index in sorted(indices)]


def perturb_prediction(result, rng):
    """Return `result` as other networks might give it: with a smooth bias in the logits, or with a part missed."""
    grid = result.layers[LOGIT_LAYERS[0]].grid
    logits = crop_logits(result, grid)
    axes = np.ogrid[tuple(map(slice, grid.shape))]
    for channel in logits:
        bias = rng.normal(0, 1.2) + rng.normal(0, 1.5, (4, 4, 4)).astype(np.float32)
        for axis, size in enumerate(grid.shape):
            bias = np.moveaxis(np.tensordot(ndimage.zoom(np.eye(4), (size / 4, 1), order=1), bias, (1, axis)), 0, axis)
        channel += np.clip(bias, -5, 5)
    channel_index = rng.integers(3)
    if rng.random() < 0.6 and len(indices := np.argwhere(logits[channel_index] > 0)):
        squared_distances = sum((axis - centre) ** 2 for axis, centre in zip(axes, rng.choice(indices), strict=True))
        attenuation = np.exp(-((squared_distances / rng.uniform(10, 35) ** 2) ** 2))
        logits[channel_index:] += attenuation * (
            rng.uniform(-12, -4) + 0.2 * logits[channel_index:] - logits[channel_index:]
        )
    labels = replace(
        result.labels,
        array=resample_volume(Volume(assign_labels(logits + 0.5), grid), result.labels.grid, nearest=True),
    )
    return replace(_set_logits(result, logits), labels=labels, automatic=labels)


def perturb_layers(result, reference, rng):
    """Return `result` and `reference` with rescaled logits, and at times without logits or without a sequence."""
    logits = crop_logits(result, result.layers[LOGIT_LAYERS[0]].grid) * rng.uniform(0.7, 1.4)
    if rng.random() < 0.2:
        missing = rng.choice(list(SequenceName))
        sequences = [sequence for sequence in result.record.sequences if sequence != missing]
        result = replace(result, record=replace(result.record, sequences=sequences))
    if not result.record.has_t1ce:
        logits[1:] = LOGIT_LIMITS[0]
        reference = LABEL_SCHEMA.compute_mask(reference, Region.WT) * np.uint8(Label.ED.value)
    result = _set_logits(result, logits)
    if rng.random() < 0.15:
        result = replace(
            result, layers={name: layer for name, layer in result.layers.items() if name not in LOGIT_LAYERS}
        )
    return result, reference


def _set_logits(result, logits):
    grid, levels = result.layers[LOGIT_LAYERS[0]].grid, quantize_probabilities(1 / (1 + np.exp(-logits)))
    return replace(
        result,
        layers=result.layers | {name: Volume(array, grid) for name, array in zip(LOGIT_LAYERS, levels, strict=True)},
    )


def fit_perceptron(samples, hidden_sizes, step_count, noise):
    """Return a perceptron for `samples`, each a pair of features (N, input count) and targets (N, output count).

    The inputs get Gaussian `noise`, in standard deviations: those that are constant in a case would identify it.
    """
    import torch

    torch.manual_seed(0)
    features, targets = (torch.from_numpy(np.concatenate(arrays)) for arrays in zip(*samples, strict=True))
    sample = features[::17].float()
    mean, deviation = sample.mean(dim=0), sample.std(dim=0) + 0.05
    layers = [torch.nn.Linear(*sizes) for sizes in pairwise([features.shape[1], *hidden_sizes, targets.shape[1]])]
    network = torch.nn.Sequential(*[module for layer in layers for module in (layer, torch.nn.ReLU())][:-1])
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=step_count)
    noise_pool = torch.randn(20 * BATCH_SIZE, features.shape[1]) * noise
    for _ in range(step_count):
        rows, start = torch.randint(len(features), (BATCH_SIZE,)), torch.randint(19 * BATCH_SIZE, ())
        inputs = (features[rows].float() - mean) / deviation + noise_pool[start : start + BATCH_SIZE]
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(network(inputs), targets[rows].float()).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        layers[0].weight /= deviation
        layers[0].bias -= layers[0].weight @ mean
        return [torch.column_stack([layer.weight, layer.bias]).numpy() for layer in layers]


def save_perceptron(name, perceptron):
    np.savez(WEIGHTS_DIRECTORY / f"{name}.npz", *perceptron)
