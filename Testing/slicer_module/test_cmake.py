import json
import subprocess

from GliomaSegSlicer.paths import ROOT

SLICER_CONFIG = """
foreach(name Slicer_USE_FILE Slicer_EXTENSION_GENERATE_CONFIG Slicer_EXTENSION_CPACK)
  set(${name} ${Slicer_DIR}/nothing.cmake)
endforeach()
file(WRITE ${Slicer_DIR}/nothing.cmake "")
file(WRITE ${Slicer_DIR}/depends "${EXTENSION_DEPENDS}")
function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MODULE "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  foreach(file IN LISTS MODULE_SCRIPTS MODULE_RESOURCES)
    file(APPEND ${Slicer_DIR}/installed "${CMAKE_CURRENT_SOURCE_DIR}/${file}\\n")
  endforeach()
endfunction()
"""


def test_installed_files_and_dependencies(tmp_path):
    (tmp_path / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    subprocess.run(["cmake", "-S", ROOT, "-B", tmp_path / "build", f"-DSlicer_DIR={tmp_path}"], check=True)
    files = (file for directory in ("GliomaSeg", "GliomaSegLib", "Resources") for file in (ROOT / directory).rglob("*"))
    expected = [
        file.as_posix() for file in files if file.is_file() and file.suffix != ".pyc" and file.name != "CMakeLists.txt"
    ]
    assert sorted((tmp_path / "installed").read_text().splitlines()) == sorted(expected)
    entry = json.loads((ROOT / "GliomaSeg.json").read_bytes())
    assert (tmp_path / "depends").read_text().split(";") == (entry["build_dependencies"] or ["NA"])
