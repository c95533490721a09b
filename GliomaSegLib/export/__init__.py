"""Exports of a result: one exporter for each file format, directory exports, and the report."""
