"""Assigning the scene's volumes to sequences, one study at a time."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from GliomaSegLib.core.sequences import SequenceName
from GliomaSegLib.core.study import StudyIdentity
from GliomaSegLib.io.loaded_volumes import LoadedVolume, select_loaded_volumes
from GliomaSegLib.io.scan_ranking import Selection

from .dicom import get_dicom_identity, list_dicom_files
from .images import get_node_grid
from .nodes import get_nodes_by_class
from .scene_format import INPUT_ROLES


def list_scan_nodes(scene: Any) -> list[Any]:
    """Return the user's scalar volumes, without label maps and review images."""
    return [
        node
        for node in get_nodes_by_class(scene, "vtkMRMLScalarVolumeNode")
        if node.GetSaveWithScene() and not node.GetHideFromEditors() and not node.IsA("vtkMRMLLabelMapVolumeNode")
    ]


def get_study_key(node: Any) -> object:
    """Return the DICOM study of `node`, else the directory that it was loaded from, else None."""
    file_name = node.GetStorageNode() and node.GetStorageNode().GetFileName()
    return get_dicom_identity(node)[0] or (Path(file_name).parent if file_name else None)


def get_result_inputs(segmentation_node: Any) -> dict[SequenceName, Any]:
    """Return the input volumes of a result that are still in the scene, by sequence."""
    nodes = {sequence: segmentation_node.GetNodeReference(role) for sequence, role in INPUT_ROLES.items()}
    return {sequence: node for sequence, node in nodes.items() if node}


def list_result_inputs(scene: Any) -> list[set[Any]]:
    """Return the set of input volumes of each segmentation in `scene`."""
    return [set(get_result_inputs(node).values()) for node in get_nodes_by_class(scene, "vtkMRMLSegmentationNode")]


def describe_volume(node: Any) -> LoadedVolume:
    """Return what the library's ranking of scans reads about `node`."""
    file_name = node.GetStorageNode() and node.GetStorageNode().GetFileName()
    grid = get_node_grid(node) if node.GetImageData() else None
    return LoadedVolume(node.GetName() or "", grid, Path(file_name) if file_name else None, list_dicom_files(node))


def rank_study_scans(scene: Any, study_key: object) -> Selection[Any]:
    """Return the ranking of the scene's volumes that have `study_key`."""
    nodes = [node for node in list_scan_nodes(scene) if get_study_key(node) == study_key]
    return select_loaded_volumes({node: describe_volume(node) for node in nodes})


def group_by_study(nodes: Iterable[Any]) -> dict[object, dict[SequenceName, list[Any]]]:
    """Group the nodes whose name or headers give a sequence, by study key and then by sequence.

    Names are read together with those of the study's other volumes, which reveal a misleading common prefix.
    """
    keys = {node: get_study_key(node) for node in nodes}
    studies: dict[object, dict[SequenceName, list[Any]]] = defaultdict(dict)
    for key, scene in {(key, node.GetScene()) for node, key in keys.items()}:
        for node, sequence in rank_study_scans(scene, key).sequences.items():
            if sequence and node in keys:
                studies[key].setdefault(sequence, []).append(node)
    return dict(studies)


def infer_sequences(nodes: Iterable[Any], selected_nodes: Collection[Any]) -> dict[SequenceName, Any]:
    """Return the best of `nodes` for each sequence, in the study of `selected_nodes` or else in the only study."""
    studies = group_by_study(nodes)
    keys = {get_study_key(node) for node in selected_nodes} or set(studies)
    if len(keys) != 1:
        return {}
    key = keys.pop()
    candidates = studies.get(key, {})
    chosen = {sequence: matches[0] for sequence, matches in candidates.items() if len(matches) == 1}
    repeated = {sequence: matches for sequence, matches in candidates.items() if len(matches) > 1}
    # A directory in which several sequences are repeated may hold several patients, whom a ranking would mix.
    if repeated and (isinstance(key, StudyIdentity) or len(repeated) == 1):
        ranked = rank_study_scans(next(iter(repeated.values()))[0].GetScene(), key).chosen
        chosen |= {sequence: ranked[sequence] for sequence in repeated if ranked.get(sequence) in repeated[sequence]}
    return {sequence: node for sequence, node in chosen.items() if node not in selected_nodes}
