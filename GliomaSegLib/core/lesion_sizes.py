"""Volume thresholds that inference, post-processing and the findings share."""

SMALL_ENHANCING_ML = 0.5
"""The ensemble paper's post-processing threshold of 500 voxels. Below this total ET volume, each focus is tested."""
CERTAIN_LESION_ML = 1.0
"""A lesion of this size is kept at any confidence: a missed second lesion costs more than removing a false one."""
