"""Batch segmentation of a cohort: study discovery, execution and summary files."""
