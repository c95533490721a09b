"""Labelled data sets, the synthetic phantom and the public sample study."""
