"""The checks of a study, before and after preprocessing."""
