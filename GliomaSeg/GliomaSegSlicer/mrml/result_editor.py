"""Editing a result through a hidden Segment Editor widget, which owns the tools and the undo history."""

from typing import Any

import numpy as np
import slicer

from GliomaSegLib.analysis.nesting import apply_nesting
from GliomaSegLib.core.labels import Label
from GliomaSegLib.core.result import compute_mask_digest
from GliomaSegLib.core.study import get_reference_sequence
from GliomaSegLib.utils.errors import InputError

from ..display import overlays
from .scene_format import SINGLETON_TAG
from .scene_result import SceneResult


class ResultEditor:
    """Applies the regions' nesting to the tools' edits, since the Segment Editor treats segments as unrelated."""

    _version: np.ndarray | None
    """The labels without the user's edits, or None if they are the automatic ones."""

    def __init__(self, widget: Any, scene: Any) -> None:
        self.widget, self._scene = widget, scene
        self.protect_inner = True
        self.fill_removed_core = True
        """Both are the arguments of `apply_nesting`."""
        self._set_result(None)

    def attach(self, result: SceneResult | None) -> None:
        """Start editing `result`. A separate settings node keeps the Segment Editor module's unchanged."""
        self._set_result(None)
        settings = self._scene.GetSingletonNode(SINGLETON_TAG, "vtkMRMLSegmentEditorNode")
        if not settings:
            settings = slicer.vtkMRMLSegmentEditorNode()
            settings.SetSingletonTag(SINGLETON_TAG)
            settings = self._scene.AddNode(settings)
        settings.SetOverwriteMode(settings.OverwriteAllSegments)
        self.widget.setMRMLSegmentEditorNode(settings)
        self.widget.setMRMLScene(self._scene)
        self.widget.setActiveEffect(None)
        self._release_source()
        self.widget.setSegmentationNode(result and result.node)
        if result:
            self.widget.setSourceVolumeNode(
                overlays.get_scan_node(result, get_reference_sequence(result.record.sequences))
            )
            self._set_result(result)

    def detach(self) -> None:
        self._set_result(None)
        self._release_source()
        self.widget.setSegmentationNode(None)
        self.widget.removeViewObservations()

    def apply_labels(self, labels: np.ndarray) -> None:
        """Replace the result's labels, as one undo step."""
        assert self.result
        if not np.array_equal(labels, self.result.read_labels().array):
            self.widget.saveStateForUndo()
            self.result.set_labels(labels)
            self._set_labels(labels, None)

    def apply_version(self, version: np.ndarray) -> None:
        """Take the labels `version` wherever the user has not edited. An earlier version's labels are no edits."""
        assert self.result
        current = self.result.to_result()
        previous = current.automatic.array if self._version is None else self._version
        is_edited = current.labels.array != previous
        self.apply_labels(np.where(is_edited, current.labels.array, version))
        self._version = self._versions[self._digest] = np.where(is_edited, previous, version)

    def undo(self) -> None:
        self.widget.undo()
        self._accept_edit()

    def redo(self) -> None:
        self.widget.redo()
        self._accept_edit()

    def get_slice_baseline(self) -> np.ndarray | None:
        """Return the labels before the current series of strokes, which a click or any other 3-D edit ends."""
        return self._baselines.get(self._digest)

    def handle_edit(self, node: Any) -> None:
        """Nest a tool's edit of `node`. No undo state is added, so one undo reverts both."""
        if not self.result or node is not self.result.node:
            return
        before, after = self._labels, self._read_labels()
        if before is None or after is None or not self.widget.activeEffect():
            self._accept_edit()
        elif not np.array_equal(before, after):  # they are equal after this class's own write
            labels = apply_nesting(
                before, after, protect_inner=self.protect_inner, fill_removed_core=self.fill_removed_core
            )
            baseline = self.get_slice_baseline()
            self._set_labels(labels, before if baseline is None else baseline)
            protected_count = np.count_nonzero((labels != after) & (after != Label.BACKGROUND.value))
            self.protected_ml = int(protected_count) * self.result.layers["automatic"].grid.voxel_ml
            if not np.array_equal(labels, after):
                self.result.set_labels(labels)

    def _release_source(self) -> None:
        """Without a segmentation, the widget logs an error when its source volume changes or is removed."""
        if self.widget.segmentationNode():
            self.widget.setSourceVolumeNode(None)

    def _set_result(self, result: SceneResult | None) -> None:
        self.result = result
        self.protected_ml = 0.0
        """The volume of inner labels that the last stroke would have replaced."""
        self._labels: np.ndarray | None = None
        self._digest = ""
        self._baselines: dict[str, np.ndarray] = {}
        """The slice baseline of the latest states by their digests, so that it follows undo and redo."""
        self._version = None
        self._versions: dict[str, np.ndarray | None] = {}
        """`_version` of each state by its digest, so that it follows undo and redo."""
        if result:
            self._accept_edit()

    def _accept_edit(self) -> None:
        """Record the current labels as the state before the next edit, without nesting them."""
        self._set_labels(self._read_labels(), None)

    def _read_labels(self) -> np.ndarray | None:
        """Return None while the segments cannot be read. The volumes table shows the reason."""
        try:
            return self.result.read_labels().array if self.result else None
        except InputError:
            return None

    def _set_labels(self, labels: np.ndarray | None, baseline: np.ndarray | None) -> None:
        self._labels, self.protected_ml = labels, 0.0
        self._digest = "" if labels is None else compute_mask_digest(labels)
        self._version = self._versions.setdefault(self._digest, self._version)
        if baseline is not None:
            self._baselines = dict(list(self._baselines.items())[-self.widget.maximumNumberOfUndoStates :])
            self._baselines[self._digest] = baseline
