import os
import sys
from contextlib import nullcontext
from importlib import import_module
from types import SimpleNamespace

import pytest
import slicer
from GliomaSegSlicer.logic import SegmentationLogic
from GliomaSegSlicer.mrml.scene_result import SceneResult
from GliomaSegSlicer.result_observer import ResultObserver
from GliomaSegSlicer.worker_client import WorkerClient
from PySide6 import QtCore, QtWidgets

from GliomaSegLib.analysis import review_candidates
from GliomaSegLib.core.result import compute_mask_digest
from GliomaSegLib.io.result_directory import pack_result_layers
from Testing.support import pythonqt
from Testing.support.mrml import add_volumes, create_scene, open_scene_v1
from Testing.support.panel import answer_file_dialogs, process_events, select_item, show_step
from Testing.support.workers import InProcessWorker


@pytest.fixture(scope="session")
def shared_scene(tmp_path_factory):
    return create_scene(tmp_path_factory.mktemp("mrml"))


@pytest.fixture(scope="session")
def cached_proposals():
    return {}


@pytest.fixture(autouse=True)
def share_proposals(cached_proposals, monkeypatch):
    """Run the error model once for each result, and not in every test that opens it."""
    propose = review_candidates.propose_for_tumour

    def propose_once(result, model):
        key = (
            result.automatic.grid.affine.tobytes(),
            compute_mask_digest(result.automatic.array),
            *sorted(result.layers),
        )
        if key not in cached_proposals:
            cached_proposals[key] = list(propose(result, model))
        return cached_proposals[key]

    monkeypatch.setattr(review_candidates, "propose_for_tumour", propose_once)


@pytest.fixture
def scene(shared_scene):
    yield shared_scene
    shared_scene.Clear(0)


@pytest.fixture
def logic(scene):
    logic = SegmentationLogic(scene, lambda: WorkerClient([sys.executable]))
    yield logic
    logic.stop_worker()


@pytest.fixture
def in_process_worker(logic, tmp_path_factory, monkeypatch):
    """Handle requests in this process, which keeps the networks loaded between tests."""
    logic.create_worker = lambda: InProcessWorker(tmp_path_factory.mktemp("worker"))
    monkeypatch.setattr("os.nice", lambda _: 0)


@pytest.fixture
def inputs(logic, synthetic):
    nodes = add_volumes(logic.scene, synthetic[0])
    logic.parameter_node.infer_inputs()
    return nodes


@pytest.fixture
def add_result(scene, inputs):
    """Return a function that adds a result to the scene as a completed run does."""

    def add(result):
        layers = pack_result_layers(result)
        return SceneResult.add(scene, result, layers=layers, inputs=inputs, name="GliomaSeg")

    return add


@pytest.fixture
def packaging(monkeypatch):
    """Mock the modules that the application has and slicer-core lacks."""
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
    packaging = SimpleNamespace(load_requirements=lambda file: ["deepbet"], pip_check=lambda _: True)
    util = SimpleNamespace(
        loadUI=pythonqt.load_ui,
        childWidgetVariables=pythonqt.get_child_widgets,
        confirmYesNoDisplay=None,
        RenderBlocker=nullcontext,
    )
    monkeypatch.setitem(sys.modules, "qt", pythonqt.qt)
    monkeypatch.setitem(sys.modules, "slicer.packaging", packaging)
    monkeypatch.setattr(slicer, "packaging", packaging, raising=False)
    monkeypatch.setattr(slicer, "util", util, raising=False)
    layout_manager = pythonqt.wrap_qobject(pythonqt.LayoutManager())
    monkeypatch.setattr(slicer, "app", SimpleNamespace(layoutManager=lambda: layout_manager), raising=False)
    return packaging


@pytest.fixture
def create_panel(logic, packaging, caplog, tmp_path_factory):
    """Return a function that creates an entered panel. All share the settings and the recovery directory."""
    directory, panels = tmp_path_factory.mktemp("user"), []
    result_observer = ResultObserver(logic.scene, lambda refresh: QtCore.QTimer.singleShot(0, refresh))

    def create():
        settings = pythonqt.qt.QSettings(str(directory / "Slicer.ini"), QtCore.QSettings.Format.IniFormat)
        panel = import_module("GliomaSegSlicer.widgets.panel").Panel(
            logic, result_observer, settings=settings, recovery_directory=directory / "autosave"
        )
        panel.is_entered = True  # `enter` would also start a worker
        panel.widget.show()
        panels.append(panel)
        return panel

    yield create
    for panel in panels:
        panel.autosave = lambda: None  # no test reads what its teardown would write
        panel.close()
    result_observer.close()
    assert not [record.exc_info for record in caplog.get_records("call") if record.exc_info]


@pytest.fixture
def panel(create_panel):
    return create_panel()


@pytest.fixture
def saved_result(panel):
    """The edited and reviewed result of the saved scene, open in the panel."""
    open_scene_v1(panel.logic.scene)
    process_events()
    return panel.logic.result


@pytest.fixture
def export_to(panel, monkeypatch):
    """Return a function that exports in the format `suffix` to `path`, and returns the error message."""

    def click_export(suffix, path):
        answer_file_dialogs(monkeypatch, path)
        show_step(panel, "Export")
        select_item(panel.ui.exportInput, suffix)
        panel.ui.exportButton.click()
        return panel.ui.exportMessage.text

    return click_export
