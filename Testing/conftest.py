import os
from pathlib import Path

import pytest

from GliomaSegLib import segment
from GliomaSegLib.datasets.labelled_cases import find_labelled_cases
from GliomaSegLib.datasets.phantom import create_phantom
from Testing.support.studies import get_volumes, write_study


def pytest_addoption(parser):
    parser.addoption("--require-data", action="store_true", help="fail each real-data test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    is_required = item.config.getoption("--require-data") and "data" in item.fixturenames
    if is_required and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"--require-data forbids this skip: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def synthetic():
    """Return the phantom's scans and labels."""
    return create_phantom()


@pytest.fixture(scope="session")
def synthetic_directory(synthetic, tmp_path_factory):
    return write_study(synthetic[0], tmp_path_factory.mktemp("synthetic") / "study")


@pytest.fixture(scope="session")
def synthetic_result(synthetic_directory):
    return segment(synthetic_directory, override_checks=True)


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("GLIOMASEG_DATA"):
        pytest.skip("GLIOMASEG_DATA does not name the unpacked cases")
    return Path(os.environ["GLIOMASEG_DATA"])


@pytest.fixture(scope="session")
def real_case(data):
    """Return a function that reads a case's scans and labels by its name."""

    def read_case(name):
        (case,) = find_labelled_cases(next(data.glob(f"*/{name}")))
        return get_volumes(case.get_sources().read()), case.read_labels()

    return read_case
