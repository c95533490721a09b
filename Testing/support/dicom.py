"""Writers of synthetic DICOM MR series."""

import numpy as np
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, MRImageStorage, RLELossless, generate_uid

PROTOCOLS = {
    "t1": {"SeriesNumber": 3, "SeriesDescription": "AX SE", "RepetitionTime": 500, "EchoTime": 12},
    "t2": {"SeriesNumber": 4, "SeriesDescription": "AX TSE", "RepetitionTime": 4000, "EchoTime": 100},
    "flair": {"SeriesNumber": 5, "RepetitionTime": 9000, "EchoTime": 110, "InversionTime": 2500},
    "t1ce": {"SeriesNumber": 9, "RepetitionTime": 500, "EchoTime": 12, "ContrastBolusAgent": "Gadovist"},
}
STUDY = {
    "PatientName": "Synthetic^Patient",
    "PatientID": "ID-4711",
    "StudyDate": "20240131",
    "StudyInstanceUID": generate_uid(entropy_srcs=["study"]),
    "FrameOfReferenceUID": generate_uid(entropy_srcs=["frame"]),
    "Modality": "MR",
    "ImageType": ["ORIGINAL", "PRIMARY", "M"],
}


def write_series(volume, output_directory, *, multiframe=False, compressed=False, **tags):
    """Return the written files in slice order. Their names are random."""
    output_directory.mkdir(parents=True, exist_ok=True)
    grid, series_uid = volume.grid, generate_uid()
    cosines = (grid.affine[:3, :3] / grid.spacing).round(10)
    orientation = {"ImageOrientationPatient": [*cosines[:, 2], *cosines[:, 1]]}
    measures = {"PixelSpacing": grid.spacing[1:].round(8).tolist(), "SliceThickness": round(grid.spacing[0], 8)}
    positions = [
        {"ImagePositionPatient": grid.index_to_lps(np.array([index, 0, 0])).round(8).tolist()}
        for index in range(grid.shape[0])
    ]
    if multiframe:
        shared = create_dataset(
            PlaneOrientationSequence=[create_dataset(**orientation)],
            PixelMeasuresSequence=[create_dataset(**measures)],
        )
        shared.MREchoSequence = [create_dataset(EffectiveEchoTime=float(tags.pop("EchoTime")))]
        shared.MRTimingAndRelatedParametersSequence = [create_dataset(RepetitionTime=tags.pop("RepetitionTime"))]
        shared.MRModifierSequence = [create_dataset(InversionTimes=float(tags.pop("InversionTime", 0)))]
        frames = [create_dataset(PlanePositionSequence=[create_dataset(**position)]) for position in positions]
        groups = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": frames}
        images = [(volume.array, groups)]
    else:
        images = [
            (pixels, position | orientation | measures)
            for pixels, position in zip(volume.array, positions, strict=True)
        ]
    files = []
    for pixels, geometry in images:
        image = create_dataset(**STUDY | {"SeriesInstanceUID": series_uid} | tags | geometry)
        image.SOPClassUID = EnhancedMRImageStorage if multiframe else MRImageStorage
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        image.set_pixel_data(np.ascontiguousarray(pixels, np.int16), "MONOCHROME2", 16)
        if compressed:
            image.compress(RLELossless)
        files.append(output_directory / image.SOPInstanceUID[-16:])
        image.save_as(files[-1], enforce_file_format=True)
    return files


def write_dicom_study(volumes, output_directory, **options):
    return {
        sequence: write_series(volume, output_directory, **PROTOCOLS[sequence] | options)
        for sequence, volume in volumes.items()
    }


def create_dataset(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset
