"""One study of a worklist, and its review state."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from GliomaSegLib.io.result_directory import read_measurements
from GliomaSegLib.utils.errors import InputError


class StudyState(StrEnum):
    """The values are shown to the reader."""

    WAITING = "Waiting"
    SEGMENTING = "Segmenting"
    UNREVIEWED = "To review"
    EDITED = "Edited"
    REVIEWED = "Reviewed"
    FAILED = "Failed"


@dataclass(eq=False)
class WorklistItem:
    name: str
    directory: Path
    state: StudyState = StudyState.WAITING
    uncertainty: float | None = None
    cause: str = ""
    """Why the study has no valid result. It remains while the study is queued again."""
    was_opened: bool = False

    @property
    def has_result(self) -> bool:
        return self.state in (StudyState.UNREVIEWED, StudyState.EDITED, StudyState.REVIEWED)

    @property
    def is_queued(self) -> bool:
        return self.state in (StudyState.WAITING, StudyState.SEGMENTING)

    def read_state(self) -> None:
        """Read the state that `directory` had when it was last saved, without decoding its mask."""
        try:
            measurements = read_measurements(self.directory)
        except InputError as error:
            self.set_failed(str(error))
            return
        is_reviewed = measurements["reviewed_mask"] == measurements["mask"]
        self.set_segmented(measurements["uncertainty"], is_edited=measurements["edited"], is_reviewed=is_reviewed)

    def set_segmented(self, uncertainty: float | None, *, is_edited: bool, is_reviewed: bool) -> None:
        self.state = StudyState.REVIEWED if is_reviewed else StudyState.EDITED if is_edited else StudyState.UNREVIEWED
        self.uncertainty, self.cause = uncertainty, ""

    def set_waiting(self, cause: str) -> None:
        self.state, self.uncertainty, self.cause = StudyState.WAITING, None, cause

    def set_failed(self, cause: str) -> None:
        self.state, self.uncertainty, self.cause = StudyState.FAILED, None, cause
