"""A model directory: `model.json`, and one safetensors file for each network."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..core.brain_regions import LOCATION_INPUTS, LOCATION_OUTPUTS
from ..core.labels import NESTED_REGIONS, TUMOUR_SEGMENTS
from ..core.sequences import SEQUENCES, SequenceName
from ..core.tissues import TISSUES
from ..imaging.intensity import NORMALIZATION_NAME
from ..utils.atomic import open_atomic_file
from ..utils.errors import InputError

MODEL_FORMAT_VERSION = 2
SHIPPED_MODEL_DIRECTORY = Path(__file__).parents[1] / "weights"

UNET_NAMES = ("unet3d", "miunet3d", "miunet2d")
VIEW_NAMES = ("axial", "coronal", "sagittal")
NON_ENHANCING_CORE_OUTPUT = "TC if the tumour hardly enhances"
RECEPTIVE_FIELD_RADIUS = 16
"""The pixels that a view's network reads on each side of the centre of a 33x33 patch."""
VIEW_INPUTS = (SequenceName.FLAIR, SequenceName.T1CE, "edema image", SequenceName.T1)
VIEW_CLASSES = ("healthy", *(segment.id for segment in TUMOUR_SEGMENTS))
NETWORK_CHANNELS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "sequences": (("a slab's middle slice", "its maximum"), SEQUENCES),
    "pose": (("any sequence at 6 mm",), ("superior coordinate", "posterior coordinate", "brain")),
    "parcellation": (("t1 or t1ce",), TISSUES[1:]),
    "location": (LOCATION_INPUTS, LOCATION_OUTPUTS),
    "localizer": (tuple(f"{sequence} at 2 mm" for sequence in SEQUENCES), NESTED_REGIONS[:1]),
    "unet3d": (SEQUENCES, (*NESTED_REGIONS, NON_ENHANCING_CORE_OUTPUT)),
    "miunet3d": ((*SEQUENCES, "parcellation"), (*NESTED_REGIONS, NON_ENHANCING_CORE_OUTPUT)),
    **dict.fromkeys(VIEW_NAMES, (VIEW_INPUTS, VIEW_CLASSES)),
    "miunet2d": ((*SEQUENCES, "parcellation", *NESTED_REGIONS), NESTED_REGIONS),
}
"""Each network's input and output channel names, which are stored. The networks are in training order."""

PAPER_FUSION = {"unet3d": [0, 0.5, 0.5], "miunet3d": [0, 0.5, 0.5], "miunet2d": [1.0, 0, 0]}
"""Each network's weight for WT, TC and ET in the weighted vote (ensemble paper, Section 5.2)."""


@dataclass(frozen=True)
class Thresholds:
    """The minima at which a small lesion or enhancing focus is kept. Confidence is the upper quartile probability."""

    lesion_confidence: float = 0.9
    lesion_ml: float = 0.1
    enhancing_confidence: float = 0.85
    ambiguous_core_fraction: float = 0.0
    """The fraction of the whole tumour to which a smaller ambiguous core is widened."""

    def to_json(self) -> dict[str, Any]:
        """A fraction of 0 is left out, so that a model without one keeps its version."""
        return {
            "lesion_confidence": self.lesion_confidence,
            "lesion_ml": self.lesion_ml,
            "enhancing_confidence": self.enhancing_confidence,
        } | ({"ambiguous_core_fraction": self.ambiguous_core_fraction} if self.ambiguous_core_fraction else {})

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Thresholds":
        return cls(
            lesion_confidence=data["lesion_confidence"],
            lesion_ml=data["lesion_ml"],
            enhancing_confidence=data["enhancing_confidence"],
            ambiguous_core_fraction=data.get("ambiguous_core_fraction", 0.0),
        )


@dataclass(frozen=True)
class CrfSettings:
    spatial_weight: float = 1.0
    spatial_mm: float = 1.5
    appearance_weight: float = 1.0
    appearance_mm: float = 4.0
    appearance_contrast: float = 0.7
    iterations: int = 5

    def to_json(self) -> dict[str, Any]:
        return {
            "spatial_weight": self.spatial_weight,
            "spatial_mm": self.spatial_mm,
            "appearance_weight": self.appearance_weight,
            "appearance_mm": self.appearance_mm,
            "appearance_contrast": self.appearance_contrast,
            "iterations": self.iterations,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "CrfSettings":
        return cls(
            spatial_weight=data["spatial_weight"],
            spatial_mm=data["spatial_mm"],
            appearance_weight=data["appearance_weight"],
            appearance_mm=data["appearance_mm"],
            appearance_contrast=data["appearance_contrast"],
            iterations=data["iterations"],
        )


@dataclass
class ModelConfig:
    directory: Path
    networks: dict[str, dict[str, Any]] = field(default_factory=dict)
    fusion: dict[str, dict[str, list[float]]] = field(
        default_factory=lambda: {"paper": PAPER_FUSION, "tuned": PAPER_FUSION}
    )
    thresholds: Thresholds = Thresholds()
    view_thresholds: Thresholds = Thresholds()
    view_offsets: list[float] = field(default_factory=lambda: [0.0] * len(VIEW_CLASSES))
    """Added to the views' logits, to compensate for the class-balanced sampling in training."""
    crf: CrfSettings = CrfSettings()
    format: int = MODEL_FORMAT_VERSION

    @classmethod
    def open(cls, directory: Path | None = None) -> "ModelConfig":
        """Return the model in `directory`, or the shipped model if it is None."""
        directory = directory or SHIPPED_MODEL_DIRECTORY
        file = directory / "model.json"
        try:
            data = json.loads(file.read_bytes())
            if data["format"] > MODEL_FORMAT_VERSION:
                raise InputError(f"{directory} was made by a later release. Update GliomaSeg.")
            if data["normalisation"] != NORMALIZATION_NAME:
                raise InputError(f"{directory} was trained on an unknown normalisation, '{data['normalisation']}'.")
            _check_output_channels(data["networks"], directory)
            return cls(
                directory,
                networks=data["networks"],
                fusion=data["fusion"],
                thresholds=Thresholds.from_json(data["thresholds"]),
                view_thresholds=Thresholds.from_json(data["view_thresholds"]),
                view_offsets=data["view_offsets"],
                crf=CrfSettings.from_json(data["crf"]),
                format=data["format"],
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{directory} is not a model directory: {file.name} is missing or damaged.") from error

    def save(self) -> None:
        with open_atomic_file(self.directory / "model.json") as temporary_path:
            temporary_path.write_text(json.dumps(self.to_json(), indent=1) + "\n", encoding="utf-8")

    @property
    def version(self) -> str:
        """A digest that changes with any weight or setting."""
        return hashlib.sha256(json.dumps(self.to_json(), sort_keys=True).encode()).hexdigest()[:12]

    def read_weights(self, name: str) -> bytes:
        """Return the safetensors file of the network `name`, after verifying its checksum."""
        file = self.directory / f"{name}.safetensors"
        if name not in self.networks or not file.is_file():
            raise InputError(f"The model in {self.directory} has no '{name}' network. Train it, or use another method.")
        content = file.read_bytes()
        if hashlib.sha256(content).hexdigest() != self.networks[name]["sha256"]:
            raise InputError(f"{file} does not match its checksum. Copy the model again, or reinstall GliomaSeg.")
        return content

    def add_network(self, name: str, weights: bytes, architecture: dict[str, Any], training: dict[str, Any]) -> None:
        inputs, outputs = NETWORK_CHANNELS[name]
        entry = {"inputs": inputs, "outputs": outputs, "architecture": architecture, "training": training}
        self._write_network(name, weights, entry | {"sha256": hashlib.sha256(weights).hexdigest()})

    def copy_network(self, name: str, source: "ModelConfig") -> None:
        self._write_network(name, source.read_weights(name), source.networks[name])

    def _write_network(self, name: str, weights: bytes, entry: dict[str, Any]) -> None:
        with open_atomic_file(self.directory / f"{name}.safetensors") as temporary_path:
            temporary_path.write_bytes(weights)
        self.networks[name], self.format = entry, MODEL_FORMAT_VERSION
        self.save()

    def to_json(self) -> dict[str, Any]:
        """Return the content of `model.json`. `version` is its digest, so a new key changes every model's version."""
        return {
            "format": self.format,
            "normalisation": NORMALIZATION_NAME,
            "networks": self.networks,
            "fusion": self.fusion,
            "thresholds": self.thresholds.to_json(),
            "view_thresholds": self.view_thresholds.to_json(),
            "view_offsets": self.view_offsets,
            "crf": self.crf.to_json(),
        }


def _check_output_channels(networks: Mapping[str, Mapping[str, Any]], directory: Path) -> None:
    """Raise `InputError` unless the outputs of each segmentation network are the label schema's regions, in order."""
    for name in (*UNET_NAMES, *VIEW_NAMES):
        if name not in networks:
            continue
        outputs, expected = list(networks[name]["outputs"]), list(NETWORK_CHANNELS[name][1])
        # A network of format 1 lacks one output, also after it has been copied into a model of format 2.
        if outputs not in (expected, [output for output in expected if output != NON_ENHANCING_CORE_OUTPUT]):
            raise InputError(
                f"The network '{name}' of the model in {directory} has the outputs {', '.join(outputs)}, but this "
                f"release needs {', '.join(expected)}. Use another model, or update GliomaSeg."
            )
