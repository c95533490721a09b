"""Adding a stored result's scans to the scene, and recognising them among the loaded volumes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from GliomaSegLib.core.result import Result
from GliomaSegLib.core.scan_geometry import compute_scan_transform
from GliomaSegLib.core.sequences import SequenceName
from GliomaSegLib.core.study import get_reference_sequence
from GliomaSegLib.imaging.volume import Volume

from .images import read_node, write_node


def match_scans[Key](result: Result, scans: Mapping[Key, Volume]) -> dict[SequenceName, Key]:
    """Return the key in `scans` of each sequence that `result` was computed from, by comparing their voxels."""
    from GliomaSegLib.cohort.scan_matching import matches_scan

    matches: dict[SequenceName, Key] = {}
    for sequence in result.record.sequences:
        registration = compute_scan_transform(result.record.preprocessing_steps, sequence)
        for key in sorted(scans, key=lambda key: key != sequence):
            grid = scans[key].grid.apply_transform(registration)
            if key not in matches.values() and matches_scan(result, sequence, Volume(scans[key].array, grid)):
                matches[sequence] = key
                break
    return matches


def match_scan_nodes(result: Result, nodes: Mapping[SequenceName, Any]) -> dict[SequenceName, Any]:
    """Return those of `nodes` that `result` was computed from, or none if its reference scan is not among them."""
    reference = nodes.get(get_reference_sequence(result.record.sequences))
    if not reference:
        return {}
    matches = match_scans(result, {sequence: read_node(node, reference) for sequence, node in nodes.items()})
    inputs = {sequence: nodes[key] for sequence, key in matches.items()}
    return inputs if reference in inputs.values() else {}


def add_scan_node(scene: Any, name: str, volume: Volume) -> Any:
    """Add `volume` with a fixed window: Slicer's automatic one builds a histogram of every voxel."""
    node = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    node.CreateDefaultDisplayNodes()
    samples = volume.array[::2, ::3, ::3]
    if (samples := samples[np.isfinite(samples)]).size:
        node.GetDisplayNode().AutoWindowLevelOff()
        node.GetDisplayNode().SetWindowLevelMinMax(*map(float, np.percentile(samples, (0.1, 99.95))))
    write_node(node, volume)
    return node
