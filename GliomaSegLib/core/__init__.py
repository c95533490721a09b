"""Sequences, the label schema, options, findings, and the study and result types."""
