"""Transfers a study and its result between processes, through a directory that holds no name, date or identifier."""

import json
import pickle
import re
from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np

from ..core.provenance import ScanRecord
from ..core.result import Result
from ..core.sequences import SequenceName
from ..core.study import Scan, Study, StudyIdentity
from ..imaging.grid import Grid
from ..imaging.volume import Volume
from ..io.result_directory import LAYERS_FILE
from ..io.sources import compute_crc32


def pack_study(study: Study, directory: Path) -> None:
    """Write `study` to `directory`.

    Study identities are only compared for equality, so each value is replaced by a serial number. A digest is
    insufficient: a date or a patient ID can be recovered from it by enumeration.
    """
    pseudonyms = {"": ""}

    def pseudonymize_identity(identity: StudyIdentity) -> list[str]:
        return [pseudonyms.setdefault(value, str(len(pseudonyms))) for value in astuple(identity)]

    def save_volume(key: str, volume: Volume) -> list[list[float]]:
        np.save(directory / f"{key}.npy", volume.array)
        return volume.grid.affine.tolist()

    scans = {
        sequence: [
            save_volume(sequence, scan.volume),
            scan.identity and pseudonymize_identity(scan.identity),
            scan.series_digest,
            scan.record and scan.record.to_json(),
        ]
        for sequence, scan in study.scans.items()
    }
    mask = study.brain_mask and save_volume("mask", study.brain_mask)
    manifest = {"scans": scans, "mask": mask, "explicit_sequences": sorted(study.explicit_sequences)}
    (directory / "study.json").write_text(json.dumps(manifest))


def unpack_study(directory: Path) -> Study:
    """Read a packed study. Its scans' names are placeholders, which `restore_scan_names` replaces in a message."""

    def load_volume(key: str, affine: Any) -> Volume:
        array = np.load(directory / f"{key}.npy")
        return Volume(array, Grid(array.shape, np.array(affine)))

    manifest = json.loads((directory / "study.json").read_text())
    scans = {
        SequenceName(sequence): Scan(
            load_volume(sequence, affine),
            f"<scan:{sequence}>",
            identity and StudyIdentity(*identity),
            digest,
            record and ScanRecord.from_json(record),
        )
        for sequence, (affine, identity, digest, record) in manifest["scans"].items()
    }
    mask = manifest["mask"] and load_volume("mask", manifest["mask"])
    return Study(scans, mask, explicit_sequences=frozenset(map(SequenceName, manifest["explicit_sequences"])))


def compute_packed_checksum(directory: Path) -> dict[str, int]:
    """Return a checksum of each file that `pack_study` wrote to `directory`."""
    return {file.name: compute_crc32(file) for file in directory.iterdir()}


def pack_result(result: Result, layers: bytes, directory: Path) -> None:
    """Write `result` uncompressed, for the client to show, and `layers`, its archive, for the scene to store."""
    with (directory / "result.pickle").open("wb") as file:
        pickle.dump(result, file, pickle.HIGHEST_PROTOCOL)
    (directory / LAYERS_FILE).write_bytes(layers)


def unpack_result(directory: Path) -> tuple[Result, bytes]:
    """Return a packed result and its layers' archive. `directory` must be private to the user, since it unpickles."""
    with (directory / "result.pickle").open("rb") as file:
        return pickle.load(file), (directory / LAYERS_FILE).read_bytes()


def restore_scan_names(message: str, scan_names: Mapping[SequenceName, str]) -> str:
    """Replace the placeholders in a message about an unpacked study by `scan_names`, which is keyed by sequence."""
    return re.sub(r"<scan:(\w+)>", lambda match: scan_names[SequenceName(match[1])], message)
