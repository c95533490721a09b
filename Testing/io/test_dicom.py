import copy
import os
import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.uid import generate_uid

from GliomaSegLib import InputError
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.resampling import is_same_lattice, resample_volume
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.dicom_series import find_series
from GliomaSegLib.io.dicom_tags import read_tags
from GliomaSegLib.io.source_discovery import find_sources
from GliomaSegLib.validation.input_checks import check_inputs
from Testing.support.dicom import PROTOCOLS, create_dataset, write_dicom_study, write_series
from Testing.support.studies import permute_axes, sample_rigid_transform

RNG = np.random.default_rng(1)
GRID = Grid.create_canonical((12, 20, 24), (4, 0.9, 1.1)).apply_transform(
    sample_rigid_transform(RNG, np.zeros(3), degrees=30)
)
VOLUMES = {name: Volume(RNG.integers(-50, 999, GRID.shape), GRID) for name in PROTOCOLS}


def assert_read_exactly(study_directory, **arguments):
    scans = find_sources(study_directory, **arguments).read().scans
    assert scans.keys() == VOLUMES.keys()
    for name, scan in scans.items():
        assert is_same_lattice(scan.volume.grid, GRID)
        assert np.array_equal(resample_volume(scan.volume, GRID), VOLUMES[name].array)


@pytest.mark.parametrize("options", [{}, {"compressed": True}, {"multiframe": True}])
def test_oblique_study_among_other_series(tmp_path, options):
    files = write_dicom_study(VOLUMES, tmp_path / "DICOM", **options)
    write_series(VOLUMES["t1"], tmp_path, **PROTOCOLS["t1"], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    write_series(VOLUMES["t2"], tmp_path / "b", **PROTOCOLS["t2"], ScanningSequence="EP")
    write_series(
        VOLUMES["t2"], tmp_path / "b", SeriesDescription="T2*", RepetitionTime=700, EchoTime=20, ScanningSequence="GR"
    )
    (tmp_path / "drawing.nrrd").touch()
    (tmp_path / "README.txt").write_text("viewer")
    shutil.copy(files["t2"][0], tmp_path / "a copy.dcm")
    assert_read_exactly(tmp_path)


@pytest.mark.parametrize("options", [{}, {"compressed": True}, {"multiframe": True}])
def test_latin1_directory(tmp_path, options):
    study_directory = tmp_path / os.fsdecode(b"M\xfcller")
    write_dicom_study(VOLUMES, study_directory, **options)
    assert_read_exactly(study_directory)


def test_study_digest_is_stable(tmp_path):
    (series,) = find_series(write_series(VOLUMES["t2"], tmp_path, StudyInstanceUID="1.2.3"))
    assert series.study_digest == "1d72f494"


@pytest.mark.parametrize("codec", ["JPEG", "JPEG2000"])
def test_jpeg_decoding(tmp_path, codec):
    for file in write_dicom_study(VOLUMES, tmp_path / "study")["t2"]:
        original = pydicom.dcmread(file)
        writer = sitk.ImageFileWriter()
        writer.SetCompressor(codec)
        writer.SetUseCompression(True)
        writer.SetFileName(str(tmp_path / "compressed.dcm"))
        writer.Execute(sitk.ReadImage(str(file)))
        compressed = pydicom.dcmread(tmp_path / "compressed.dcm")
        assert compressed.file_meta.TransferSyntaxUID.is_compressed
        original["PixelData"], original.file_meta = compressed["PixelData"], compressed.file_meta
        original.save_as(file, enforce_file_format=True)
    assert_read_exactly(tmp_path / "study")


def test_per_frame_rescaling(tmp_path):
    (file,) = write_series(VOLUMES["t2"], tmp_path, multiframe=True, **PROTOCOLS["t2"])
    image = pydicom.dcmread(file)
    for number, frame in enumerate(image.PerFrameFunctionalGroupsSequence, 2):
        frame.PixelValueTransformationSequence = [pydicom.Dataset()]
        frame.PixelValueTransformationSequence[0].update(
            {"RescaleSlope": number, "RescaleIntercept": 7, "RescaleType": "US"}
        )
    image.save_as(file)
    volume = find_sources(tmp_path).read().scans["t2"].volume
    assert np.allclose(
        resample_volume(volume, GRID), VOLUMES["t2"].array * np.arange(2, 14)[:, None, None] + 7, atol=0.01
    )


def test_equal_series_need_number(tmp_path):
    write_dicom_study(VOLUMES, tmp_path)
    write_series(VOLUMES["t1"], tmp_path, **PROTOCOLS["t1ce"] | {"SeriesNumber": 11})
    with pytest.raises(InputError, match=r"series 9.*series 11.*--series t1ce=9 or --series t1ce=11") as error:
        find_sources(tmp_path)
    assert "9 or 11 or none in the column 't1ce_series'" in error.value.describe_for_table()
    assert_read_exactly(tmp_path, series={"t1ce": "9.0"})
    assert "t1ce" not in find_sources(tmp_path, series={"t1ce": "none"}).scans


def test_record_has_no_description(tmp_path):
    write_series(VOLUMES["t2"], tmp_path, **PROTOCOLS["t2"] | {"SeriesDescription": "T2 Mrs Smith"})
    record = find_sources(tmp_path).read().scan_records["t2"]
    assert (record.series, record.slice_distance_mm) == ("4", 4)
    assert "Smith" not in repr(record)


@pytest.mark.parametrize(("tags", "cause"), [({"StudyDate": "20250101"}, "date"), ({"PatientID": "B"}, "patient")])
def test_mixed_studies_refused(tmp_path, tags, cause):
    write_series(VOLUMES["t1ce"], tmp_path / "a", **PROTOCOLS["t1ce"])
    write_series(VOLUMES["t2"], tmp_path / "b", **PROTOCOLS["t2"], **tags, StudyInstanceUID=generate_uid())
    with pytest.raises(InputError, match=f"different {cause}s"):
        find_sources(tmp_path)
    study = find_sources(None, {"t1ce": tmp_path / "a", "t2": tmp_path / "b"}).read()
    assert f"T2 (series 4 'AX TSE') is of another {cause}" in next(check_inputs(study)).message


def test_missing_slice_refused(tmp_path):
    write_dicom_study(VOLUMES, tmp_path)["t2"][5].unlink()
    with pytest.raises(InputError, match=r"series 4 .* has missing slices"):
        find_sources(tmp_path).read()


@pytest.mark.parametrize("end_offset", [200, 420, -40])
def test_truncated_last_slice_refused(tmp_path, end_offset):
    file = write_dicom_study(VOLUMES, tmp_path)["t2"][-1]
    file.write_bytes(file.read_bytes()[:end_offset])
    with pytest.raises(InputError, match="truncated"):
        find_sources(tmp_path).read()


def test_ct_refused(tmp_path):
    write_series(VOLUMES["t1"], tmp_path, Modality="CT")
    with pytest.raises(InputError, match=r"no MR series.*\(CT\)"):
        find_sources(tmp_path)


def rewrite_file(file, **tags):
    image = pydicom.dcmread(file)
    image.update(tags)
    image.save_as(file)


@pytest.mark.parametrize("is_implicit", [True, False])
def test_files_without_preamble(tmp_path, is_implicit):
    for file in write_dicom_study(VOLUMES, tmp_path)["t1ce"]:
        image = pydicom.dcmread(file)
        image.preamble = None
        del image.file_meta
        image.save_as(file, implicit_vr=is_implicit, little_endian=True)
    assert_read_exactly(tmp_path)


def test_ge_private_transfer_syntax(tmp_path):
    """Its header is implicit little-endian, and its pixels are big-endian."""
    for file in write_dicom_study(VOLUMES, tmp_path)["t1ce"]:
        image = pydicom.dcmread(file)
        image.PixelData = image.pixel_array.astype(">i2").tobytes()
        image.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
        image.save_as(file)
        file.write_bytes(file.read_bytes().replace(b"1.2.840.10008.1.2\0", b"1.2.840.113619.5.2", 1))
    assert_read_exactly(tmp_path)


@pytest.mark.parametrize(
    "tags",
    [{"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]}, {"ImageType": ["DERIVED", "SECONDARY", "REFORMATTED"]}],
)
def test_planning_image_left_out(tmp_path, tags):
    shutil.copy(write_dicom_study(VOLUMES, tmp_path)["t1ce"][5], tmp_path / "0.dcm")
    rewrite_file(tmp_path / "0.dcm", SOPInstanceUID=generate_uid(), **tags)
    assert_read_exactly(tmp_path)
    assert list(find_sources(tmp_path).unused_inputs) == ["0.dcm"]


@pytest.mark.parametrize("size", [0, 400, -40])
def test_damaged_localizer_ignored(tmp_path, size):
    write_dicom_study(VOLUMES, tmp_path / "scans")
    file = write_series(VOLUMES["t1"], tmp_path / "scout", SeriesDescription="localizer")[0]
    file.write_bytes(file.read_bytes()[:size])
    assert_read_exactly(tmp_path)


@pytest.mark.parametrize("index", [0, -1])
def test_empty_end_slice_refused(tmp_path, index):
    for sequence, volume in VOLUMES.items():
        files = write_series(volume, tmp_path / sequence, **PROTOCOLS[sequence])
    files[index].write_bytes(b"")
    with pytest.raises(InputError, match=f"{files[index].name} is an empty.* series 9"):
        find_sources(tmp_path).read()


def test_unnamed_localizers_are_no_t1(tmp_path):
    write_dicom_study({"t2": VOLUMES["t2"]}, tmp_path)
    write_series(VOLUMES["t1"].crop((slice(0, 1), slice(0, 20), slice(0, 24))), tmp_path, **PROTOCOLS["t1"])
    tags = PROTOCOLS["t1"] | {"SeriesNumber": 1, "SeriesInstanceUID": generate_uid()}
    for axes in ((0, 1, 2), (1, 0, 2), (2, 0, 1)):
        write_series(
            permute_axes(Volume(np.ones((12,) * 3), Grid.create_canonical((12,) * 3, (4, 4, 4))), axes, ()),
            tmp_path,
            **tags,
        )
    assert list(find_sources(tmp_path).scans) == ["t2"]


def test_wholly_damaged_series_refused(tmp_path):
    for sequence, volume in VOLUMES.items():
        (file,) = write_series(volume, tmp_path / sequence, multiframe=True, **PROTOCOLS[sequence])
    file.write_bytes(file.read_bytes()[:-40])
    with pytest.raises(InputError, match="may be the T1ce"):
        find_sources(tmp_path)


@pytest.mark.parametrize(
    "name", ["MR_small", "MR_small_implicit", "MR_small_bigendian", "MR_small_RLE", "image_dfl", "liver_1frame"]
)
def test_tags_match_pydicom(name):
    file = Path(pydicom.__file__).parent / "data" / "test_files" / f"{name}.dcm"
    expected, actual = pydicom.dcmread(file), read_tags(file)
    assert (actual["SeriesInstanceUID"], int(actual["Rows"])) == (expected.SeriesInstanceUID, expected.Rows)


@pytest.mark.parametrize(("character_set", "description"), [("ISO_IR 144", "T1 контраст"), ("GB18030", "T1增强")])
def test_description_decoded(tmp_path, character_set, description):
    write_series(VOLUMES["t1"], tmp_path, SpecificCharacterSet=character_set, SeriesDescription=description)
    assert find_sources(tmp_path).scans["t1ce"].description == description


@pytest.mark.parametrize(
    ("sequence", "expected_tags", "other_tags"),
    [
        ("t2", {"SeriesDescription": "pd+t2_tse_tra"}, {"EchoTime": 12}),
        ("t1", {"RepetitionTime": 2530, "EchoTime": 1.7, "InversionTime": 1100}, {"EchoTime": 3.6}),
        ("t1ce", {"ImageType": ["DERIVED", "PRIMARY", "W"]}, {"ImageType": ["DERIVED", "PRIMARY", "F"]}),
        ("t1ce", {"ImageType": ["DERIVED", "PRIMARY", "W"]}, {"ImageType": ["DERIVED", "PRIMARY", "OP"]}),
    ],
    ids=["dual echo", "multi-echo MPRAGE", "Dixon fat", "Dixon opposed phase"],
)
def test_several_volumes_in_one_series(tmp_path, sequence, expected_tags, other_tags):
    write_dicom_study({name: volume for name, volume in VOLUMES.items() if name != sequence}, tmp_path)
    tags = PROTOCOLS[sequence] | expected_tags | {"SeriesInstanceUID": generate_uid()}
    write_series(VOLUMES["flair"], tmp_path, **tags | other_tags | {"InstanceNumber": 1})
    write_series(VOLUMES[sequence], tmp_path, **tags | {"InstanceNumber": 2})
    assert_read_exactly(tmp_path, series={sequence: tags["SeriesNumber"]})
    assert find_sources(tmp_path).records[sequence].series == f"{tags['SeriesNumber']}b"
    scan = find_sources(tmp_path, series={sequence: f"{tags['SeriesNumber']}a"}).read().scans[sequence]
    assert np.array_equal(resample_volume(scan.volume, GRID), VOLUMES["flair"].array)


def test_enhanced_echoes_in_one_file(tmp_path):
    (file,) = write_series(VOLUMES["t2"], tmp_path, multiframe=True, **PROTOCOLS["t2"])
    image = pydicom.dcmread(file)
    early_frames = copy.deepcopy(list(image.PerFrameFunctionalGroupsSequence))
    for frame in early_frames:
        frame.MREchoSequence = [create_dataset(EffectiveEchoTime=12.0)]
    image.PerFrameFunctionalGroupsSequence = [*early_frames, *image.PerFrameFunctionalGroupsSequence]
    image["PerFrameFunctionalGroupsSequence"].is_undefined_length = True
    image.set_pixel_data(np.concatenate([VOLUMES["t1"].array, VOLUMES["t2"].array]).astype("i2"), "MONOCHROME2", 16)
    image.save_as(file)
    scans = find_sources(tmp_path).read().scans
    assert list(scans) == ["t2"]
    assert np.array_equal(resample_volume(scans["t2"].volume, GRID), VOLUMES["t2"].array)


def test_enhanced_tags(tmp_path):
    """The agent is listed for the whole study, and each frame says whether it had been administered."""
    agent = {"ContrastBolusAgentSequence": [create_dataset(CodeMeaning="Gadolinium-based contrast agent")]}
    for number, (sequence, administered) in enumerate([("t1", "NO"), ("t1ce", "YES")], 1):
        tags = PROTOCOLS["t1"] | agent | {"SeriesNumber": number}
        (file,) = write_series(VOLUMES[sequence], tmp_path, multiframe=True, **tags)
        frames = pydicom.dcmread(file).PerFrameFunctionalGroupsSequence
        for frame in frames:
            frame.ContrastBolusUsageSequence = [create_dataset(ContrastBolusAgentAdministered=administered)]
        rewrite_file(file, PerFrameFunctionalGroupsSequence=frames)
    for tags in ({"EchoPulseSequence": "GRADIENT"}, {"EchoPlanarPulseSequence": "YES"}):  # T2* and fMRI
        write_series(VOLUMES["t2"], tmp_path, multiframe=True, RepetitionTime=700, EchoTime=25, SeriesNumber=5, **tags)
    assert {name: scan.number for name, scan in find_sources(tmp_path).scans.items()} == {"t1": 1, "t1ce": 2}
