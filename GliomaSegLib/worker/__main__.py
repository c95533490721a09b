"""The entry point: `python -m GliomaSegLib.worker TEMPORARY_DIRECTORY`."""

import sys
from pathlib import Path

from .server import serve_requests

if __name__ == "__main__":
    serve_requests(Path(sys.argv[1]))
