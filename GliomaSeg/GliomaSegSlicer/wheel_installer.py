"""Adds packages to an interpreter with pip, from wheels only, and replaces none that is installed.

`slicer.packaging.pip_install` cannot be cancelled, and killing pip while it unpacks would leave a broken package. So
the wheels are downloaded first, which can be cancelled, and then installed from disk.
"""

import json
import logging
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from GliomaSegLib.utils.errors import InputError

POLL_INTERVAL_SECONDS = 0.05
NETWORK_ARGUMENTS = ("--only-binary", ":all:", "--retries", "1")


class InstallCancelledError(InputError):
    def __init__(self) -> None:
        super().__init__("The packages that GliomaSeg needs were not installed. Click again to be asked.")


@dataclass
class WheelInstaller:
    python_command: Sequence[str]
    on_poll: Callable[[str, bool], None]
    """Called while pip runs, with the step and whether it can be cancelled. It may raise `InstallCancelledError`."""

    def install(self, requirements: Sequence[str], standalone_requirements: Sequence[str]) -> None:
        """Install `requirements` with their dependencies, and `standalone_requirements` without."""
        with tempfile.TemporaryDirectory(prefix="gliomaseg-", ignore_cleanup_errors=True) as name:
            directory = Path(name)
            pins = [*(self._resolve_pins(requirements, directory) if requirements else ()), *standalone_requirements]
            download = ["download", *NETWORK_ARGUMENTS, "--no-deps", "--dest", name, *pins]
            self._run_pip(download, "Downloading packages", directory)
            install = ["install", "--no-deps", "--no-index", *map(str, directory.glob("*.whl"))]
            self._run_pip(install, "Installing packages", directory, is_cancellable=False)

    def _resolve_pins(self, requirements: Sequence[str], directory: Path) -> list[str]:
        """Return `name==version` of each package to add, with every installed package constrained to its version."""
        constraints, report, step = directory / "constraints.txt", directory / "report.json", "Looking up packages"
        installed = self._run_pip(["list", "--format", "freeze"], step, directory).splitlines()
        constraints.write_text("\n".join(line for line in installed if "==" in line and " " not in line), "utf-8")
        arguments = ["--dry-run", "--constraint", str(constraints), "--report", str(report), *requirements]
        self._run_pip(["install", *NETWORK_ARGUMENTS, *arguments], step, directory)
        return ["{name}=={version}".format(**item["metadata"]) for item in json.loads(report.read_bytes())["install"]]

    def _run_pip(self, arguments: Sequence[str], step: str, directory: Path, *, is_cancellable: bool = True) -> str:
        """Return pip's output. Raise `InputError`, with a remedy, if it fails."""
        log_path = directory / "pip.log"
        with log_path.open("wb") as log:
            process = subprocess.Popen(
                [*self.python_command, "-m", "pip", "--disable-pip-version-check", "--no-input", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        with process:
            while process.returncode is None:
                try:
                    self.on_poll(step, is_cancellable)
                    process.wait(POLL_INTERVAL_SECONDS)
                except subprocess.TimeoutExpired:
                    continue
                except InstallCancelledError:
                    process.kill()
                    raise
        output = log_path.read_text("utf-8", "replace")
        if process.returncode:
            logging.warning("pip failed:\n%s", output)
            raise InputError(f"{_describe_failure(output)} Slicer's error log has pip's output.")
        return output


def _describe_failure(pip_output: str) -> str:
    lines = [line.strip() for line in pip_output.splitlines()]
    if "ResolutionImpossible" in pip_output:
        pins = sorted({line.split()[-1] for line in lines if "requested (constraint)" in line})
        return (
            f"GliomaSeg's packages conflict with {', '.join(pins) or 'an installed package'}. Nothing was changed, "
            "since another extension may need that version. Update that package, or use another copy of Slicer."
        )
    if "OSError" in pip_output and "[Errno" in pip_output and "Connection" not in pip_output:
        return "The packages could not be written. Free some disk space, or install Slicer where you may write."
    return (
        "The packages could not be downloaded, and nothing was changed. Check the internet connection and the proxy. "
        "For a computer without internet, see 'Install offline' in GliomaSeg's manual."
    )
