"""The files of a follow-up: its tables, its chart and its page."""
