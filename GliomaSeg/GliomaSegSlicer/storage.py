"""Opening and saving the scene's results as result directories, and autosaving their edits."""

import json
import secrets
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from GliomaSegLib.core.result import Result, compute_mask_digest
from GliomaSegLib.core.sequences import SequenceName
from GliomaSegLib.io.result_directory import (
    LAYERS_FILE,
    MEASUREMENTS_FILE,
    RESULT_FILES,
    open_result,
    save_edits,
    save_result,
)
from GliomaSegLib.utils.errors import InputError, describe_error

from .mrml.nodes import get_nodes_by_class
from .mrml.scene_format import RESULT_ATTRIBUTE
from .mrml.scene_result import SceneResult

NAME_FILE = "name.txt"
"""Holds the result's name in a recovery directory."""


@dataclass(frozen=True)
class StoredResult:
    """The content of a result directory. Reading it needs no scene, so it can be prefetched in a thread."""

    directory: Path
    signature: list[object]
    result: Result
    layers: bytes

    @classmethod
    def read(cls, directory: Path) -> "StoredResult":
        signature = compute_signature(directory)
        return cls(directory, signature, open_result(directory), (directory / LAYERS_FILE).read_bytes())


@dataclass
class _SaveState:
    digest: str | None
    """Of the mask and record when they were last opened or saved."""
    directory: Path | None = None
    signature: list[object] | None = None
    recovery_directory: Path | None = None
    recovery_digest: str | None = None


class ResultStorage:
    """Knows each result's directory. That is not saved with the scene, whose copy of the mask can become outdated."""

    def __init__(self, scene: Any, recovery_root: Path) -> None:
        self._scene, self._recovery_root = scene, recovery_root
        self._states: dict[Any, _SaveState] = {}
        self._modified_nodes: set[Any] = set()
        self._current_node: Any = None

    def reset(self) -> None:
        """Release the nodes of a closing scene. Their recovery directories remain."""
        self._states, self._modified_nodes, self._current_node = {}, set(), None

    def open(self, directory: Path) -> SceneResult:
        """Return the result of `directory`. Unless it is open and up to date, it is added to the scene, hidden."""
        for node, state in self._states.items():
            is_open = state.directory == directory.resolve() and self._scene.IsNodePresent(node)
            if is_open and self.is_up_to_date(SceneResult(node)):
                return SceneResult(node)
        return self.add(StoredResult.read(directory), directory.resolve().name, {})

    def add(self, stored: StoredResult, name: str, inputs: Mapping[SequenceName, Any]) -> SceneResult:
        result = SceneResult.add(self._scene, stored.result, layers=stored.layers, inputs=inputs, name=name)
        result.set_visible(False)
        self._states[result.node] = _SaveState(
            _compute_digest(stored.result), stored.directory.resolve(), stored.signature
        )
        return result

    def track(self, result: SceneResult) -> None:
        """Watch `result`, the current one, whose record can change without an edit of its segments."""
        self._modified_nodes.update([self._current_node] if self._current_node else [])
        self._current_node = result.node
        self._record_baseline(result)

    def handle_scene_import(self) -> None:
        """Record the state of each result of a loaded scene, so that only later edits are autosaved."""
        for node in get_nodes_by_class(self._scene, "vtkMRMLSegmentationNode"):
            if node.GetAttribute(RESULT_ATTRIBUTE):
                self._record_baseline(SceneResult(node))

    def handle_file_saved(self, properties: Mapping[str, Any]) -> None:
        """Stop autosaving each result without a directory that Slicer has saved. `properties` are its writer's."""
        is_bundle = str(properties.get("fileName", "")).lower().endswith(".mrb")
        for node, state in self._states.items():
            is_written = self._scene.IsNodePresent(node) and (is_bundle or node.GetID() == properties.get("nodeID"))
            if is_written and not state.directory:
                with suppress(InputError):
                    self.mark_saved(SceneResult(node), SceneResult(node).to_result())

    def mark_modified(self, node: Any) -> None:
        self._states.setdefault(node, _SaveState(None))
        self._modified_nodes.add(node)

    def get_directory(self, result: SceneResult) -> Path | None:
        """Return the directory that `result` was opened from or last saved to."""
        return self._states[result.node].directory if result.node in self._states else None

    def is_up_to_date(self, result: SceneResult) -> bool:
        """Return whether `result` has a directory whose files have not changed since it was opened or saved."""
        state = self._states[result.node]
        return state.directory is not None and state.signature == compute_signature(state.directory)

    def has_unsaved_changes(self, result: SceneResult, current: Result) -> bool:
        """`current` is the value of `result.to_result()`."""
        return self._states[result.node].digest != _compute_digest(current)

    def save(self, result: SceneResult, current: Result, directory: Path, *, overwrite: bool = False) -> None:
        """Write `current`, the value of `result.to_result()`. Only `overwrite` replaces another result's edits."""
        state = self._states.setdefault(result.node, _SaveState(None))
        if state.directory != directory.resolve() or not (directory / LAYERS_FILE).exists():
            try:
                save_result(current, directory, overwrite=overwrite)
            except InputError as error:
                raise InputError(str(error).partition(" Choose another")[0] + " Choose another name.") from error
        elif self.is_up_to_date(result):
            save_edits(current, directory)
        else:
            raise InputError(
                f"{directory} was changed by another program since it was opened, and was not replaced. "
                "Under Export, save this result in another folder."
            )
        state.directory, state.signature = directory.resolve(), compute_signature(directory)
        self.mark_saved(result, current)

    def mark_saved(self, result: SceneResult, current: Result) -> None:
        """Record that a file of the user's holds `current`, and delete its recovery directory."""
        state = self._states[result.node]
        state.digest = _compute_digest(current)
        _remove_recovery_directory(state)

    def autosave(self) -> None:
        """Write each unsaved result to its recovery directory. Raise `InputError` with those that failed."""
        for node in [node for node in self._states if not self._scene.IsNodePresent(node)]:  # the user deleted it
            _remove_recovery_directory(self._states.pop(node))
        nodes, self._modified_nodes = {*self._modified_nodes, self._current_node} & self._states.keys(), set()
        messages = []
        for node in nodes:
            try:
                self._write_recovery_directory(SceneResult(node), self._states[node])
            except (InputError, OSError) as error:
                self._modified_nodes.add(node)
                messages.append(f"The edits of '{node.GetName()}' were not autosaved. {describe_error(error)}")
        if messages:
            raise InputError("\n".join(messages))

    def list_recovery_directories(self) -> list[Path]:
        """Return the autosaved results that are not in the scene, the latest first."""
        in_use = {state.recovery_directory for state in self._states.values()}
        files = sorted(self._recovery_root.glob(f"*/{MEASUREMENTS_FILE}"), key=lambda file: -file.stat().st_mtime)
        return [file.parent for file in files if file.parent not in in_use]

    def restore(self, recovery_directory: Path) -> SceneResult:
        """Add an autosaved result to the scene. It stays autosaved until the user saves it."""
        stored = StoredResult.read(recovery_directory)
        result = self.add(stored, read_recovery_name(recovery_directory), {})
        self._states[result.node] = _SaveState(
            None, recovery_directory=recovery_directory, recovery_digest=_compute_digest(stored.result)
        )
        return result

    def _record_baseline(self, result: SceneResult) -> None:
        if result.node not in self._states:
            self._states[result.node] = state = _SaveState(None)
            with suppress(InputError):  # the panel shows the reason
                state.digest = _compute_digest(result.to_result())

    def _write_recovery_directory(self, result: SceneResult, state: _SaveState) -> None:
        current = result.to_result()
        digest = _compute_digest(current)
        if digest == state.digest:
            _remove_recovery_directory(state)
        elif not (state.recovery_directory and (state.recovery_directory / LAYERS_FILE).exists()):
            self._recovery_root.mkdir(mode=0o700, parents=True, exist_ok=True)
            directory = self._recovery_root / secrets.token_hex(8)
            directory.mkdir()
            (directory / NAME_FILE).write_text(result.node.GetName(), encoding="utf-8")
            save_result(current, directory)
            state.recovery_directory = directory
        elif digest != state.recovery_digest:
            save_edits(current, state.recovery_directory)
        state.recovery_digest = digest


def read_recovery_name(recovery_directory: Path) -> str:
    return (recovery_directory / NAME_FILE).read_text(encoding="utf-8")


def compute_signature(directory: Path) -> list[object]:
    """Return a value that changes when a file of the result in `directory` is written."""
    paths = (directory / name for name in RESULT_FILES)
    return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths if path.exists()]


def _compute_digest(result: Result) -> str:
    return compute_mask_digest(result.labels.array) + json.dumps(result.record.to_json())


def _remove_recovery_directory(state: _SaveState) -> None:
    if state.recovery_directory:
        shutil.rmtree(state.recovery_directory, ignore_errors=True)
    state.recovery_directory = None
