"""Scores of results against reference labels."""
