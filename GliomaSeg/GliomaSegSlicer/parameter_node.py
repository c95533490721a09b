"""The selected volumes and options, stored in a scripted module node so that the scene saves them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import slicer
import vtk

from GliomaSegLib.core.options import MethodName, Options
from GliomaSegLib.core.provenance import ScanRecord
from GliomaSegLib.core.sequences import SEQUENCES, SequenceName
from GliomaSegLib.core.study import Scan, Study, get_reference_sequence
from GliomaSegLib.inference.methods import METHODS
from GliomaSegLib.io.loaded_volumes import create_scan_record
from GliomaSegLib.utils.errors import InputError
from GliomaSegLib.validation.input_checks import require_sequences

from .mrml.dicom import get_dicom_identity
from .mrml.images import read_node
from .mrml.scene_format import BRAIN_MASK_ROLE, OPTION_PARAMETERS, RESULT_ROLE, SEQUENCE_ROLES, SINGLETON_TAG
from .mrml.study_selection import (
    describe_volume,
    get_study_key,
    infer_sequences,
    list_result_inputs,
    list_scan_nodes,
    rank_study_scans,
)

MASK = "mask"
RESULT = "result"
REFERENCE_ROLES: dict[str, str] = {**SEQUENCE_ROLES, MASK: BRAIN_MASK_ROLE, RESULT: RESULT_ROLE}


class ParameterNode:
    def __init__(self, scene: Any) -> None:
        self.scene = scene

    @property
    def node(self) -> Any:
        node = self.scene.GetSingletonNode(SINGLETON_TAG, "vtkMRMLScriptedModuleNode")
        if not node:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(SINGLETON_TAG)
            node.SetModuleName("GliomaSeg")
            node = self.scene.AddNode(node)
        return node

    def __getitem__(self, role: str) -> Any:
        """Return the node that `role` (a sequence, MASK or RESULT) references, or None."""
        return self.node.GetNodeReference(REFERENCE_ROLES[role])

    def __setitem__(self, role: str, node: Any) -> None:
        """Set the node of `role`. A newly selected volume clears the brain mask, which is valid for one study only."""
        if role in SEQUENCES and node and node not in self.volumes.values():
            self[MASK] = None
        self._set_reference(role, node)

    def set_inputs(self, volumes: Mapping[SequenceName, Any], brain_mask: Any = None) -> None:
        """Replace the selection of every sequence, and the brain mask."""
        for sequence in SEQUENCES:
            self._set_reference(sequence, volumes.get(sequence))
        self[MASK] = brain_mask

    @property
    def volumes(self) -> dict[SequenceName, Any]:
        return {sequence: self[sequence] for sequence in SEQUENCES if self[sequence]}

    @property
    def options(self) -> dict[str, Any]:
        stored_values = {name: self.node.GetParameter(parameter) for name, parameter in OPTION_PARAMETERS.items()}
        return asdict(Options()) | {name: json.loads(text) for name, text in stored_values.items() if text}

    def set_option(self, name: str, value: Any) -> None:
        self.node.SetParameter(OPTION_PARAMETERS[name], json.dumps(value))

    def swap_sequences(self, first: SequenceName, second: SequenceName) -> None:
        self.set_inputs(self.volumes | {first: self[second], second: self[first]}, self[MASK])

    def get_validation_error(self) -> str | None:
        """Return the reason why the selection cannot be segmented, or None if it is valid."""
        volumes = self.volumes
        if not volumes:
            return "Load a study, and choose its sequences."
        for sequence, node in volumes.items():
            if duplicate := next((other for other in volumes if other != sequence and volumes[other] is node), None):
                return f"{sequence.display_name} and {duplicate.display_name} are the same volume. Change one."
        try:
            require_sequences(volumes, METHODS[MethodName(self.options["method"])].needs_all_sequences)
        except InputError as error:
            return str(error)
        return None

    def infer_inputs(self, nodes: Iterable[Any] | None = None) -> None:
        """Assign each unset sequence the volume that its name or headers identify, within one study.

        `nodes` defaults to the scene's volumes, without those that were segmented apart from the selected ones.
        """
        selected_nodes = set(self.volumes.values())
        if nodes is None:
            other_studies = [
                inputs
                for inputs in list_result_inputs(self.scene)
                if selected_nodes and inputs.isdisjoint(selected_nodes)
            ]
            nodes = set(list_scan_nodes(self.scene)).difference(*other_studies)
        for sequence, node in infer_sequences(nodes, selected_nodes).items():
            if not self[sequence]:
                self[sequence] = node

    def compute_fingerprint(self) -> list[object]:
        """Return a value that changes with the options, and with the selected volumes' voxels and positions."""
        fingerprint: list[object] = [self.options]
        for role in (*SEQUENCES, MASK):
            if node := self[role]:
                matrix, transform, image = vtk.vtkMatrix4x4(), node.GetParentTransformNode(), node.GetImageData()
                node.GetIJKToRASMatrix(matrix)
                fingerprint += [role, node.GetID(), matrix.GetData(), image and image.GetMTime()]
                fingerprint.append(transform and transform.GetTransformToWorldMTime())
        return fingerprint

    def read_study(self) -> Study:
        volumes = self.volumes
        reference = volumes[get_reference_sequence(volumes)]
        scans = {
            sequence: Scan(
                read_node(node, reference),
                f"'{node.GetName()}'",
                *get_dicom_identity(node),
                _create_record(node, sequence),
            )
            for sequence, node in volumes.items()
        }
        brain_mask = read_node(self[MASK], reference) if self[MASK] else None
        return Study(scans, brain_mask, explicit_sequences=frozenset(scans))

    def _set_reference(self, role: str, node: Any) -> None:
        self.node.SetNodeReferenceID(REFERENCE_ROLES[role], node.GetID() if node else None)


def _create_record(node: Any, sequence: SequenceName) -> ScanRecord:
    """Return the record of `node`, with the ranking's reason if the ranking agrees with the selection."""
    selection = rank_study_scans(node.GetScene(), get_study_key(node))
    if selection.chosen.get(sequence) is node:
        return selection.create_record(sequence)
    return create_scan_record(describe_volume(node))
