"""Follow-up by the imaging rules of RANO 2.0: alignment, lesion tracking, changes and thresholds."""
