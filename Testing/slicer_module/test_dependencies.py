import platform
import sys
from importlib import import_module, metadata
from importlib.util import find_spec
from unittest.mock import Mock

import pytest
import slicer
from packaging.requirements import Requirement

from GliomaSegLib.utils.errors import InputError


def read_requirements(file):
    return [Requirement(line) for line in file.read_text().splitlines() if not line.startswith("#")]


@pytest.fixture
def versions(packaging):
    """The installed version of each requirement, as `pip_check` sees it."""
    module = import_module("GliomaSegSlicer.dependencies")
    requirements = read_requirements(module.REQUIREMENTS) + read_requirements(module.WEIGHT_REQUIREMENTS)
    versions = {requirement.name: metadata.version(requirement.name) for requirement in requirements}

    def check_requirement(text):
        requirement = Requirement(str(text))
        return requirement.name in versions and versions[requirement.name] in requirement.specifier

    packaging.load_requirements, packaging.pip_check = read_requirements, check_requirement
    return versions


@pytest.fixture
def dependencies(versions, monkeypatch):
    module = import_module("GliomaSegSlicer.dependencies")
    monkeypatch.setattr(module, "qt", Mock())
    monkeypatch.setattr(module, "WheelInstaller", Mock())
    slicer.util.mainWindow, slicer.util.confirmOkCancelDisplay = Mock(), Mock(return_value=True)
    return module


def test_environment_has_minimum_versions_and_no_torch(dependencies):
    assert not find_spec("torch")
    for requirement in read_requirements(dependencies.REQUIREMENTS):
        assert metadata.version(requirement.name) in Requirement(str(requirement).replace(">=", "==")).specifier
    assert dependencies.is_installed()


def test_only_missing_packages_are_installed(dependencies, versions):
    del versions["onnxruntime"], versions["deepbet"]
    assert not dependencies.is_installed()
    dependencies.ensure_installed()
    dependencies.WheelInstaller().install.assert_called_once_with(["onnxruntime>=1.23.2"], ["deepbet==1.0.2"])


def test_declined_install_runs_no_pip(dependencies, versions):
    del versions["onnxruntime"]
    slicer.util.confirmOkCancelDisplay.return_value = False
    with pytest.raises(InputError, match="not installed"):
        dependencies.ensure_installed()
    dependencies.WheelInstaller.assert_not_called()


def test_outdated_package_is_not_replaced(dependencies, versions):
    versions["onnxruntime"] = "1.16"
    with pytest.raises(InputError, match=r'pip_install\("onnxruntime>=1.23.2"\)'):
        dependencies.ensure_installed()
    dependencies.WheelInstaller.assert_not_called()


@pytest.mark.parametrize(("system", "message"), [("darwin", "on macOS"), ("linux", "Extensions Manager")])
def test_gpu_support_names_what_is_missing(dependencies, scene, monkeypatch, system, message):
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    with pytest.raises(InputError, match=message):
        dependencies.install_gpu_support()


@pytest.mark.parametrize("is_accepted", [True, False])
def test_gpu_button_installs_torch_and_stops_the_worker(versions, panel, monkeypatch, is_accepted):
    def install_torch(**_):
        return versions.setdefault("torch", "2.9") if is_accepted else None

    ui, extension = panel.ui, Mock()
    extension.PyTorchUtilsLogic().installTorch.side_effect = install_torch
    monkeypatch.setitem(sys.modules, "PyTorchUtils", extension)
    monkeypatch.setattr(slicer.modules, "pytorchutils", Mock(), raising=False)
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    panel.logic.worker = worker = Mock()
    ui.advancedButton.click()
    assert ui.gpuButton.visible
    ui.gpuButton.click()
    extension.PyTorchUtilsLogic().installTorch.assert_called_once_with(
        askConfirmation=True, torchVersionRequirement=">=2.5"
    )
    worker.close.assert_called_once()
    assert (ui.gpuButton.visible, "torch was not installed" in ui.runMessage.text) == (not is_accepted,) * 2
