"""The view layout, the views' content, and temporary overlays."""
