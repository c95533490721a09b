import datetime

import openpyxl
import pytest

from GliomaSegLib import InputError
from GliomaSegLib.cohort.discovery import discover_studies
from Testing.cohort.helpers import ALL_SEQUENCES, create_images, describe_studies


def write_csv(directory, text):
    (directory / "list.csv").write_text(text, "utf-8")
    return directory / "list.csv"


@pytest.mark.parametrize(
    "titles",
    ["T1,T1 post,T2,FLAIR (path)", "T1 pre,T1GAD,t2_path,T2-FLAIR", "T1w,T1+C,T2 file,flairPath", "T1,T1+,T2,FLA"],
)
def test_sequence_column_titles(tmp_path, titles):
    table = write_csv(tmp_path, f"study,{titles},T1 date,FLAIR quality\nP1,a.nii,b.nii,c.nii,d.nii,01/02/2024,good\n")
    (entry,) = discover_studies(table, tmp_path / "out")
    sources = entry.find_sources()
    assert {sequence: path.stem for sequence, path in sources.scans.items()} == dict(
        zip(("t1", "t1ce", "t2", "flair"), "abcd", strict=True)
    )
    assert sources.explicit_sequences == sources.scans.keys()


@pytest.mark.parametrize(
    ("titles", "cells", "expected"),
    [
        (",post", ",x.nii", "The column 'post' holds a path but names no sequence, and the study has no T1ce"),
        (",series", ",dicom/9", "The column 'series' holds a path"),
        ("", ",x.nii", "The column 'number 5' holds a path"),
        (",T2 axial", ",x.nii", "The columns 't2' and 'T2 axial' both give the T2"),
        (",seg,t1ce", ",x.nii,NA", "flair t1 t2"),
        (",t1ce,reference", ",x.nii,y.nii", ALL_SEQUENCES),
    ],
)
def test_ambiguous_path_columns(tmp_path, titles, cells, expected):
    (tmp_path / "dicom/9").mkdir(parents=True)
    table = write_csv(tmp_path, f"study,t1,t2,flair{titles}\nP1,a.nii,b.nii,c.nii{cells}\n")
    assert describe_studies(table)["P1"].startswith(expected)


@pytest.mark.parametrize("title", ["Study ID", "PatientID", "participant_id", "Trial ID", "Case No.", "MRN"])
@pytest.mark.parametrize("name_title", ["Name", "Patient", "Subject"])
def test_id_column_preferred_to_name(tmp_path, title, name_title):
    table = write_csv(tmp_path, f"{name_title},{title},DICOM folder\nJane Doe,S01,a/x\nJohn Doe,,a/y\n")
    assert list(describe_studies(table)) == ["S01", "y"]


@pytest.mark.parametrize(
    "notes",
    [
        ('"2 cm lesion', "fine", "fine"),
        ('"2 cm lesion', "fine", 'about 1"'),
        ('"2 cm lesion', "x" * 100_000, "x" * 100_000),
        ('"first line\nsmall, round, frontal"', '"said ""fine"""', '"big" lesion'),
    ],
    ids=["unclosed", "closed by a later row", "past the field limit", "multi-line cell"],
)
def test_stray_quotes(tmp_path, notes):
    rows = "".join(f"P{index},~P1,{note}\n" for index, note in enumerate(notes))
    table = write_csv(create_images(tmp_path, "~P1/t1 ~P1/t2"), f"study,folder,notes\n{rows}")
    assert describe_studies(table) == dict.fromkeys(("P0", "P1", "P2"), "t1 t2")


def test_row_without_paths(tmp_path):
    table, unused = write_csv(tmp_path, "study,folder,age\nP1,,50\nTotal,,50\n"), {}
    (entry,) = discover_studies(table, tmp_path / "out", unused.__setitem__)
    with pytest.raises(InputError, match=r"Line 2 of .* names no file"):
        entry.find_sources()
    assert unused == {table: "line 3 has neither a study's name nor a path"}


@pytest.mark.parametrize(
    "text",
    [
        "study,t1ce,flair\n007,a/x.nii,a/y.nii\n",
        '\ufeffMy cohort;;\r\n\r\nStudy ID;T1 CE ;FLAIR\r\n007; a\\x.nii;"a/y.nii"\r\n;;\r\n',
        "flair\tnote\tt1c\tname\na/y.nii\t\ta/x.nii\t007",
    ],
)
def test_spreadsheet_dialects(tmp_path, text):
    (tmp_path / "list.csv").write_bytes(text.encode())
    (entry,) = discover_studies(tmp_path / "list.csv", tmp_path / "out")
    assert (entry.name, entry.find_sources().scans) == (
        "007",
        {"t1ce": tmp_path / "a/x.nii", "flair": tmp_path / "a/y.nii"},
    )


def test_directory_names_contained_and_unique(tmp_path):
    (tmp_path / "list.csv").write_text("study,folder\n../../up,a\nTwin,b\ntwin,c\n")
    traversal, duplicate, _ = discover_studies(tmp_path / "list.csv", tmp_path / "out")
    assert (tmp_path / "out" / traversal.directory_name).resolve().parent == tmp_path / "out"
    with pytest.raises(InputError, match="same name"):
        duplicate.find_sources()


def write_workbook(directory, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(directory / "list.xlsx")
    return workbook, directory / "list.xlsx"


def get_keys(table):
    return [(entry.name, entry.subject, entry.session) for entry in discover_studies(table, table.parent / "out")]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("study;directory\r\nMüller 1;Müller\r\n", "cp1252"),
        ("sep=;\r\nstudy;directory\r\nMüller 1;Müller\r\n;\r\n", "utf-8-sig"),
        ("study\tdirectory\r\nMüller 1\tMüller\r\n", "utf-16"),
        ("study,directory\rMüller 1,Müller", "mac_roman"),
    ],
)
def test_excel_text_encodings(tmp_path, text, encoding):
    (create_images(tmp_path, "Müller/t1 Müller/t2") / "list.csv").write_bytes(text.encode(encoding))
    assert describe_studies(tmp_path / "list.csv") == {"Müller 1": "t1 t2"}


def test_workbook_cells_read_as_shown(tmp_path):
    rows = [["Glioma trial"], [], ["Study ID", "Folder", "Visit"], [7, 7, datetime.date(2024, 3, 1)], [8.0, '"a"', 2]]
    workbook, table = write_workbook(tmp_path, Clinical=[["Study ID", "Age"], [7, 50]], Scans=[*rows, [9, "a"]])
    sheet = workbook["Scans"]
    sheet["A4"].number_format = sheet["B4"].number_format = "000"
    sheet["A6"].number_format = '"P"00'
    workbook.copy_worksheet(sheet).sheet_state = "hidden"
    workbook.save(table)
    create_images(tmp_path, "007/t1 007/t2 a/t1 a/flair")
    assert describe_studies(table) == {"007": "t1 t2", "8": "flair t1", "P09": "flair t1"}
    assert [session for _, _, session in get_keys(table)] == ["2024-03-01", "2", ""]
    discover_studies(table, tmp_path / "out", (unused := {}).__setitem__)
    assert "'Clinical'" in unused[table]


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        (
            {"A": [["study", "folder"], ["a", "a"]], "B": [["study", "folder"], ["b", "b"]]},
            "'A' and 'B' .* same columns",
        ),
        ({"A": [["study", "t2", "flair"], ["a", "a.nii", '=A2&"_flair.nii"']]}, "Cell C2 .* never calculated"),
        ({"A": []}, "no header row"),
    ],
)
def test_ambiguous_workbook_rejected(tmp_path, sheets, message):
    with pytest.raises(InputError, match=message):
        get_keys(write_workbook(tmp_path, **sheets)[1])


@pytest.mark.parametrize(
    ("content", "message"), [(b"\xd0\xcf\x11\xe0", r"\.xls workbook"), (b"PK\x03\x04x", "damaged")]
)
def test_unreadable_workbook_rejected(tmp_path, content, message):
    (tmp_path / "list.xlsx").write_bytes(content)
    with pytest.raises(InputError, match=message):
        get_keys(tmp_path / "list.xlsx")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("subject,visit,folder\nP1,1,a\nP1,2,b\nP2,1,c", [("P1_1", "P1", "1"), ("P1_2", "P1", "2"), ("P2", "P2", "1")]),
        ("study,subject,session,folder\n'007,P1,pre,a", [("007", "P1", "pre")]),
        ("study,subject,visit,folder\nS1,Jane Doe,1,a", [("S1", "S1", "1")]),
        ("study,PatientID,folder\nS1,4711,a", [("S1", "S1", "")]),
        (
            "folder\nBraTS-GLI-00001-001\nP1_week-04",
            [("BraTS-GLI-00001-001", "BraTS-GLI-00001", "001"), ("P1_week-04", "P1", "week-04")],
        ),
    ],
)
def test_subject_and_session(tmp_path, text, expected):
    assert get_keys(write_csv(tmp_path, text)) == expected


def test_merged_cells_apply_to_each_row(tmp_path):
    rows = [["Subject", "Visit", "Scans"], [None, None, "T1", "T2"], ["P1", 1, "a.nii", "b.nii"], [None, 2, "c.nii"]]
    workbook, table = write_workbook(tmp_path, Scans=rows)
    for cell_range in ("A1:A2", "B1:B2", "C1:D1", "A3:A4"):
        workbook.active.merge_cells(cell_range)
    workbook.save(table)
    assert get_keys(table) == [("P1_1", "P1", "1"), ("P1_2", "P1", "2")]
