"""The `gliomaseg` command."""

import os
import sys
from collections.abc import Sequence

from ..utils.errors import InputError, describe_error
from ..utils.process import tune_process
from .parser import build_parser


def run_command(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status: 0, 2 for invalid input, 130 if interrupted, or else 1."""
    namespace = build_parser().parse_args(arguments)
    try:
        exit_status = int(namespace.command(namespace) or 0)
        sys.stdout.flush()
    except Exception as error:
        print(f"gliomaseg: {describe_error(error)}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
    return exit_status


def main() -> None:
    tune_process()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # for non-UTF-8 consoles
    exit_status = run_command(sys.argv[1:])
    # Unloading the libraries would delay `segment`. Other commands' semaphores need the exit handlers.
    if sys.argv[1] == "segment":
        os._exit(exit_status)
    sys.exit(exit_status)
