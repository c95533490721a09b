"""Review candidates: whole corrections that a reader accepts or rejects.

They are computed from the automatic mask and the layers, so no edit changes their numbers. Their status is computed
from the current mask, so it follows an undo.
"""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from .findings import FindingKind
from .labels import Label
from .mask_edit import MaskEdit
from .result import Result
from .sequences import SequenceName

MAX_SETTLED_FRACTION = 0.2
"""A candidate is settled once at most this fraction of its voxels has the automatic label."""


class CandidateStatus(StrEnum):
    OPEN = "open"
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    EDITED = "edited"
    """The user has relabelled most of its voxels in another way."""


@dataclass(frozen=True, eq=False)
class ReviewCandidate:
    """A proposed correction of the automatic mask. No two candidates of a result share a voxel.

    Attributes:
        number: The rank, from 1.
        id: A digest of the voxels and their label, by which a rejection is stored.
        kind: The kind of finding that it resolves, or `disagreement`.
        title: The action, as in "Add edema".
        location: The position in words, as in "left frontal lobe, on the tumour's anterior side".
        reason: One or two sentences for the reader.
        source_label: The most frequent automatic label of its voxels.
        target_label: The most frequent proposed label.
        position_lps: The LPS coordinates in mm of a voxel deep inside it.
        sequence: The sequence on which to judge it.
        edit: Its voxels and their proposed labels.
        volume_ml: The volume of these voxels.
    """

    number: int
    id: str
    kind: FindingKind
    title: str
    location: str
    reason: str
    source_label: Label
    target_label: Label
    position_lps: list[float]
    sequence: SequenceName
    edit: MaskEdit

    @property
    def volume_ml(self) -> float:
        return self.edit.volume_ml

    def get_status(self, result: Result) -> CandidateStatus:
        """Return the status in the current mask of `result`."""
        current, automatic, proposed = (
            array[self.edit.mask] for array in (*self._crop_labels(result), self.edit.labels)
        )
        if (current == automatic).mean() > MAX_SETTLED_FRACTION:
            return CandidateStatus.REJECTED if self.id in result.record.rejected_candidates else CandidateStatus.OPEN
        return CandidateStatus.ACCEPTED if (current == proposed).mean() >= 0.5 else CandidateStatus.EDITED

    def get_pending_edit(self, result: Result) -> MaskEdit:
        """Return the edit that `accept` applies: that of the voxels that the user has not relabelled."""
        current, automatic = self._crop_labels(result)
        return replace(self.edit, mask=self.edit.mask & (current == automatic))

    def accept(self, result: Result) -> Result:
        """Return a copy of `result` with this correction, and without its rejection."""
        return self._set_rejected(self.get_pending_edit(result).apply_to_result(result), False)

    def reject(self, result: Result) -> Result:
        """Return a copy of `result` whose record lists this candidate as rejected. The mask does not change."""
        return self._set_rejected(result, True)

    def revert(self, result: Result) -> Result:
        """Return a copy of `result` in which this candidate is open: its proposed labels are automatic again."""
        current, automatic = self._crop_labels(result)
        edit = replace(self.edit, mask=self.edit.mask & (current == self.edit.labels), labels=automatic)
        is_accepted = self.get_status(result) == CandidateStatus.ACCEPTED
        return self._set_rejected(edit.apply_to_result(result) if is_accepted else result, False)

    def _crop_labels(self, result: Result) -> tuple[np.ndarray, np.ndarray]:
        return result.labels.array[self.edit.box], result.automatic.array[self.edit.box]

    def _set_rejected(self, result: Result, is_rejected: bool) -> Result:
        ids = {*result.record.rejected_candidates} - {self.id} | ({self.id} if is_rejected else set())
        return replace(result, record=replace(result.record, rejected_candidates=sorted(ids)))
