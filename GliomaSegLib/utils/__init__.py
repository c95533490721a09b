"""Errors, atomic writes, CSV tables and progress reporting."""
