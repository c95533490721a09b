"""Writes dictionaries as DICOM files. It caches each element's bytes, since a series repeats nearly all of them."""

import struct
from functools import lru_cache

from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.dataelem import DataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.uid import PYDICOM_IMPLEMENTATION_UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian

UNDEFINED_LENGTH = b"\xff" * 4
ITEM_START = b"\xfe\xff\x00\xe0" + UNDEFINED_LENGTH
ITEM_END = b"\xfe\xff\x0d\xe0" + bytes(4)
SEQUENCE_END = b"\xfe\xff\xdd\xe0" + bytes(4)


def encode_long_header(tag, vr, is_implicit_vr):
    return struct.pack("<HH", *divmod(tag, 0x10000)) + (b"" if is_implicit_vr else vr + bytes(2))


@lru_cache(20_000)
def encode_element(key, value, is_implicit_vr, character_set):
    """Return the tag and the bytes of an element. `key` is a keyword, or the tag and VR of a private element."""
    tag, vr = (tag_for_keyword(key), dictionary_VR(key)) if isinstance(key, str) else key
    buffer = DicomBytesIO()
    buffer.is_little_endian, buffer.is_implicit_VR = True, is_implicit_vr
    element = DataElement(tag, vr, float(value) if vr == "FD" else value)
    write_data_element(buffer, element, character_set.split("\\"))
    return tag, buffer.getvalue()


def encode_elements(attributes, is_implicit_vr=False, character_set="ISO_IR 100"):
    """Return the bytes of each of `attributes` by tag. A list of dictionaries is a sequence of undefined length."""
    elements = {}
    for key, value in attributes.items():
        if isinstance(value, list):
            tag = tag_for_keyword(key) if isinstance(key, str) else key[0]
            items = (join_elements(encode_elements(item, is_implicit_vr, character_set)) for item in value)
            body = b"".join(ITEM_START + item + ITEM_END for item in items)
            elements[tag] = encode_long_header(tag, b"SQ", is_implicit_vr) + UNDEFINED_LENGTH + body + SEQUENCE_END
        elif key == "PixelData":
            tag = tag_for_keyword(key)
            elements[tag] = encode_long_header(tag, b"OW", is_implicit_vr) + struct.pack("<I", len(value)) + value
        else:
            tag, encoded = encode_element(key, value, is_implicit_vr, character_set)
            elements[tag] = encoded
    return elements


def join_elements(elements):
    return b"".join(elements[tag] for tag in sorted(elements))


def write_dicom_file(path, elements, sop_class_uid, sop_instance_uid, is_implicit_vr=False):
    """Write the result of `encode_elements` with a preamble and file meta information."""
    file_meta = {
        "FileMetaInformationVersion": b"\0\1",
        "MediaStorageSOPClassUID": sop_class_uid,
        "MediaStorageSOPInstanceUID": sop_instance_uid,
        "TransferSyntaxUID": ImplicitVRLittleEndian if is_implicit_vr else ExplicitVRLittleEndian,
        "ImplementationClassUID": PYDICOM_IMPLEMENTATION_UID,
    }
    meta_bytes = join_elements(encode_elements(file_meta))
    length_bytes = join_elements(encode_elements({"FileMetaInformationGroupLength": len(meta_bytes)}))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(128) + b"DICM" + length_bytes + meta_bytes + join_elements(elements))
