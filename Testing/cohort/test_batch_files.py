"""The files that a batch writes and keeps, with a stub for the pipeline."""

import os
import shutil
from dataclasses import replace

import pytest

from GliomaSegLib import InputError, open_result
from GliomaSegLib.cli import run_command
from GliomaSegLib.cohort import batch_files
from GliomaSegLib.cohort.batch import segment_cohort
from GliomaSegLib.core.options import MethodName, Options
from GliomaSegLib.io.result_directory import save_result
from GliomaSegLib.utils.tables import write_table
from Testing.cohort.helpers import OVERRIDE, read_rows, write_scans
from Testing.support.studies import create_empty_files


def test_overrides_and_unused_inputs_reported(cohort, output_directory, capsys):
    create_empty_files(cohort, "a/scan_seg.nii.gz", os.fsdecode(b"r\xe9sum\xe9.txt"))
    for status in ("done", "done", "kept"):
        if status == "kept":
            run_command(["review", str(output_directory / "a"), "--done"])
        assert run_command(["batch", str(cohort), "-o", str(output_directory)]) == 0
        assert [(row["status"], row["overrides"]) for row in read_rows(output_directory / "volumes.csv")] == [
            (status, OVERRIDE)
        ]
        assert read_rows(output_directory / "unused-inputs.csv") == [
            {"study": "a", "input": "scan_seg.nii.gz", "reason": "it is not a T1, T1ce, T2 or FLAIR"},
            {"study": "", "input": "résumé.txt", "reason": "it is not a scan"},
        ]
        assert "Inputs that were not used: 2" in capsys.readouterr().out
        assert OVERRIDE in (output_directory / "index.html").read_text("utf-8")


@pytest.mark.parametrize("has_checksums", [True, False])
def test_reviewed_result_requires_same_scans(cohort, output_directory, has_checksums):
    segment_cohort(cohort, output_directory, Options())
    result = open_result(output_directory / "a").mark_reviewed()
    inputs = result.record.input_fingerprint if has_checksums else result.record.input_fingerprint.split()[0]
    save_result(
        replace(result, record=replace(result.record, input_fingerprint=inputs)), output_directory / "a", overwrite=True
    )
    (cohort / "a/scan_t2.nii.gz").rename(cohort / "a/renamed_t2.nii.gz")
    (outcome,) = segment_cohort(cohort, output_directory, Options())
    assert (outcome.status, outcome.cause, outcome.volumes_ml) == ("kept", "", result.volumes_ml)
    shutil.rmtree(cohort / "a")
    write_scans(cohort / "a", seed=1)
    (outcome,) = segment_cohort(cohort, output_directory, Options())
    assert (outcome.status, outcome.volumes_ml["WT"]) == ("failed", None)
    assert "scans have changed" in outcome.cause
    assert open_result(output_directory / "a").reviewed


def test_duplicate_names_do_not_share_result(cohort, output_directory):
    segment_cohort(cohort, output_directory, Options())
    run_command(["review", str(output_directory / "a"), "--done"])
    (cohort / "list.csv").write_text("study,folder\na,a\na,b\n")
    assert [outcome.status for outcome in segment_cohort(cohort / "list.csv", output_directory, Options())] == [
        "failed"
    ] * 2


@pytest.mark.parametrize("name", ["volumes.csv", "lesions.csv", "unused-inputs.csv", "index.html"])
def test_user_file_rejected_first(cohort, output_directory, name):
    content = f"study,folder\na,{cohort / 'a'}\n"
    (output_directory / name).write_text(content)
    for source in (cohort, output_directory / name):
        with pytest.raises(InputError, match=f"{name} was not written by GliomaSeg"):
            segment_cohort(source, output_directory, Options())
    assert {file.name: file.read_text() for file in output_directory.iterdir()} == {name: content}


def test_table_replaced_only_with_known_header(cohort, output_directory):
    header = "study,status,WT_ml,TC_ml,ET_ml,ED_ml,NCR_ml,at_least,uncertainty,findings,cause"
    (output_directory / "volumes.csv").write_text(f"{header}\r\n", "utf-8-sig")
    segment_cohort(cohort, output_directory, Options())
    assert (output_directory / "volumes.csv").read_text("utf-8-sig").startswith(f"{header},overrides,subject,")
    (output_directory / "volumes.csv").write_text(f"{header},my notes\n")
    with pytest.raises(InputError, match="columns were changed"):
        segment_cohort(cohort, output_directory, Options())


def test_user_thumbnail_kept(cohort, output_directory):
    thumbnail = output_directory / "a/thumbnail.jpg"
    segment_cohort(cohort, output_directory, Options())
    write_scans(cohort / "a", seed=1)
    (outcome,) = segment_cohort(cohort, output_directory, Options())
    assert thumbnail.read_bytes().startswith(outcome.thumbnail)
    thumbnail.write_text("user content")
    for options in (Options(), Options(method=MethodName.FAST)):
        (repeated_outcome,) = segment_cohort(cohort, output_directory, options)
        assert (repeated_outcome.status, thumbnail.read_text()) == ("done", "user content")
        assert repeated_outcome.thumbnail
        assert outcome.thumbnail.startswith(repeated_outcome.thumbnail)  # the stored one has a trailing checksum


def test_locked_table_fallback_name(cohort, output_directory, monkeypatch, capsys):
    def write_unless_locked(path, *arguments, **keywords):
        if path.name == "volumes.csv":
            raise PermissionError(13, "Access is denied", str(path))
        write_table(path, *arguments, **keywords)

    monkeypatch.setattr(batch_files, "write_table", write_unless_locked)
    assert run_command(["batch", str(cohort), "-o", str(output_directory)]) == 0
    assert f"The current table is {output_directory / 'volumes-2.csv'}" in capsys.readouterr().out
    assert [row["status"] for row in read_rows(output_directory / "volumes-2.csv")] == ["done"]
    assert (output_directory / "index.html").exists()


def test_latin_1_directory_name(cohort, output_directory):
    create_empty_files(cohort / os.fsdecode(b"M\xfcller"), "scans.zip")
    segment_cohort(cohort, output_directory, Options())
    rows = read_rows(output_directory / "volumes.csv")
    assert [(row["study"], row["status"]) for row in rows] == [("a", "done"), ("Müller", "failed")]
    assert "Müller/scans.zip" in rows[1]["cause"]


@pytest.mark.parametrize(("row_counts", "names"), [((1, 2), ("P1", "P1_pre")), ((2, 1), ("P1_pre", "P1"))])
def test_reviewed_result_under_former_name(cohort, output_directory, row_counts, names):
    def run_batch(row_count):
        (cohort / "list.csv").write_text("\n".join(["subject,visit,directory", *["P1,pre,a", "P1,post,b"][:row_count]]))
        return segment_cohort(cohort / "list.csv", output_directory, Options())

    write_scans(cohort / "b", seed=1)
    run_batch(row_counts[0])
    run_command(["review", str(output_directory / names[0]), "--done"])
    outcomes = run_batch(row_counts[1])
    assert [outcome.status for outcome in outcomes] == ["failed", "done"][: row_counts[1]]
    assert f"Rename that directory to {names[1]}," in outcomes[0].cause
    (output_directory / names[0]).rename(output_directory / names[1])
    assert run_batch(row_counts[1])[0].review_state == "accepted"
