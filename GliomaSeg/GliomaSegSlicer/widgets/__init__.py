"""The panel's Qt widgets, one module per section: they display the scene and call the logic."""
