import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from GliomaSegLib.api import segment
from GliomaSegLib.cli.parser import build_parser
from GliomaSegLib.core.options import MethodName
from GliomaSegLib.export import exporters
from GliomaSegLib.inference import methods

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read_python_examples(page_name):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page_name).read_text("utf-8"), re.S)


def read_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_commands_parse():
    commands = [line for page in PAGES for line in re.findall(r"^    gliomaseg (.*)", page.read_text("utf-8"), re.M)]
    assert len(commands) > 10
    for command in commands:
        expanded_command = re.sub(r"\[(-.*?)\]", r"\1", command)
        assert build_parser().parse_args(shlex.split(expanded_command, comments=True))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for relative_path, anchor in re.findall(r"\]\(([\w/.-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / relative_path if relative_path else page
        assert target.exists()
        assert not anchor or anchor in read_anchors(target)


def test_readme_links_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_api_examples_run(data, tmp_path, monkeypatch, capsys):
    shutil.copytree(data / "original/BraTS-GLI-00001-000", tmp_path / "study")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in read_python_examples("python-api.md"):
        exec(example, namespace)
    output = capsys.readouterr().out
    assert "(155, 240, 240)" in output
    assert "FLAIR" in output


def test_paper_index_names_exist():
    rows = re.findall(r"\| `(\w+)` \| `([\w/]+\.py)` \|", (ROOT / "docs/methods.md").read_text("utf-8"))
    assert rows
    for name, relative_path in rows:
        assert re.search(rf"^(def|class) {name}\b", (ROOT / "GliomaSegLib" / relative_path).read_text("utf-8"), re.M)


def test_exporter_example_runs(synthetic_result, tmp_path, monkeypatch):
    namespace = {"__package__": "GliomaSegLib.export.formats"}
    exec(read_python_examples("extending.md")[0], namespace)
    monkeypatch.setattr(exporters, "EXPORTERS", (*exporters.EXPORTERS, namespace["NumpyArchiveExporter"]()))
    exporters.export_result(synthetic_result, tmp_path / "mask.npz")
    with np.load(tmp_path / "mask.npz") as archive:
        assert np.array_equal(archive["labels"], synthetic_result.labels.array)


def test_method_example_runs(synthetic_directory, synthetic_result, monkeypatch):
    namespace = dict(vars(methods))
    exec(read_python_examples("extending.md")[1], namespace)
    monkeypatch.setitem(methods.METHODS, MethodName.FAST, namespace["MirroredMethod"]())
    result = segment(synthetic_directory, method="fast", override_checks=True)
    assert result.volumes_ml["WT"] == pytest.approx(synthetic_result.volumes_ml["WT"], rel=0.2)
