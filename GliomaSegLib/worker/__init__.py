"""The process that segments studies for Slicer, and its protocol."""
