import os
import subprocess
import sys
from pathlib import Path


def test_require_data_fails_skipped_test(tmp_path):
    test_file = tmp_path / "test_example.py"
    test_file.write_text("def test_example(data): ...\n")
    plugins = ["-p", "no:cacheprovider", "-p", "Testing.conftest"]
    process = subprocess.run(
        [sys.executable, "-m", "pytest", *plugins, "--require-data", test_file],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"GLIOMASEG_DATA": ""},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1
    assert "--require-data forbids this skip" in process.stdout
