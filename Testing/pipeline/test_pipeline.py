import gzip
import inspect
import zipfile
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from GliomaSegLib import InputError, segment
from GliomaSegLib.core.findings import FindingKind
from GliomaSegLib.core.labels import LABEL_SCHEMA, Label, Region
from GliomaSegLib.core.options import MethodName, Options
from GliomaSegLib.core.provenance import StepKind
from GliomaSegLib.core.sequences import SequenceName
from GliomaSegLib.imaging.overlap import compute_dice
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.image_files import read_volume
from GliomaSegLib.io.review_layers import LOGIT_LAYERS
from GliomaSegLib.io.source_discovery import find_sources
from GliomaSegLib.models.config import ModelConfig
from GliomaSegLib.pipeline import load_study, segment_loaded_study
from Testing.support.dicom import STUDY, write_dicom_study
from Testing.support.studies import compute_region_dice, create_study, paste_lesion_copy, permute_axes, write_study


def segment_volumes(scans, **options):
    options = Options(**{"override_checks": True} | options)
    return segment_loaded_study(load_study(create_study(scans), options), ModelConfig.open(), options)


def truncate_slices(volume, slice_count):
    return volume.crop((slice(0, slice_count), *(slice(0, n) for n in volume.grid.shape[1:])))


@pytest.mark.parametrize("option", fields(Options), ids=lambda option: option.name)
def test_segment_has_option_keyword(option):
    parameter = inspect.signature(segment).parameters[option.name]
    assert (parameter.kind, parameter.default) == (inspect.Parameter.KEYWORD_ONLY, option.default)
    assert f"{option.name}: " in segment.__doc__


def test_segment_forwards_every_option(monkeypatch):
    monkeypatch.setattr("GliomaSegLib.api.Options", options_class := Mock(side_effect=InputError))
    keywords = {option.name: Path(option.name) for option in fields(Options)}
    with pytest.raises(InputError):
        segment("study", **keywords)
    options_class.assert_called_once_with(**keywords)


@pytest.mark.parametrize(
    ("options", "members"),
    [
        ({}, {"unet3d", "miunet3d", "miunet2d"}),
        ({"method": MethodName.FAST, "crf": True}, {"unet3d", "vote"}),
        ({"method": MethodName.MULTIVIEW}, {"axial", "coronal", "sagittal", "vote"}),
    ],
)
def test_method_dice_and_layers(synthetic, options, members):
    result = segment_volumes(synthetic[0], **options)
    assert compute_region_dice(result.labels, synthetic[1]).min() > 0.7
    assert result.layers.keys() == {*synthetic[0], "brain", "unprocessed", "disagreement", *LOGIT_LAYERS, *members}


def test_missing_t1ce_only_wt_on_flair_grid(synthetic):
    flair = permute_axes(synthetic[0][SequenceName.FLAIR], (1, 0, 2), (0,))
    result = segment_volumes({SequenceName.T1: synthetic[0][SequenceName.T1], SequenceName.FLAIR: flair})
    assert result.labels.grid.matches(flair.grid)
    assert set(np.unique(result.labels.array)) == {Label.BACKGROUND, Label.ED}
    assert [name for name, ml in result.volumes_ml.items() if ml is not None] == [Region.WT]
    assert (result.volume_texts[Region.ET], [definition.id for definition in result.segments]) == (
        "not assessable",
        ["WT"],
    )


def test_missing_flair_finding(synthetic):
    result = segment_volumes({name: synthetic[0][name] for name in (SequenceName.T1CE, SequenceName.T2)})
    assert any("no FLAIR" in finding.message for finding in result.findings)


def test_anisotropic_spacing_same_volume(synthetic, synthetic_result):
    grid = synthetic[1].grid.change_spacing(np.array([3, 0.45, 0.45]))
    result = segment_volumes(
        {name: Volume(resample_volume(volume, grid), grid) for name, volume in synthetic[0].items()}
    )
    assert result.labels.grid.matches(grid)
    assert result.volumes_ml[Region.WT] == pytest.approx(synthetic_result.volumes_ml[Region.WT], rel=0.06)
    assert result.record.at_least == []


def test_truncated_t1ce_extends_grid(synthetic, synthetic_result):
    result = segment_volumes(synthetic[0] | {SequenceName.T1CE: truncate_slices(synthetic[0][SequenceName.T1CE], 78)})
    assert result.labels.grid.shape[0] > 88
    assert result.volumes_ml[Region.WT] == pytest.approx(synthetic_result.volumes_ml[Region.WT], rel=0.1)
    assert result.record.at_least == [Region.TC, Region.ET, Region.NCR]


def test_all_scans_truncated_lower_bounds(synthetic):
    result = segment_volumes({name: truncate_slices(volume, 78) for name, volume in synthetic[0].items()})
    assert all(text.startswith("at least") for text in result.volume_texts.values())


@pytest.fixture(scope="module")
def glioblastoma(real_case):
    volumes, reference = real_case("Brats18_CBICA_ALU_1")
    return SimpleNamespace(volumes=volumes, reference=reference, result=segment_volumes(volumes, override_checks=False))


def test_real_glioblastoma_dice(glioblastoma):
    assert compute_region_dice(glioblastoma.result.labels, glioblastoma.reference).min() > 0.8


@pytest.mark.parametrize("extension", [".nrrd", ".mha"])
def test_invariant_to_axes_format_and_scale(glioblastoma, tmp_path, extension):
    transformed = {
        name: permute_axes(Volume(volume.array * np.float32(0.013), volume.grid), (1, 2, 0), (1,))
        for name, volume in glioblastoma.volumes.items()
    }
    result = segment(write_study(transformed, tmp_path / "a café", extension))
    assert result.labels.grid.matches(transformed[SequenceName.T1CE].grid)
    assert compute_region_dice(result.labels, glioblastoma.result.labels).min() > 0.999


def test_dicom_matches_nifti_without_identifiers(glioblastoma, tmp_path):
    write_dicom_study(glioblastoma.volumes, tmp_path / "Smith")
    (tmp_path / "Smith/Smith.pdf").touch()
    result = segment(tmp_path / "Smith", tmp_path / "out")
    assert np.array_equal(resample_volume(result.labels, glioblastoma.reference.grid), glioblastoma.result.labels.array)
    assert result.unused_inputs == {"Smith.pdf": "it is not a scan"}
    assert find_identifiers(tmp_path / "out") == set()


def read_decompressed(file):
    if file.suffix == ".npz":
        with zipfile.ZipFile(file) as archive:
            return b"".join(name.encode() + archive.read(name) for name in archive.namelist())
    content = file.read_bytes()
    if file.suffix == ".nrrd":
        header, _, voxels = content.partition(b"\n\n")
        return header + gzip.decompress(voxels)
    return gzip.decompress(content) if file.suffix == ".gz" else content


def find_identifiers(directory):
    """Return the files that hold an identifier as UTF-8, or as the UTF-32 of a numpy string."""
    identifiers = ["Smith", "Synthetic^", "ID-4711", "20240131", STUDY["StudyInstanceUID"]]
    patterns = [text.encode(encoding) for text in identifiers for encoding in ("utf-8", "utf-32-le")]
    contents = {file.name: read_decompressed(file) for file in directory.iterdir()}
    return {name for name, content in contents.items() if any(pattern in content for pattern in patterns)}


def test_find_identifiers_decompresses(tmp_path):
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(b"ID-4711" * 9))
    (tmp_path / "b.nrrd").write_bytes(b"NRRD0004\n\n" + gzip.compress(b"Smith" * 9))
    np.savez_compressed(tmp_path / "c.npz", date=np.array("20240131"))
    (tmp_path / "d.json").write_text("{}")
    assert find_identifiers(tmp_path) == {"a.nii.gz", "b.nrrd", "c.npz"}


def test_contralateral_2_ml_lesion_kept(glioblastoma):
    pasted, mask = paste_lesion_copy(glioblastoma.volumes, glioblastoma.reference, 2)
    result = segment_volumes(pasted, override_checks=False)
    assert LABEL_SCHEMA.compute_mask(result.labels.array, Region.WT)[mask].mean() > 0.6
    assert FindingKind.SEPARATE_LESION in [finding.kind for finding in result.findings]


def test_small_enhancing_focus_kept(real_case):
    volumes, reference = real_case("BraTS2021_00008")
    assert compute_region_dice(segment_volumes(volumes).labels, reference)[2] > 0.5


def test_raw_study_default_options(data):
    result = segment(data / "clinical" / "TCGA-FG-6692")
    assert [result.volumes_ml[name] for name in (Region.WT, Region.TC, Region.ET)] == pytest.approx(
        [30.2, 9.3, 6.8], rel=0.2
    )
    assert {step.kind for step in result.record.preprocessing_steps} == {
        StepKind.REGISTRATION,
        StepKind.REORIENTATION,
        StepKind.RESAMPLING,
        StepKind.SKULL_STRIPPING,
    }
    reference = read_volume(next((data / "clinical" / "reference").iterdir()))
    assert compute_dice(resample_volume(result.layers["brain"], reference.grid) > 0.5, reference.array > 0) > 0.95


def test_raw_study_without_t1_raises(data):
    scans = find_sources(data / "clinical" / "TCGA-FG-6692").scans
    with pytest.raises(InputError, match="supply a brain mask"):
        segment(t2=scans[SequenceName.T2], flair=scans[SequenceName.FLAIR])
