"""Preprocessed training cases on disk. Only their statistics stay in memory: about 50 kB a case."""

import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..core.labels import LABEL_SCHEMA
from ..core.sequences import T1CE_CHANNEL
from ..inference.tumour_core import compute_non_enhancing_weight

MAX_POINT_COUNT = 2000


def write_case(directory: Path, images: np.ndarray, labels: np.ndarray) -> None:
    """Write the four normalized `images`, the `labels` on their 1 mm grid, and the statistics that sampling needs."""
    images, regions = images.astype(np.float16), LABEL_SCHEMA.compute_masks(labels)
    np.save(directory / "images.npy", images)
    np.save(directory / "labels.npy", labels)
    is_covered = images[:, ::4, ::4, ::4] != 0
    points = {f"label_{label}_points": sample_points(labels == label) for label in (1, 2, 3)}
    points |= {f"region_{index}_points": sample_points(region) for index, region in enumerate(regions)}
    np.savez(
        directory / "statistics.npz",
        fingerprint=zlib.crc32(labels.tobytes()),
        shape=labels.shape,
        has_sequence=is_covered.any(axis=(1, 2, 3)),
        region_sizes=np.count_nonzero(regions, axis=(1, 2, 3)),
        brain_points=4 * sample_points(is_covered.any(axis=0)),
        allow_pickle=False,
        **points,
    )


def sample_points(mask: np.ndarray) -> np.ndarray:
    """Return the indices of at most `MAX_POINT_COUNT` evenly spread voxels of `mask`."""
    indices = np.flatnonzero(mask)
    return np.column_stack(np.unravel_index(indices[:: len(indices) // MAX_POINT_COUNT + 1], mask.shape)).astype("i2")


@dataclass(frozen=True)
class TrainingCase:
    """A directory that `write_case` has filled. Arrays are mapped per access, so no file descriptor stays open."""

    directory: Path
    weight: float = 1.0
    """The relative probability of sampling this case."""
    has_subregion_labels: bool = True
    is_model_labelled: bool = False
    device_tensors: tuple[Tensor, Tensor] | None = field(default=None, compare=False)

    @property
    def name(self) -> str:
        return self.directory.name

    @property
    def device(self) -> torch.device:
        """Where patches are extracted."""
        return self.device_tensors[0].device if self.device_tensors else torch.device("cpu")

    def to_device(self, device: torch.device) -> "TrainingCase":
        return replace(self, device_tensors=(self.images.to(device), self.labels.to(device)))

    def load_array(self, name: str) -> Tensor:
        return torch.from_numpy(np.load(self.directory / f"{name}.npy", mmap_mode="c"))

    @property
    def images(self) -> Tensor:
        """The four normalized sequences. A missing one is all zero."""
        return self.device_tensors[0] if self.device_tensors else self.load_array("images")

    @property
    def labels(self) -> Tensor:
        return self.device_tensors[1] if self.device_tensors else self.load_array("labels")

    @cached_property
    def _statistics(self) -> dict[str, np.ndarray]:
        with np.load(self.directory / "statistics.npz") as archive:
            return dict(archive)

    @property
    def fingerprint(self) -> list[object]:
        """Changes with the case's labels and with its use in training."""
        return [self.name, int(self._statistics["fingerprint"]), self.weight, self.has_subregion_labels]

    @property
    def shape(self) -> np.ndarray:
        return self._statistics["shape"]

    @property
    def has_sequence(self) -> np.ndarray:
        return self._statistics["has_sequence"]

    @cached_property
    def has_subregions(self) -> bool:
        """Whether TC and ET can be learned from this case."""
        return self.has_subregion_labels and bool(self.has_sequence[T1CE_CHANNEL])

    @property
    def region_sizes(self) -> list[int]:
        return list(self._statistics["region_sizes"].tolist())

    @cached_property
    def non_enhancing_weight(self) -> float:
        whole, _, enhancing = self.region_sizes
        return compute_non_enhancing_weight(enhancing, whole) if self.has_subregions else 0.0

    @property
    def brain_points(self) -> np.ndarray:
        return self._statistics["brain_points"]

    @cached_property
    def region_points(self) -> list[np.ndarray]:
        """Voxel indices of each nonempty region, WT first."""
        return [points for index in range(3) if len(points := self._statistics[f"region_{index}_points"])]

    @cached_property
    def label_points(self) -> dict[int, np.ndarray]:
        """Voxel indices of each nonempty label. Label 0 stands for the whole brain."""
        points = {label: self._statistics[f"label_{label}_points"] for label in (1, 2, 3)}
        return {0: self.brain_points} | {label: indices for label, indices in points.items() if len(indices)}
