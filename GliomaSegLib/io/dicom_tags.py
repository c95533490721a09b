"""Reading the tags that identify, classify and locate a DICOM image.

pydicom takes 0.6 to 2 ms for a scanner's header even with `specific_tags`, and a study has thousands of files.
This parser skips every other element without creating an object for it.
"""

import mmap
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32, TEXT_VR_DELIMS

from .acquisition import ACQUISITION_KEYWORDS, Tags

PER_FRAME_KEYWORD = "PerFrameFunctionalGroupsSequence"
_KEYWORDS = """
    MediaStorageSOPClassUID MediaStorageSOPInstanceUID TransferSyntaxUID SpecificCharacterSet SOPClassUID
    SOPInstanceUID SeriesInstanceUID
    PatientID StudyInstanceUID StudyDate SeriesDate AcquisitionDate Manufacturer InstanceNumber
    TemporalPositionIdentifier TemporalPositionIndex ImagePositionPatient ImageOrientationPatient PixelSpacing
    NumberOfFrames Rows Columns RescaleSlope RescaleIntercept
"""
_FUNCTIONAL_GROUPS = """
    SharedFunctionalGroupsSequence PlanePositionSequence PlaneOrientationSequence PixelMeasuresSequence
    PixelValueTransformationSequence FrameContentSequence MRImageFrameTypeSequence MREchoSequence MRModifierSequence
    MRTimingAndRelatedParametersSequence ContrastBolusUsageSequence
"""
_KEYWORDS_BY_TAG = {keyword_dict[keyword]: keyword for keyword in (*_KEYWORDS.split(), *ACQUISITION_KEYWORDS)}
_BINARY_FORMATS = {tag: {"US": "H", "UL": "I", "FD": "d"}.get(dictionary_VR(tag)) for tag in _KEYWORDS_BY_TAG}
_FLATTENED_TAGS = {keyword_dict[keyword] for keyword in _FUNCTIONAL_GROUPS.split()}
_SIEMENS_GROUP, _SIEMENS_FRAME_TAG, _SIEMENS_IMAGE_TYPE_TAG = 0x0021, 0x002111FE, 0x00211175
_KEYWORDS_BY_TAG[_SIEMENS_IMAGE_TYPE_TAG] = "ImageTypeText"
_FLATTENED_TAGS.add(_SIEMENS_FRAME_TAG)
_LONG_VRS = {vr.encode() for vr in EXPLICIT_VR_LENGTH_32}
_PER_FRAME_TAG, _PIXEL_DATA_TAG = 0x52009230, 0x7FE00010
_ITEM_END_TAG, _SEQUENCE_END_TAG = 0xFFFEE00D, 0xFFFEE0DD
_UNDEFINED_LENGTH = 0xFFFFFFFF
_PREAMBLE_SIZE = 128


class DamagedFileError(Exception):
    """A DICOM file ends early, or is malformed. `tags` holds the tags before that point."""

    def __init__(self, tags: Tags) -> None:
        self.tags = tags


def read_tags(file: Path, frames: list[Tags] | None = None) -> Tags | None:
    """Return the tags of `file` with its shared functional groups flattened, or None if it is not a DICOM image.

    If `frames` is given, the flattened per-frame groups of each frame are appended to it. Otherwise they are
    not read, and an empty `PER_FRAME_KEYWORD` says that the file has them.
    """
    tags: dict[str, str] = {}
    with _map_file(file) as data:
        offset = _find_first_element(data)
        if offset is None:
            return None
        try:
            if data[offset : offset + 2] == b"\2\0":
                offset = _Parser(data).parse_dataset(offset, len(data), tags, stop_tag=0x00030000)
            syntax = tags.get("TransferSyntaxUID")
            if syntax == DeflatedExplicitVRLittleEndian:
                data, offset = zlib.decompress(data[offset:], -zlib.MAX_WBITS), 0
            parser = _Parser(data, ">" if syntax == ExplicitVRBigEndian else "<", frames)
            stop_tag = _PER_FRAME_TAG if frames is None else _PIXEL_DATA_TAG
            offset = parser.parse_dataset(offset, len(data), tags, stop_tag=stop_tag)
            has_pixels = offset < len(data)
            if frames is None and has_pixels and parser.read_tag(offset) == _PER_FRAME_TAG:
                tags[PER_FRAME_KEYWORD] = ""
            else:  # verifies the length of the pixel data
                parser.parse_dataset(offset, min(offset + 1, len(data)), None)
        except (struct.error, zlib.error, EOFError, RecursionError) as error:
            raise DamagedFileError(tags) from error
    if has_pixels and "Rows" in tags and "SeriesInstanceUID" in tags:
        return tags
    sop_class = tags.get("SOPClassUID") or tags.get("MediaStorageSOPClassUID")
    if not sop_class or sop_class in ("1.2.840.10008.5.1.4.1.1.4", "1.2.840.10008.5.1.4.1.1.4.1"):  # MR images
        raise DamagedFileError(tags)
    return None


def decode_text(tags: Tags, keyword: str) -> str:
    """Return the value of `keyword` in the character set of `tags`, whose values are the file's bytes as Latin-1."""
    text = tags.get(keyword, "")
    if text.isascii() and "\x1b" not in text:
        return text
    with warnings.catch_warnings(action="ignore"):  # scanners write nonconforming character sets
        encodings = convert_encodings(tags.get("SpecificCharacterSet", "").split("\\"))
        return decode_bytes(text.encode("latin-1"), encodings, TEXT_VR_DELIMS)


@contextmanager
def _map_file(file: Path) -> Iterator[bytes | mmap.mmap]:
    with file.open("rb", buffering=0) as stream:
        if not stream.read(1):  # an empty file cannot be mapped
            yield b""
            return
        with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield data


def _find_first_element(data: bytes | mmap.mmap) -> int | None:
    """A file without a preamble starts with one of the first elements of group 0002 or 0008."""
    if data[_PREAMBLE_SIZE : _PREAMBLE_SIZE + 4] == b"DICM":
        return _PREAMBLE_SIZE + 4
    is_first_tag = len(data) > 8 and data[:2] in (b"\2\0", b"\x08\0") and data[2] <= 0x18 and data[3] == 0
    return 0 if is_first_tag and (data[4:6].isupper() or data[5:8] == b"\0\0\0") else None


class _Parser:
    def __init__(self, data: bytes | mmap.mmap, byte_order: str = "<", frames: list[Tags] | None = None) -> None:
        self.data, self.byte_order, self.frames = data, byte_order, frames
        self.unpack_explicit = struct.Struct(f"{byte_order}HH2sH").unpack_from
        self.unpack_implicit = struct.Struct(f"{byte_order}HHI").unpack_from
        self.unpack_length = struct.Struct(f"{byte_order}I").unpack_from

    def parse_dataset(
        self, offset: int, end: int, tags: dict[str, str] | None, stop_tag: int = 2**32, may_be_explicit: bool = True
    ) -> int:
        """Add the elements from `offset` to `tags`, or skip them if it is None. Return the offset at which they end."""
        data, size = self.data, len(self.data)
        # The first element decides, since the transfer syntax can be absent or wrong, and a UN sequence is implicit.
        vr = data[offset + 4 : offset + 6]
        is_explicit = may_be_explicit and vr.isalpha() and vr.isupper()
        unpack_explicit, unpack_implicit = self.unpack_explicit, self.unpack_implicit
        while offset < end:
            start = offset + 8
            if is_explicit:
                group, element, vr, length = unpack_explicit(data, offset)
                if vr in _LONG_VRS:
                    (length,), start = self.unpack_length(data, start), start + 4
            else:
                group, element, length = unpack_implicit(data, offset)
            if group & 1 and length < size and not (group == _SIEMENS_GROUP and self.frames):  # most are private
                offset = start + length
                continue
            tag = group << 16 | element
            if tag == _ITEM_END_TAG:
                return start
            if tag >= stop_tag:
                break
            if not tag:  # an interrupted copy is often filled with zeros
                raise EOFError
            is_parsed = tags is not None and (tag in _FLATTENED_TAGS or tag == _PER_FRAME_TAG)
            if is_parsed or length == _UNDEFINED_LENGTH:
                offset = self._parse_items(tag, start, length, tags if is_parsed else None, is_explicit)
            else:
                offset = start + length
            if offset > size:
                raise EOFError
            if tag in _KEYWORDS_BY_TAG and tags is not None and offset > start:
                tags[_KEYWORDS_BY_TAG[tag]] = self._format_value(tag, data[start:offset])
        return offset

    def read_tag(self, offset: int) -> int:
        group, element, _ = self.unpack_implicit(self.data, offset)
        return int(group << 16 | element)

    def _parse_items(self, tag: int, offset: int, length: int, tags: dict[str, str] | None, is_explicit: bool) -> int:
        end = offset + length
        while offset < end:
            group, element, item_length = self.unpack_implicit(self.data, offset)
            offset += 8
            if group << 16 | element == _SEQUENCE_END_TAG:
                break
            if group != 0xFFFE:
                raise EOFError
            if tag == _PER_FRAME_TAG and tags is not None and self.frames is not None:
                tags = {}
                self.frames.append(tags)
            if tags is None and item_length != _UNDEFINED_LENGTH:
                offset += item_length
            else:
                offset = self.parse_dataset(offset, offset + item_length, tags, may_be_explicit=is_explicit)
        return offset

    def _format_value(self, tag: int, value: bytes) -> str:
        if binary_format := _BINARY_FORMATS.get(tag):
            return str(struct.unpack_from(self.byte_order + binary_format, value)[0])
        return value.rstrip(b" \0").decode("latin-1")
