"""No command replaces or deletes a file that it did not write, and concurrent writers do not interfere."""

import io
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from GliomaSegLib import InputError, open_result
from GliomaSegLib.cli import run_command
from GliomaSegLib.export.directories import export_layers, export_training_case
from GliomaSegLib.export.report import write_report
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.io.image_files import write_volume
from GliomaSegLib.io.result_directory import LAYERS_FILE, REPORT_FILE, RESULT_FILES, save_result
from GliomaSegLib.utils import atomic
from GliomaSegLib.utils.generated_files import is_generated_file, write_generated_file
from Testing.support.studies import create_mask_result, draw_spheres

GRID = Grid.create_canonical((16, 16, 16))
LABELS = draw_spheres(GRID, ((8, 8, 8), 5, 2))
RESULT, WITHOUT_T1CE = create_mask_result(LABELS), create_mask_result(LABELS, sequences=("t2", "flair"))


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.mark.parametrize("name", [*RESULT_FILES, REPORT_FILE])
@pytest.mark.parametrize("content", [b"user data", b'{"format_version": 1}', b"[]", b""])
def test_foreign_file_needs_overwrite(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="--overwrite"):
        save_result(RESULT, tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {name: content}
    save_result(RESULT, tmp_path, overwrite=True)
    assert not open_result(tmp_path).edited


def test_foreign_archive_needs_overwrite(tmp_path):
    np.savez(tmp_path / LAYERS_FILE, scores=np.arange(3))
    with pytest.raises(InputError, match=r"review\.npz, which GliomaSeg did not write"):
        save_result(RESULT, tmp_path)


def test_rerun_after_layers_deleted(tmp_path):
    save_result(RESULT, tmp_path)
    (tmp_path / LAYERS_FILE).unlink()
    save_result(WITHOUT_T1CE, tmp_path)
    assert open_result(tmp_path).record.sequences == ["t2", "flair"]


def test_annotated_report_is_kept(tmp_path):
    save_result(RESULT, tmp_path)
    write_report(RESULT, tmp_path / REPORT_FILE)
    annotated = (tmp_path / REPORT_FILE).read_bytes().replace(b"<h2>Volumes", b"<p>Agreed.</p><h2>Volumes")
    (tmp_path / REPORT_FILE).write_bytes(annotated)
    assert run_command(["review", str(tmp_path), "--done"]) == 0
    assert run_command(["report", str(tmp_path)]) == 2
    assert (tmp_path / REPORT_FILE).read_bytes() == annotated
    write_report(RESULT, tmp_path / REPORT_FILE, overwrite=True)
    assert b"Agreed." not in (tmp_path / REPORT_FILE).read_bytes()


def test_generated_report_is_replaced_and_deleted(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/results_v1/reviewed", tmp_path, dirs_exist_ok=True)
    assert run_command(["report", str(tmp_path), "--name", "Case 7"]) == 0
    assert b"Case 7" in (tmp_path / REPORT_FILE).read_bytes()
    assert run_command(["review", str(tmp_path), "--done"]) == 0
    assert list_names(tmp_path) == sorted(RESULT_FILES)


@pytest.mark.parametrize(("name", "size"), [("overlay.png", (1170, 650)), ("thumbnail.jpg", (324, 198))])
def test_generated_image_is_recognized(tmp_path, name, size):
    path, metadata = tmp_path / name, PngImagePlugin.PngInfo()
    metadata.add_text("Software", "Matplotlib")
    Image.new("RGB", size, "grey").save(path, pnginfo=metadata)  # without a checksum, as release 0.1 wrote it
    content = path.read_bytes()
    pixels = np.array(Image.open(io.BytesIO(path.read_bytes())))
    write_generated_file(path, content)
    assert is_generated_file(path)
    assert np.array_equal(np.array(Image.open(io.BytesIO(path.read_bytes()))), pixels)
    path.write_bytes(b"user data")
    with pytest.raises(InputError, match="not written by GliomaSeg"):
        write_generated_file(path, content)


def test_training_case_holds_one_study(tmp_path):
    case = tmp_path / "X"
    export_training_case(RESULT.mark_reviewed(), case)
    write_volume(LABELS, case / "X_roi.nii.gz")
    export_training_case(WITHOUT_T1CE.mark_reviewed(), case, overwrite=True)
    assert list_names(case) == ["X_flair.nii.gz", "X_roi.nii.gz", "X_seg.nii.gz", "X_t2.nii.gz"]
    write_volume(LABELS, case / "other-t1c.nrrd")
    with pytest.raises(InputError, match=r"other-t1c\.nrrd would be mistaken"):
        export_training_case(WITHOUT_T1CE.mark_reviewed(), case, overwrite=True)


def test_layer_export_holds_one_study(tmp_path):
    export_layers(RESULT, tmp_path)
    export_layers(WITHOUT_T1CE, tmp_path, overwrite=True)
    assert list_names(tmp_path) == ["automatic.nii.gz", "brain.nii.gz", "flair.nii.gz", "t2.nii.gz"]
    write_volume(LABELS, tmp_path / "t1ce.nii.gz")
    with pytest.raises(InputError, match=r"t1ce\.nii\.gz would be mistaken"):
        export_layers(WITHOUT_T1CE, tmp_path, overwrite=True)
    assert (tmp_path / "t1ce.nii.gz").exists()


def test_only_stale_staging_directories_are_removed(tmp_path):
    for name in (".partial-download", f"{atomic.STAGING_PREFIX}0"):
        (tmp_path / name).mkdir()
    with atomic.open_atomic_directory(tmp_path) as staging_directory:
        save_result(RESULT, tmp_path)
        assert staging_directory.is_dir()
    assert list_names(tmp_path) == sorted([".partial-download", *RESULT_FILES])


def test_second_writer_is_refused_after_timeout(tmp_path, monkeypatch):
    monkeypatch.setattr(atomic, "LOCK_TIMEOUT_SECONDS", 0.1)
    with ThreadPoolExecutor(1) as pool, atomic.open_atomic_file(tmp_path / "first.txt") as temporary_path:
        temporary_path.write_text("first")
        with pytest.raises(InputError, match="Another run is writing"):
            pool.submit(save_result, RESULT, tmp_path).result()
    assert list_names(tmp_path) == ["first.txt"]


def test_concurrent_writers_wait(tmp_path):
    results = [create_mask_result(draw_spheres(GRID, ((8, 8, 8), radius, 2))) for radius in range(2, 8)]
    with ThreadPoolExecutor(len(results)) as pool:
        list(pool.map(lambda result: save_result(result, tmp_path), results))
    opened = open_result(tmp_path)
    assert not opened.edited
    assert opened.volumes_ml in [result.volumes_ml for result in results]
    assert list_names(tmp_path) == sorted(RESULT_FILES)


def test_staging_directory_has_default_permissions(tmp_path):
    """Mode 0o700, as from mkdtemp, is what makes Python set an owner-only ACL on Windows."""
    previous_umask = os.umask(0o022)
    try:
        (tmp_path / "reference").mkdir()
        with atomic.open_atomic_directory(tmp_path) as staging_directory:
            assert staging_directory.stat().st_mode == (tmp_path / "reference").stat().st_mode
    finally:
        os.umask(previous_umask)
