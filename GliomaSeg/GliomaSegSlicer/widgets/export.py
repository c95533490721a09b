"""The Export step: naming, saving and exporting the result."""

import datetime
from pathlib import Path
from typing import Any

import qt
import slicer

from GliomaSegLib.core.result import Result
from GliomaSegLib.export.directories import export_training_case
from GliomaSegLib.export.exporters import EXPORTERS, check_exportable, export_result, get_exporter
from GliomaSegLib.export.interface import Exporter
from GliomaSegLib.io.image_files import get_image_stem
from GliomaSegLib.io.result_directory import save_result
from GliomaSegLib.utils.errors import InputError

from ..mrml.dicom import list_dicom_files
from ..mrml.nodes import get_nodes_by_class
from ..mrml.study_selection import get_result_inputs
from .section import Step, fill_combo_box, set_label_text
from .worklist import WorklistStep

TRAINING_CASE = "case"
DICOM_SUFFIX = ".dcm"
EXPORT_TITLES = {exporter.suffix: exporter.description for exporter in EXPORTERS} | {TRAINING_CASE: "Training case"}
READER_SETTING, DATE_SETTING, DIRECTORY_SETTING = (
    "GliomaSeg/Reader",
    "GliomaSeg/AppendDate",
    "GliomaSeg/ExportDirectory",
)


class ExportStep(Step):
    title = "Export"
    ui_file = "Export.ui"
    message_name = "exportMessage"

    def set_up(self) -> None:
        ui, settings = self.ui, self.panel.settings
        self._status = ""
        fill_combo_box(ui.exportInput, EXPORT_TITLES)
        ui.readerInput.text, ui.dateInput.checked = (
            settings.value(READER_SETTING) or "",
            settings.value(DATE_SETTING) == "yes",
        )
        self.connect_action(ui.studyNameInput, "textEdited(QString)", self._rename_result)
        self.connect_action(
            ui.readerInput, "textEdited(QString)", lambda: settings.setValue(READER_SETTING, ui.readerInput.text)
        )
        self.connect_action(
            ui.dateInput, "clicked()", lambda: settings.setValue(DATE_SETTING, "yes" if ui.dateInput.checked else "no")
        )
        self.connect_action(ui.reviewedInput, "clicked()", lambda: self.result.set_reviewed(ui.reviewedInput.checked))
        self.connect_action(ui.saveButton, "clicked()", self._save_result)
        self.connect_action(ui.saveAsButton, "clicked()", self._save_result_as)
        self.connect_action(ui.exportInput, "activated(int)", lambda: None)
        self.connect_action(ui.summaryButton, "clicked()", self._copy_summary)
        self.connect_action(ui.exportButton, "clicked()", self._export_result)

    def handle_result_change(self) -> None:
        self._status = ""
        self.ui.studyNameInput.text = self.result.node.GetName() if self.logic.result else ""

    def handle_edit(self, node: Any) -> None:
        self._status = ""

    def update_widgets(self) -> None:
        ui, result = self.ui, self.logic.result
        if not (result and self.is_active):
            return
        if not ui.studyNameInput.hasFocus():
            ui.studyNameInput.text = result.node.GetName()
        ui.saveButton.enabled = bool(self.panel.storage.get_directory(result))
        key, sequences = ui.exportInput.currentData, result.record.scan_geometries
        option_names = set(() if key == TRAINING_CASE else get_exporter(key).option_names)
        titles = {str(sequence): f"On the {sequence.display_name}" for sequence in sequences}
        fill_combo_box(ui.exportScanInput, {"": "On the mask's own scan", **titles})
        ui.exportScanInput.visible = bool(sequences and option_names & {"series", "grid"})
        ui.marginInput.visible = "margin_mm" in option_names
        set_label_text(ui.exportLabel, self._status)
        ui.reviewedInput.checked = False  # remains unchecked if the next line raises
        ui.reviewedInput.checked = bool(result.record.reviewed_mask and result.to_result().reviewed)

    def get_export_path(self, suffix: str) -> Path:
        """Return the study's name, with the reader and date if requested, in the directory of the last export."""
        from pathvalidate import sanitize_filename

        date = datetime.date.today().isoformat() if self.ui.dateInput.checked else ""
        stem = "_".join(filter(None, (self.result.node.GetName(), self.ui.readerInput.text.strip(), date)))
        directory = Path(self.panel.settings.value(DIRECTORY_SETTING) or Path.home())
        return (
            directory if directory.is_dir() else Path.home()
        ) / f"{sanitize_filename(stem, '_').strip('. ') or 'Study'}{suffix}"

    def _rename_result(self) -> None:
        if name := self.ui.studyNameInput.text.strip():
            self.result.set_name(name)

    def _record_export(self, path: Path, *notes: str) -> None:
        self.panel.settings.setValue(DIRECTORY_SETTING, str(path.parent))
        self._status = " ".join((f"Wrote {path.name}.", *notes))

    def _save_result(self) -> None:
        self.panel.ensure_packages()
        directory = self.panel.storage.get_directory(self.result)
        assert directory
        self.panel.get_step(WorklistStep).save_edits()
        self.panel.storage.save(self.result, self.result.to_result(), directory)
        self._status = f"Saved in {directory.name}."

    def _save_result_as(self) -> None:
        self.panel.ensure_packages()
        current, proposal = self.result.to_result(), self.get_export_path("")
        caption = f"Choose where to create the folder {proposal.name}"
        if parent := qt.QFileDialog.getExistingDirectory(self.panel.widget, caption, str(proposal.parent)):
            directory = Path(parent, proposal.name)
            if directory.resolve() == self.panel.storage.get_directory(self.result):
                self._save_result()
                return
            if any(directory.glob("*.npz")):
                raise InputError(
                    f"{directory} already holds a result. Change the study's name, or choose another folder."
                )
            if self.panel.get_step(WorklistStep).can_save(self.result):  # it stays the worklist's, so this is a copy
                save_result(current, directory)
            else:
                self.panel.storage.save(self.result, current, directory)
            self._record_export(directory)

    def _copy_summary(self) -> None:
        self.panel.ensure_packages()
        from GliomaSegLib.export.summary import create_summary

        qt.QApplication.clipboard().setText(create_summary(self.result.to_result()))
        self._status = "The summary is on the clipboard."

    def _export_result(self) -> None:
        self.panel.ensure_packages()
        key, result, self._status = self.ui.exportInput.currentData, self.result.to_result(), ""
        if key == TRAINING_CASE:
            self._export_training_case(result)
        else:
            self._export_file(result, get_exporter(key))

    def _export_training_case(self, result: Result) -> None:
        caption = "Choose an empty folder, named for the case"
        if directory := qt.QFileDialog.getExistingDirectory(
            self.panel.widget, caption, str(self.get_export_path("").parent)
        ):
            if any(map(get_image_stem, Path(directory).iterdir())):  # they may be the user's own scans
                raise InputError(f"{directory} already holds images. Choose an empty folder.")
            export_training_case(result, Path(directory))
            self._record_export(Path(directory))

    def _export_file(self, result: Result, exporter: Exporter) -> None:
        suffix = exporter.suffix
        check_exportable(result, suffix)
        name_filter = f"{exporter.description} (*{suffix})"
        if name := qt.QFileDialog.getSaveFileName(
            self.panel.widget, "Export", str(self.get_export_path(suffix)), name_filter
        ):
            # The dialog confirms overwriting the typed name only, not the name with an appended suffix.
            has_suffix = name.lower().endswith(DICOM_SUFFIX if exporter.format_name else suffix)
            path = Path(name if has_suffix else name + suffix)
            self._check_not_loaded(path)
            ui, option_names = self.ui, exporter.option_names
            sequence = ui.exportScanInput.currentData or None
            notes = export_result(
                result,
                path,
                overwrite=has_suffix or self._confirm_overwrite(path.exists()),
                format=exporter.format_name,
                dicom_files=self._find_dicom_files() if exporter.requires_dicom_source else (),
                series=sequence if "series" in option_names else None,
                grid=sequence if "grid" in option_names else None,
                margin_mm=ui.marginInput.value or None if "margin_mm" in option_names else None,
            )
            self._record_export(path, *notes)

    def _find_dicom_files(self) -> list[Path]:
        """Return the files of the result's scans. If they are unknown, ask for their directory."""
        files = [file for node in get_result_inputs(self.result.node).values() for file in list_dicom_files(node)]
        if files := files or list(self.panel.get_step(WorklistStep).get_scan_files()):
            return files
        if not (directory := qt.QFileDialog.getExistingDirectory(self.panel.widget, "Choose the study's DICOM folder")):
            raise InputError("Nothing was exported.")
        return [Path(directory)]

    def _check_not_loaded(self, path: Path) -> None:
        """Refuse to replace the file of a scan or of any other node in the scene."""
        storage_nodes = get_nodes_by_class(self.logic.scene, "vtkMRMLStorageNode")
        files = [Path(storage.GetFullNameFromFileName()) for storage in storage_nodes if storage.GetFileName()]
        if path.resolve() in map(Path.resolve, (*files, *self.panel.get_step(WorklistStep).get_scan_files())):
            raise InputError(f"{path} is loaded in this scene, and was not replaced. Choose another name.")

    def _confirm_overwrite(self, exists: bool) -> bool:
        if exists and not slicer.util.confirmYesNoDisplay("Replace what is already there?"):
            raise InputError("Nothing was exported.")
        return exists
