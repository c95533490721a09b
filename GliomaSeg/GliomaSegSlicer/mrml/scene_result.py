"""A result in the scene: a segmentation node that carries its record, and refers to its table and review data."""

import io
import json
from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import slicer

from GliomaSegLib.core.diameters import Diameters
from GliomaSegLib.core.labels import CAVITY_SEGMENT, Region, SegmentDefinition, get_segment_definitions
from GliomaSegLib.core.record import RunRecord
from GliomaSegLib.core.result import Result
from GliomaSegLib.core.sequences import SequenceName
from GliomaSegLib.core.serialization import deserialize_diameters
from GliomaSegLib.core.study import get_reference_sequence
from GliomaSegLib.imaging.grid import LPS_TO_RAS, Grid
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.review_layers import read_layers
from GliomaSegLib.utils.errors import InputError

from .scene_format import (
    COMPUTED_DIAMETERS_ATTRIBUTE,
    DIAMETER_ROLE,
    INPUT_ROLES,
    RESULT_ATTRIBUTE,
    REVIEW_DATA_ROLE,
    TABLE_ROLE,
    VERSION,
    VERSION_KEY,
)
from .segments import add_segments, get_grid, read_labels, set_grid, write_labels

TABLE_REGIONS = (Region.NCR, Region.ED, Region.ET, Region.TC, Region.WT)
LAYERS_CACHE_SIZE = 3
_layers_cache: dict[int, dict[str, Volume]] = {}
"""Keyed by the modification time of the review data node, which is unique among all VTK objects."""


class SceneResult:
    def __init__(self, node: Any) -> None:
        self.node = node
        self.scene = node.GetScene()

    @classmethod
    def add(
        cls, scene: Any, result: Result, *, layers: bytes, inputs: Mapping[SequenceName, Any], name: str
    ) -> "SceneResult":
        """Add `result` as new nodes, so that no earlier result changes.

        `layers` is its review archive. `inputs` holds those of its scans that are in the scene.
        """
        name = scene.GenerateUniqueName(name) if scene.GetFirstNodeByName(name) else name
        # One text node holds all review images: a dozen volume nodes would crowd every selector and the save dialog.
        data = scene.AddNewNodeByClass("vtkMRMLTextNode", f"{name} review data")
        data.SetForceCreateStorageNode(data.CreateStorageNodeAlways)
        data.SetText(b64encode(layers).decode())
        _cache_layers(data, {**result.layers, "automatic": result.automatic})
        node = slicer.vtkMRMLSegmentationNode()
        node.SetName(name)
        set_grid(node, result.labels.grid)
        add_segments(node, result.labels, result.segments)
        _store_record(node, result.record)
        node.SetNodeReferenceID(REVIEW_DATA_ROLE, data.GetID())
        node.SetNodeReferenceID(TABLE_ROLE, scene.AddNewNodeByClass("vtkMRMLTableNode", f"{name} volumes").GetID())
        scene.AddNode(node)
        node.CreateDefaultDisplayNodes()
        node.GetDisplayNode().SetOpacity2DFill(0.25)
        node.GetDisplayNode().SetSegmentOpacity3D("ED", 0.3)
        added = cls(node)
        added.set_inputs(inputs)
        added.update_table()
        return added

    def set_inputs(self, inputs: Mapping[SequenceName, Any]) -> None:
        """Reference the volume nodes that the result was computed from, and follow the reference scan's transform."""
        for sequence, volume in inputs.items():
            self.node.SetNodeReferenceID(INPUT_ROLES[sequence], volume.GetID())
        if reference := self.reference:
            self.node.SetNodeReferenceID(self.node.GetReferenceImageGeometryReferenceRole(), reference.GetID())
            self.node.SetAndObserveTransformNodeID(reference.GetTransformNodeID())

    def set_record(self, record: RunRecord) -> None:
        _store_record(self.node, record)

    def set_name(self, name: str) -> None:
        self.node.SetName(name)
        for role, suffix in ((REVIEW_DATA_ROLE, "review data"), (TABLE_ROLE, "volumes")):
            if node := self.node.GetNodeReference(role):
                node.SetName(f"{name} {suffix}")

    @property
    def record(self) -> RunRecord:
        saved = json.loads(self.node.GetAttribute(RESULT_ATTRIBUTE))
        if saved[VERSION_KEY] > VERSION:
            raise InputError("This scene was saved by a later release. Update GliomaSeg.")
        return RunRecord.from_json(saved)

    @property
    def reference(self) -> Any:
        """The input on whose grid the result lies, or None once it is deleted."""
        return self.node.GetNodeReference(INPUT_ROLES[get_reference_sequence(self.record.sequences)])

    @property
    def layers(self) -> dict[str, Volume]:
        data = self.node.GetNodeReference(REVIEW_DATA_ROLE)
        if data and data.GetMTime() in _layers_cache:  # `GetText` copies megabytes
            return _layers_cache[data.GetMTime()]
        if not (text := data and data.GetText()):
            raise InputError(f"The review data of '{self.node.GetName()}' is not in the scene. Segment again.")
        _cache_layers(data, read_layers(io.BytesIO(b64decode(text))))
        return _layers_cache[data.GetMTime()]

    @property
    def result_to_node(self) -> np.ndarray:
        """The affine from the result's LPS coordinates to the node's: the identity, unless a transform was hardened."""
        automatic, current = self.layers["automatic"].grid, get_grid(self.node)
        return current.affine @ np.linalg.inv(automatic.affine) if current.shape == automatic.shape else np.eye(4)

    def to_node_grid(self, grid: Grid) -> Grid:
        return grid.apply_transform(self.result_to_node)

    def to_ras(self, lps: Any) -> np.ndarray:
        """Convert the result's `lps` points to the node's RAS coordinates."""
        return Grid((), LPS_TO_RAS @ self.result_to_node).index_to_lps(np.array(lps))

    def world_to_lps(self, world_ras: Any) -> np.ndarray:
        """Convert one point of a view to the result's LPS coordinates."""
        local = [0.0, 0.0, 0.0]
        self.node.TransformPointFromWorld(list(world_ras), local)
        return Grid((), LPS_TO_RAS @ self.result_to_node).lps_to_index(np.array(local))

    def read_labels(self) -> Volume:
        grid = self.layers["automatic"].grid
        return Volume(read_labels(self.node, self.to_node_grid(grid)), grid)

    def set_labels(self, labels: np.ndarray) -> None:
        grid = self.to_node_grid(self.layers["automatic"].grid)
        write_labels(self.node, Volume(labels, grid), (*get_segment_definitions(self.record.has_t1ce), CAVITY_SEGMENT))

    def to_result(self) -> Result:
        """Return the library's `Result`, with the current segments and dragged diameters."""
        layers, record = dict(self.layers), self.record
        if line_pairs := self.list_line_pairs():
            drawn = [pair for pair in (self.read_dragged_diameters(*lines) for lines in line_pairs) if pair]
            record = replace(record, drawn_diameters=drawn)
        return Result(self.read_labels(), layers.pop("automatic"), record, layers)

    def set_reviewed(self, reviewed: bool) -> None:
        record = self.to_result().mark_reviewed().record
        _store_record(self.node, record if reviewed else replace(record, reviewed_mask=None))

    def set_visible(self, visible: bool) -> None:
        for node in (self.node, *(line for pair in self.list_line_pairs() for line in pair)):
            node.SetDisplayVisibility(visible)

    def list_owned_nodes(self) -> list[Any]:
        """Return the review data, table and line nodes that are saved with this result."""
        nodes = [self.node.GetNodeReference(role) for role in (REVIEW_DATA_ROLE, TABLE_ROLE)]
        return [node for node in nodes if node] + [line for pair in self.list_line_pairs() for line in pair]

    def add_segment(self, definition: SegmentDefinition) -> None:
        """Add an empty segment for `definition`, unless the result has one."""
        segmentation = self.node.GetSegmentation()
        if not segmentation.GetSegment(definition.id):
            segmentation.AddEmptySegment(definition.id, definition.name, definition.colour)
            segmentation.GetSegment(definition.id).SetTerminology(definition.terminology)

    def list_line_pairs(self) -> list[tuple[Any, Any]]:
        """Return the longest and the perpendicular line node of each measured lesion."""
        lines = (
            self.node.GetNthNodeReference(DIAMETER_ROLE, index)
            for index in range(self.node.GetNumberOfNodeReferences(DIAMETER_ROLE))
        )
        return [
            (line, line.GetNodeReference(DIAMETER_ROLE))
            for line in lines
            if line and line.GetNodeReference(DIAMETER_ROLE)
        ]

    def read_dragged_diameters(self, longest: Any, perpendicular: Any) -> Diameters | None:
        """Return the diameters of the two line nodes if the user has moved them, else None."""
        computed = deserialize_diameters(json.loads(longest.GetAttribute(COMPUTED_DIAMETERS_ATTRIBUTE)))
        if longest.GetNumberOfControlPoints() + perpendicular.GetNumberOfControlPoints() < 4:
            return None
        ras = np.array(
            [line.GetNthControlPointPosition(index) for line in (longest, perpendicular) for index in (0, 1)]
        )
        points = Grid((), LPS_TO_RAS @ self.result_to_node).lps_to_index(ras).round(2)
        if np.allclose(points, computed.longest_lps + computed.perpendicular_lps, rtol=0, atol=0.05):
            return None
        return replace(computed, longest_lps=points[:2].tolist(), perpendicular_lps=points[2:].tolist())

    def get_table_rows(self) -> list[list[str]]:
        """Return the table's cells as text."""
        table = self.node.GetNodeReference(TABLE_ROLE)
        if not table:
            return self._compute_table_rows()
        columns = range(table.GetNumberOfColumns())
        return [[table.GetCellText(row, column) for column in columns] for row in range(table.GetNumberOfRows())]

    def update_table(self) -> None:
        table = self.node.GetNodeReference(TABLE_ROLE)
        if not table or (rows := self._compute_table_rows()) == self.get_table_rows():
            return
        was_modifying = table.StartModify()
        table.RemoveAllColumns()
        for title in ("Region", "Name", "Volume (mL)", "Change (mL)", "Reading"):
            table.AddColumn().SetName(title)
        for row in rows:
            index = table.AddEmptyRow()
            for column, text in enumerate(row):
                table.SetCellText(index, column, str(text))
        table.SetUseColumnTitleAsColumnHeader(True)
        table.SetLocked(True)
        table.EndModify(was_modifying)

    def _compute_table_rows(self) -> list[list[str]]:
        try:
            result = self.to_result()
        except InputError as error:  # replace the stale volumes
            return [["", "", "", "", str(error)]]
        current, automatic, texts = result.volumes_ml, result.automatic_volumes_ml, result.volume_texts
        rows = []
        for region in TABLE_REGIONS:
            ml = current[region]
            numbers = ("", "") if ml is None else (f"{ml:.3f}", f"{ml - (automatic[region] or 0):+.3f}")
            rows.append([region.value, region.display_name, *numbers, texts[region]])
        return rows


def _store_record(node: Any, record: RunRecord) -> None:
    node.SetAttribute(RESULT_ATTRIBUTE, json.dumps({VERSION_KEY: VERSION, **record.to_json()}))


def _cache_layers(data: Any, layers: dict[str, Volume]) -> None:
    _layers_cache[data.GetMTime()] = layers
    for modified_time in list(_layers_cache)[:-LAYERS_CACHE_SIZE]:
        del _layers_cache[modified_time]
