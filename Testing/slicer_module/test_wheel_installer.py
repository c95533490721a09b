import os
import venv
import zipfile
from pathlib import Path

import pip
import pytest
from GliomaSegSlicer.wheel_installer import InstallCancelledError, WheelInstaller

from GliomaSegLib.utils.errors import InputError


def create_metadata_files(name, version, requirement):
    directory = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    return {
        f"{directory}/METADATA": metadata + (f"Requires-Dist: {requirement}\n" if requirement else ""),
        f"{directory}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{directory}/RECORD": "",
    }


@pytest.fixture
def site_directory(tmp_path, monkeypatch):
    """An environment that has `shared` 1, and whose only index is a directory of wheels."""
    venv.create(tmp_path / "environment", symlinks=True)
    (site_directory,) = tmp_path.glob("environment/lib/*/site-packages")
    (site_directory / "pip").symlink_to(Path(pip.__file__).parent)
    wheels = [("shared", 1, ""), ("shared", 2, ""), ("helper", 1, "shared"), ("helper", 2, "shared>=2")]
    wheels += [("tool", 1, "helper"), ("weights", 1, "huge")]
    for name, version, requirement in wheels:
        with zipfile.ZipFile(tmp_path / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            for path, text in create_metadata_files(name, version, requirement).items():
                wheel.writestr(path, text)
    with zipfile.ZipFile(tmp_path / "shared-1-py3-none-any.whl") as wheel:
        wheel.extractall(site_directory)
    for name, value in {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path), "PIP_CONFIG_FILE": os.devnull}.items():
        monkeypatch.setenv(name, value)
    return site_directory


def create_installer(site_directory, on_poll=lambda *_: None):
    return WheelInstaller([str(site_directory.parents[2] / "bin/python")], on_poll)


def list_installed(site_directory):
    return sorted(path.stem for path in site_directory.glob("*.dist-info"))


def test_installed_package_is_kept(site_directory):
    steps = {}
    create_installer(site_directory, steps.__setitem__).install(["tool"], ["weights==1"])
    assert list_installed(site_directory) == ["helper-1", "shared-1", "tool-1", "weights-1"]
    assert list(steps.values()) == [True, True, False]


@pytest.mark.parametrize(("requirement", "message"), [("helper>=2", "conflict with shared==1"), ("absent", "offline")])
def test_failure_names_remedy_and_changes_nothing(site_directory, requirement, message):
    with pytest.raises(InputError, match=message):
        create_installer(site_directory).install([requirement], ["weights==1"])
    assert list_installed(site_directory) == ["shared-1"]


def test_cancelled_download_changes_nothing(site_directory):
    def cancel(step, is_cancellable):
        raise InstallCancelledError

    with pytest.raises(InstallCancelledError):
        create_installer(site_directory, cancel).install([], ["weights==1"])
    assert list_installed(site_directory) == ["shared-1"]
