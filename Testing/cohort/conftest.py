import pytest

from Testing.cohort.helpers import create_result, write_scans


@pytest.fixture
def stub_pipeline(monkeypatch):
    monkeypatch.setattr("GliomaSegLib.cohort.study_runner.load_study", lambda study, *_: study)
    monkeypatch.setattr("GliomaSegLib.cohort.study_runner.segment_loaded_study", create_result)


@pytest.fixture
def cohort(tmp_path, stub_pipeline):
    write_scans(tmp_path / "cohort/a", seed=0)
    return tmp_path / "cohort"


@pytest.fixture
def output_directory(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"
