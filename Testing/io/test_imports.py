import subprocess
import sys


def test_import_has_no_side_effects():
    code = """
import os, sys, SimpleITK
environment = dict(os.environ)
import GliomaSegLib.export.exporters, GliomaSegLib.io.result_directory, GliomaSegLib.datasets.sample
print(os.environ == environment, SimpleITK.ProcessObject.GetGlobalWarningDisplay())
print(*{"nibabel", "filelock", "zlib_ng", "cc3d"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["True", "True"]


def test_source_discovery_imports_pydicom_lazily():
    code = "import sys, GliomaSegLib.io.source_discovery; print('pydicom' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
