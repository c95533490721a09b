"""The names that a saved scene stores. They are part of the format: every later release must read them."""

from GliomaSegLib.core.sequences import SequenceName

VERSION = 1

SINGLETON_TAG = "GliomaSeg"
"""The singleton tag of the parameter node and of the panel's Segment Editor node."""

# The parameter node.
SEQUENCE_ROLES: dict[str, str] = {
    SequenceName.T1: "t1",
    SequenceName.T1CE: "t1ce",
    SequenceName.T2: "t2",
    SequenceName.FLAIR: "flair",
}
"""The node reference role of each sequence."""
BRAIN_MASK_ROLE = "mask"
RESULT_ROLE = "result"
OPTION_PARAMETERS = {
    "method": "method",
    "device": "device",
    "models": "models",
    "fusion": "fusion",
    "small_enhancing": "small_enhancing",
    "crf": "crf",
    "bias_correction": "bias_correction",
    "enhancing_label": "enhancing_label",
}
"""The parameter name of each field of `Options`. Values are stored as JSON."""

# A result's segmentation node.
RESULT_ATTRIBUTE = "GliomaSeg.Record"
"""Marks a segmentation node as a result, and holds its record as JSON."""
VERSION_KEY = "format_version"
TABLE_ROLE = "GliomaSegTable"
REVIEW_DATA_ROLE = "GliomaSegData"
INPUT_ROLES = {
    SequenceName.T1: "GliomaSegInputt1",
    SequenceName.T1CE: "GliomaSegInputt1ce",
    SequenceName.T2: "GliomaSegInputt2",
    SequenceName.FLAIR: "GliomaSegInputflair",
}
INPUT_BRAIN_MASK_ROLE = "GliomaSegInputBrainMask"
DIAMETER_ROLE = "GliomaSegDiameter"
"""The reference role from a result to each longest diameter, and from that line to its perpendicular."""

# The line node of a longest diameter.
COMPUTED_DIAMETERS_ATTRIBUTE = "GliomaSeg.Computed"
"""The pair's diameters before any drag, as JSON."""
