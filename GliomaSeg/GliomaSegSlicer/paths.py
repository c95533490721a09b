"""The locations of the library and the resources."""

import sys
from pathlib import Path

_MODULE_DIRECTORY = Path(__file__).resolve().parents[1]
ROOT = _MODULE_DIRECTORY if (_MODULE_DIRECTORY / "GliomaSegLib").is_dir() else _MODULE_DIRECTORY.parent
"""Holds the library and the resources: the module's directory once installed, and its parent in a checkout."""
RESOURCES = ROOT / "Resources"


def add_library_to_path() -> None:
    """Make `GliomaSegLib` importable from a checkout: Slicer puts only the module's directory on `sys.path`."""
    if str(ROOT) not in sys.path:
        sys.path.append(str(ROOT))
