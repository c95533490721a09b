"""From a study's scans to the networks' input."""
