"""The sample study's entry in Slicer's Sample Data module."""

from typing import Any

from GliomaSegLib.datasets import sample

from .paths import RESOURCES


def get_sample_source() -> dict[str, Any]:
    """Return the keyword arguments of `SampleDataLogic.registerCustomSampleDataSource`."""
    return {
        "category": "GliomaSeg",
        "sampleName": "GliomaSegSample",
        "thumbnailFileName": str(RESOURCES / "Icons" / "GliomaSeg.png"),
        "uris": [f"{sample.URL}/{name}" for name in sample.SHA256],
        "fileNames": list(sample.SHA256),
        "nodeNames": [name.removesuffix(".nii.gz") for name in sample.SHA256],
        "checksums": [f"SHA256:{checksum}" for checksum in sample.SHA256.values()],
    }
