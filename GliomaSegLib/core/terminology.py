"""Coded terms for Slicer and DICOM."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Code:
    scheme: str
    value: str
    meaning: str

    def __str__(self) -> str:
        return f"{self.scheme}^{self.value}^{self.meaning}"


TERMINOLOGY_NAME = "GliomaSeg"
CATEGORY_CODE = Code("SCT", "49755003", "Morphologically Altered Structure")
BRAIN_CODE = Code("SCT", "12738006", "Brain")
