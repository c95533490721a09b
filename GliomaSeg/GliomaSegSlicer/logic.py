"""Segments the selected volumes in the worker process, and adds the result to the scene."""

import shutil
import tempfile
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from GliomaSegLib.core.options import Options
from GliomaSegLib.core.sequences import SequenceName
from GliomaSegLib.core.study import Study
from GliomaSegLib.utils.errors import ContentError, InputError
from GliomaSegLib.worker.messages import ErrorEvent, ProgressEvent, SegmentationRequest, SpeculativeRequest
from GliomaSegLib.worker.study_transfer import pack_study, restore_scan_names, unpack_result

from .display import overlays, views
from .mrml.scene_format import INPUT_BRAIN_MASK_ROLE
from .mrml.scene_result import SceneResult
from .mrml.study_names import get_study_name
from .mrml.study_selection import get_result_inputs
from .parameter_node import MASK, RESULT, ParameterNode
from .worker_client import WorkerClient


@dataclass
class _ActiveRun:
    request: SegmentationRequest
    inputs: dict[SequenceName, Any]
    brain_mask: Any
    scan_names: dict[SequenceName, str]
    fingerprint: list[object]


class SegmentationLogic:
    """Non-blocking: call `start_segmentation`, then `poll_result`. The scene changes only when the run completes."""

    def __init__(self, scene: Any, create_worker: Callable[[], WorkerClient]) -> None:
        self.scene = scene
        self.parameter_node = ParameterNode(scene)
        self.stage = ""
        self.worker: WorkerClient | None = None
        self.create_worker = create_worker
        self._run: _ActiveRun | None = None
        self._failed_run: tuple[list[object], ContentError] | None = None
        self._requested_fingerprint: list[object] = []
        self._speculative_directory: Path | None = None

    @property
    def is_running(self) -> bool:
        return self._run is not None

    @property
    def result(self) -> SceneResult | None:
        return SceneResult(self.parameter_node[RESULT]) if self.parameter_node[RESULT] else None

    @property
    def content_error(self) -> ContentError | None:
        """The last run's failed checks, or None once the inputs or options have changed."""
        if self._failed_run and self._failed_run[0] == self.parameter_node.compute_fingerprint():
            return self._failed_run[1]
        return None

    def ensure_worker(self) -> WorkerClient:
        if not (self.worker and self.worker.is_alive):
            self.stop_worker()
            self.worker = self.create_worker()
        return self.worker

    def start_speculative_run(self) -> None:
        """Have an idle worker segment a valid selection with new scans or options, so that its run returns at once."""
        if not self.worker or self.is_running:
            return
        if self._update_requested_fingerprint() and not self.parameter_node.get_validation_error():
            with suppress(InputError, OSError):  # `start_segmentation` reports it
                options, study = Options(**self.parameter_node.options), self.parameter_node.read_study()
                self._speculative_directory = _pack_worker_study(self.worker, study)
                self.worker.send_request(SpeculativeRequest(self._speculative_directory, options))

    def start_segmentation(self, *, override_checks: bool = False, accepted_checks: Collection[str] = ()) -> None:
        """Start a run that overrides the failed checks whose IDs are in `accepted_checks`, or all of them."""
        if message := "A run is going on." if self.is_running else self.parameter_node.get_validation_error():
            raise InputError(message)
        options = replace(Options(**self.parameter_node.options), override_checks=override_checks)
        study, worker = self.parameter_node.read_study(), self.ensure_worker()
        self._update_requested_fingerprint()
        request = SegmentationRequest(_pack_worker_study(worker, study), options, tuple(accepted_checks))
        worker.send_request(request)
        scan_names = {sequence: scan.name for sequence, scan in study.scans.items()}
        self._run = _ActiveRun(
            request=request,
            inputs=self.parameter_node.volumes,
            brain_mask=self.parameter_node[MASK],
            scan_names=scan_names,
            fingerprint=self._requested_fingerprint,
        )
        self._failed_run, self.stage = None, "Starting"

    def poll_result(self, *, select: bool = True) -> SceneResult | None:
        """Return the result if the run has just completed, else None. Raise `InputError` if it failed.

        The result is added hidden if `select` is false, or if other scans have been selected since the run started.
        """
        if not (self._run and self.worker):
            return None
        run = self._run
        if not all(self.scene.IsNodePresent(node) for node in run.inputs.values()):
            self.stop_worker()
            raise InputError("The run was cancelled, since one of its volumes was removed from the scene.")
        for event in self.worker.read_events():
            if isinstance(event, ProgressEvent):
                self.stage = event.stage
                continue
            self._run = None
            try:
                if isinstance(event, ErrorEvent):
                    error = _create_error(event, run.scan_names)
                    if isinstance(error, ContentError):
                        self._failed_run = run.fingerprint, error
                    raise error
                return self._add_result(run, select=select and self.parameter_node.volumes == run.inputs)
            finally:
                shutil.rmtree(run.request.study_directory, ignore_errors=True)
        return None

    def stop_worker(self) -> None:
        """Terminate the worker process, which cancels any run."""
        if self.worker:
            self.worker.close()
        self.worker = self._run = None

    def select_result(self, node: Any) -> None:
        """Display the result `node` and select its inputs. If `node` is None, close the current result."""
        if (previous := self.result) and previous.node is not node:
            overlays.remove_temporary_nodes(previous)
            previous.set_visible(False)
        self.parameter_node[RESULT] = node
        if result := self.result:
            self.parameter_node.set_inputs(get_result_inputs(node), node.GetNodeReference(INPUT_BRAIN_MASK_ROLE))
            result.set_visible(True)
            views.show_result(result)

    def _update_requested_fingerprint(self) -> bool:
        """Return whether the scans or options have changed since the last request. If so, cancel its speculation."""
        fingerprint = self.parameter_node.compute_fingerprint()
        has_changed, self._requested_fingerprint = fingerprint != self._requested_fingerprint, fingerprint
        if has_changed and self._speculative_directory:
            shutil.rmtree(self._speculative_directory, ignore_errors=True)
        return has_changed

    def _add_result(self, run: _ActiveRun, *, select: bool) -> SceneResult:
        segmented, layers = unpack_result(run.request.study_directory)
        name = get_study_name(run.inputs.values())
        result = SceneResult.add(self.scene, segmented, layers=layers, inputs=run.inputs, name=name)
        result.node.SetNodeReferenceID(INPUT_BRAIN_MASK_ROLE, run.brain_mask and run.brain_mask.GetID())
        if select:
            self.select_result(result.node)
        else:
            result.set_visible(False)
        return result


def _pack_worker_study(worker: WorkerClient, study: Study) -> Path:
    """Return a new directory of `worker` that holds `study`."""
    directory = Path(tempfile.mkdtemp(dir=worker.temporary_directory))
    pack_study(study, directory)
    return directory


def _create_error(event: ErrorEvent, scan_names: dict[SequenceName, str]) -> InputError:
    """Return the exception for `event`, with the volumes' names in its messages."""
    failures = [replace(failure, message=restore_scan_names(failure.message, scan_names)) for failure in event.failures]
    return ContentError(failures) if failures else InputError(restore_scan_names(event.message, scan_names))
