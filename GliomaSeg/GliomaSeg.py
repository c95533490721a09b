"""The module's entry point. Imports are deferred: the library is not on the path yet, and start-up must stay fast."""

import shutil
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qt
import slicer
from GliomaSegSlicer.paths import RESOURCES, add_library_to_path
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

if TYPE_CHECKING:
    from GliomaSegSlicer.logic import SegmentationLogic
    from GliomaSegSlicer.result_observer import ResultObserver

FILE_SAVED = "fileSaved(qSlicerIO::IOProperties)"


@cache
def get_result_observer() -> "ResultObserver":
    from GliomaSegSlicer.result_observer import ResultObserver

    return ResultObserver(slicer.mrmlScene, lambda refresh: qt.QTimer.singleShot(0, refresh))


def create_logic() -> "SegmentationLogic":
    from GliomaSegSlicer.logic import SegmentationLogic
    from GliomaSegSlicer.worker_client import WorkerClient

    return SegmentationLogic(slicer.mrmlScene, lambda: WorkerClient([shutil.which("PythonSlicer") or "PythonSlicer"]))


def _find_data_probes() -> list[Any]:
    window = slicer.util.mainWindow()
    return slicer.util.findChildren(window, "DataProbeCollapsibleWidget") if window else []


class GliomaSeg(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        add_library_to_path()
        parent.title = "GliomaSeg"
        parent.categories = ["Segmentation"]
        parent.dependencies = ["Segmentations", "SegmentEditor", "Terminologies", "Markups", "Tables", "SampleData"]
        parent.contributors = ["The GliomaSeg developers"]
        parent.helpText = (
            "Segments an adult glioma in T1, T1ce, T2 and FLAIR before surgery, and helps to check, correct and "
            "measure the result. For research only. Nothing leaves this computer."
        )
        parent.acknowledgementText = "The weights were trained on BraTS and BraTS-Africa, for non-commercial research."
        parent.icon = qt.QIcon(str(RESOURCES / "Icons" / "GliomaSeg.png"))
        slicer.app.connect("startupCompleted()", self.register_resources)

    def register_resources(self) -> None:
        import SampleData
        from GliomaSegSlicer.display.layout import register_layouts
        from GliomaSegSlicer.display.visit_layout import register_visit_layout
        from GliomaSegSlicer.sample_data import get_sample_source

        SampleData.SampleDataLogic.registerCustomSampleDataSource(**get_sample_source())
        slicer.modules.terminologies.logic().LoadTerminologyFromFile(
            str(RESOURCES / "Terminology" / "GliomaSeg.term.json")
        )
        register_layouts(slicer.mrmlScene)  # a saved scene may open in one
        register_visit_layout(slicer.mrmlScene)
        get_result_observer()


class GliomaSegWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        import qSlicerSegmentationsModuleWidgetsPythonQt  # noqa: F401  makes the Segment Editor's methods visible
        from GliomaSegSlicer.widgets.panel import Panel

        super().setup()
        self._expanded_probes: list[Any] = []
        self.logic = create_logic()
        # Local, not roaming: on Windows, a roaming profile is copied to a server.
        data_directory = Path(qt.QStandardPaths.writableLocation(qt.QStandardPaths.AppLocalDataLocation))
        self.panel = Panel(
            self.logic,
            get_result_observer(),
            settings=slicer.app.userSettings(),
            recovery_directory=data_directory / "GliomaSeg" / "autosave",
        )
        slicer.app.ioManager().connect(FILE_SAVED, self.panel.storage.handle_file_saved)
        slicer.app.connect("aboutToQuit()", self.cleanup)
        self.layout.addWidget(self.panel.widget)

    def enter(self) -> None:
        # The Data Probe takes a fifth of a laptop's screen, and resizes the panel with the text under the cursor.
        self._expanded_probes = [probe for probe in _find_data_probes() if not probe.collapsed]
        for probe in self._expanded_probes:
            probe.collapsed = True
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()
        for probe in self._expanded_probes:
            probe.collapsed = False

    def cleanup(self) -> None:
        slicer.app.ioManager().disconnect(FILE_SAVED, self.panel.storage.handle_file_saved)
        slicer.app.disconnect("aboutToQuit()", self.cleanup)
        self.panel.close()


class GliomaSegTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_segment_phantom()

    def test_segment_phantom(self) -> None:
        from GliomaSegSlicer.dependencies import ensure_installed
        from GliomaSegSlicer.self_test import run_self_test

        ensure_installed()
        slicer.mrmlScene.Clear()
        logic = create_logic()
        try:
            run_self_test(logic, slicer.app.processEvents)
        finally:
            logic.stop_worker()
        self.delayDisplay("The self-test passed.")
