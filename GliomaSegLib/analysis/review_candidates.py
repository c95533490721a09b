"""Numbers and describes the proposed corrections of a result."""

import hashlib
from dataclasses import replace

import numpy as np

from ..core.findings import FindingKind
from ..core.labels import LABEL_SCHEMA, Label, Region
from ..core.mask_edit import MaskEdit
from ..core.result import Result, compute_mask_digest
from ..core.review_candidate import ReviewCandidate
from ..core.review_region import ReviewRegion
from ..core.sequences import FLUID_PREFERENCE, REFERENCE_PREFERENCE, SEQUENCES, select_sequence
from ..imaging.bounding_box import find_bounding_box
from ..imaging.head_frame import compute_head_frame
from ..imaging.pooling import sum_neighbourhood
from ..imaging.volume import Volume
from .candidate_proposals import Proposal, propose_for_findings, propose_for_tumour
from .location import describe_position
from .perceptron import load_perceptron

FINDING_TEXTS = {
    FindingKind.DROPPED_ISLAND: ("Restore a dropped island", "It was too small or too faint to count as tumour."),
    FindingKind.SEPARATE_LESION: (
        "Remove a separate lesion",
        "It lies apart from the main tumour, and may be something else.",
    ),
    FindingKind.RELABELLED_ENHANCING: (
        "Restore an enhancing focus",
        "It was too small or too faint to count as enhancement.",
    ),
    FindingKind.SMALL_ENHANCING_FOCUS: (
        "Relabel a small focus as non-enhancing",
        "The tumour enhances only in small foci. Check that this one is no vessel or blood.",
    ),
}
"""The title and the reason of each kind."""
NOTE_KINDS = {FindingKind.END_OF_SCANS, FindingKind.END_OF_SEQUENCE, FindingKind.EDGE_OF_BRAIN}
LABEL_NAMES = {Label.NCR: "non-enhancing core", Label.ED: "edema", Label.ET: "enhancing tumour"}
DIRECTION_NAMES = (("inferior", "superior"), ("anterior", "posterior"), ("right", "left"))
MIN_ECCENTRICITY = 0.5
"""The length of the mean direction from the tumour's centre above which a region lies on one side of it."""


def find_review_candidates(result: Result) -> list[ReviewCandidate]:
    """Propose corrections of the automatic mask, for a reader to accept or reject.

    Args:
        result: A result of any release. Its edits do not affect the list, only each candidate's `get_status`.

    Returns:
        The candidates in the order in which to review them: an ambiguous core, small enhancing foci, and then the
        others by the volume that they are expected to correct.

    Example:
        >>> result = open_result("out")
        >>> corrected = find_review_candidates(result)[0].accept(result)
    """
    proposals = [*propose_for_findings(result), *propose_for_tumour(result, load_perceptron("errors"))]
    # A finding's proposal is a whole component, so it keeps the voxels that it shares with one of the error model.
    proposals.sort(
        key=lambda proposal: (proposal.kind == FindingKind.DISAGREEMENT, proposal.kind == FindingKind.AMBIGUOUS_CORE)
    )
    is_taken, disjoint = np.zeros(result.automatic.grid.shape, bool), []
    for proposal in proposals:
        edit = proposal.edit
        mask = edit.mask & ~is_taken[edit.box]
        if 2 * np.count_nonzero(mask) > np.count_nonzero(edit.mask):
            is_taken[edit.box] |= mask
            disjoint.append(replace(proposal, edit=MaskEdit.create(edit.grid, edit.box, mask, edit.labels)))
    disjoint.sort(key=lambda proposal: (proposal.kind != FindingKind.AMBIGUOUS_CORE, -proposal.priority))
    tumour = result.automatic.crop(find_bounding_box(result.automatic.array) or (slice(0, 1),) * 3)
    return [_create_candidate(result, tumour, proposal, number) for number, proposal in enumerate(disjoint, 1)]


def find_review_notes(result: Result) -> list[ReviewRegion]:
    """Return the review regions at the limits of the scans and of the brain mask, for which no edit is proposed."""
    current_kinds = {FindingKind.EDGE_OF_BRAIN, *(finding.kind for finding in result.findings)}
    return [region for region in result.record.review_regions if region.kind in NOTE_KINDS & current_kinds]


def _create_candidate(result: Result, tumour: Volume, proposal: Proposal, number: int) -> ReviewCandidate:
    """`tumour` is the automatic mask, cropped."""
    edit, kind = proposal.edit, proposal.kind
    source, target = (
        Label(int(np.bincount(labels[edit.mask]).argmax()))
        for labels in (result.automatic.array[edit.box], edit.labels)
    )
    position = _find_central_position(edit)
    location = describe_position(result, position)
    if kind == FindingKind.AMBIGUOUS_CORE:
        title, reason = _describe_core_readings(tumour, edit.volume_ml * (1 if target == Label.NCR else -1))
    elif kind == FindingKind.DISAGREEMENT:
        title, reason = _describe_relabelling(source, target, result.record.has_t1ce)
        location += _describe_direction(result, tumour, edit)
    else:
        title, reason = FINDING_TEXTS[kind]
    preference = REFERENCE_PREFERENCE if Label.ET in (source, target) else FLUID_PREFERENCE
    origin = "".join(f"{side.start}," for side in edit.box)
    return ReviewCandidate(
        number=number,
        id=hashlib.sha256(f"{origin}{compute_mask_digest(edit.mask * (edit.labels + 1))}".encode()).hexdigest()[:12],
        kind=kind,
        title=title,
        location=location,
        reason=reason,
        source_label=source,
        target_label=target,
        position_lps=position,
        sequence=select_sequence((*preference, *SEQUENCES), result.record.sequences),
        edit=edit,
    )


def _find_central_position(edit: MaskEdit) -> list[float]:
    """Return the LPS position of the most central of the voxels that lie deepest in `edit`."""
    density = edit.mask.astype(np.float32)
    for _ in range(4):
        density = sum_neighbourhood(density)
    density *= edit.mask
    indices = np.argwhere(density >= 0.95 * density.max())
    index = indices[np.linalg.norm(indices - indices.mean(axis=0), axis=1).argmin()]
    return list(edit.region.grid.index_to_lps(index).round(2).tolist())


def _describe_core_readings(tumour: Volume, change_ml: float) -> tuple[str, str]:
    core_ml = np.count_nonzero(LABEL_SCHEMA.compute_mask(tumour.array, Region.TC)) * tumour.grid.voxel_ml
    title, condition = (
        ("Use the wide core", "most of the mass counts")
        if change_ml > 0
        else ("Use the narrow core", "only its most solid part counts")
    )
    return title, (
        f"The tumour hardly enhances, so its core is a judgement: {core_ml:.1f} mL as segmented, "
        f"or {core_ml + change_ml:.1f} mL if {condition}."
    )


def _describe_relabelling(source: Label, target: Label, has_t1ce: bool) -> tuple[str, str]:
    names = LABEL_NAMES if has_t1ce else {Label.ED: "tumour"}
    if source == Label.BACKGROUND:
        return f"Add {names[target]}", "The abnormal signal may reach beyond the outline."
    if target == Label.BACKGROUND:
        return f"Remove {names[source]}", "This may be normal tissue or fluid."
    reasons = {
        Label.ET: "This may enhance.",
        Label.NCR: "This may be necrosis or solid tumour.",
        Label.ED: "This may lie outside the core.",
    }
    reason = "This may not enhance." if (source, target) == (Label.ET, Label.NCR) else reasons[target]
    return f"Change {names[source]} to {names[target]}", reason


def _describe_direction(result: Result, tumour: Volume, edit: MaskEdit) -> str:
    """Return where `edit` lies, as in ", on the tumour's anterior side", or that it lies on several sides."""
    offsets = _sample_points(edit.region) - _sample_points(tumour).mean(axis=0)
    directions = offsets / np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1)
    direction = directions.mean(axis=0) @ compute_head_frame(result.layers["brain"]).axes
    if np.linalg.norm(direction) < MIN_ECCENTRICITY:
        return ", on several sides of the tumour"
    axis = int(np.abs(direction).argmax())
    return f", on the tumour's {DIRECTION_NAMES[axis][int(direction[axis] > 0)]} side"


def _sample_points(mask: Volume) -> np.ndarray:
    """Return the LPS positions of every seventh nonzero voxel."""
    return mask.grid.index_to_lps(np.transpose(np.unravel_index(np.flatnonzero(mask.array)[::7], mask.array.shape)))
