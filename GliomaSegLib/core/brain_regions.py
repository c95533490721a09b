"""The brain regions by which a lesion's location is described."""

from enum import StrEnum


class BrainRegion(StrEnum):
    """The values are stored as the location network's output names, in this order, and shown to the user."""

    FRONTAL = "frontal lobe"
    PARIETAL = "parietal lobe"
    TEMPORAL = "temporal lobe"
    OCCIPITAL = "occipital lobe"
    INSULA = "insula"
    BASAL_GANGLIA = "basal ganglia"
    THALAMUS = "thalamus"
    CORPUS_CALLOSUM = "corpus callosum"
    BRAINSTEM = "brainstem"
    CEREBELLUM = "cerebellum"


DEEP_REGIONS = (BrainRegion.BASAL_GANGLIA, BrainRegion.THALAMUS, BrainRegion.CORPUS_CALLOSUM)

LOCATION_INPUTS = ("t1", "t1ce", "t2", "flair", "brain", "superior", "posterior", "left")
LOCATION_OUTPUTS = (*BrainRegion, "septum", "midline offset")
