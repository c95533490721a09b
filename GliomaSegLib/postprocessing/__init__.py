"""Component filters, and the resampling of labels to native space."""
