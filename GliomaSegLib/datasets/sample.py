"""The public sample study, and its download."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from urllib.request import urlopen

from ..utils.atomic import open_atomic_file
from ..utils.errors import InputError
from ..utils.generated_files import create_foreign_file_error

NAME = "BraTS-GLI-00001-000"
URL = (
    "https://raw.githubusercontent.com/BrainLesion/tutorials/a2d3fffe821e0dfd3bb62520985239324eaeda9a"
    f"/BraTS/data/segmentation/{NAME}"
)
SHA256 = {
    f"{NAME}-t1c.nii.gz": "4399faadcc45c8a4541313cdf88aced7d835ed59ac3078d950e0eac293d603f5",
    f"{NAME}-t1n.nii.gz": "e860924b936e301ddeba20409fbb59dde322475cb49328f1b46a9235c792e73e",
    f"{NAME}-t2f.nii.gz": "82aed8546af5e6d8d94fd91c56227abdcf6120130390d1556c4342a208980604",
    f"{NAME}-t2w.nii.gz": "4cd389cc57d12134a30a898c66532228126b9a7d0600ee578e82a32144528b51",
}
DOWNLOAD_TIMEOUT_SECONDS = 60


def download_sample(output_directory: Path, url: str = URL, checksums: Mapping[str, str] = SHA256) -> None:
    """Download the missing files. Raise `InputError` if an existing file has another checksum."""
    for name, checksum in checksums.items():
        file = output_directory / name
        if file.exists():
            if hashlib.sha256(file.read_bytes()).hexdigest() != checksum:
                raise create_foreign_file_error(file)
            continue
        try:
            with urlopen(f"{url}/{name}", timeout=DOWNLOAD_TIMEOUT_SECONDS) as response:
                content = response.read()
        except OSError as error:
            raise InputError(f"{url}/{name} could not be downloaded ({error}). Check the connection.") from error
        if hashlib.sha256(content).hexdigest() != checksum:
            raise InputError(f"The download of {name} does not match its checksum. Try again.")
        with open_atomic_file(file) as temporary_path:
            temporary_path.write_bytes(content)
