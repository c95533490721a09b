"""Writers that save a label array the way other programs do. None uses GliomaSeg's own writer."""

import gzip

import nibabel
import numpy as np
import SimpleITK as sitk

from GliomaSegLib.imaging.bounding_box import find_bounding_box
from GliomaSegLib.imaging.resampling import to_sitk_image
from GliomaSegLib.imaging.volume import Volume
from Testing.support.studies import permute_axes

SEGMENT_IDS_AND_NAMES = {
    1: ("NCR", "Necrotic or non-enhancing core"),
    2: ("ED", "Edema"),
    3: ("ET", "Enhancing tumour"),
    5: ("Cavity", "Cavity"),
}


def create_nibabel_image(labels):
    """The LPS-to-RAS flip is written out, so that this reference is independent of `LPS_TO_RAS`."""
    return nibabel.Nifti1Image(labels.array.T, np.diag([-1, -1, 1, 1]) @ labels.grid.affine[:, [2, 1, 0, 3]])


def save_with_nibabel(labels, path, rng):
    nibabel.save(create_nibabel_image(labels), path)


def save_canonical_with_nibabel(labels, path, rng):
    nibabel.save(nibabel.as_closest_canonical(create_nibabel_image(labels)), path)


def save_scaled_float_with_nibabel(labels, path, rng):
    image = create_nibabel_image(Volume(labels.array.astype(float), labels.grid))
    image.set_data_dtype(rng.choice(["u1", "i2", "f4", "f8"]))
    nibabel.save(image, path)


def save_label_4_with_nibabel(labels, path, rng):
    save_with_nibabel(Volume(np.where(labels.array == 3, np.uint8(4), labels.array), labels.grid), path, rng)


def save_with_itk(labels, path, rng):
    """Also reorients the array, changes its type, and drops any segment metadata."""
    labels = permute_axes(labels, rng.permutation(3), (int(rng.integers(3)),))
    sitk.WriteImage(to_sitk_image(Volume(labels.array.astype(rng.choice(["u1", "i4", "f4"])), labels.grid)), path, True)


def save_like_pynrrd(labels, path, rng):
    """A minimal header in RAS, without segment metadata."""
    *directions, origin = (
        str(tuple(row)).replace(" ", "") for row in create_nibabel_image(labels).affine[:3].T.tolist()
    )
    header = (
        "NRRD0005\ntype: uint8\ndimension: 3\nspace: right-anterior-superior\n"
        f"sizes: {' '.join(map(str, labels.array.shape[::-1]))}\nspace directions: {' '.join(directions)}\n"
        f"encoding: gzip\nspace origin: {origin}\n\n"
    )
    path.write_bytes(header.encode() + gzip.compress(labels.array.tobytes()))


def save_like_slicer(labels, path, rng):
    """Crops the array, and shuffles the segments' order, values and layers."""
    labels, layer_count = labels.crop(find_bounding_box(labels.array)), rng.integers(1, 4)
    layers, segments = np.zeros((layer_count, *labels.grid.shape), np.uint8), []
    for label, value in zip(rng.permutation(list(SEGMENT_IDS_AND_NAMES)), rng.permutation(4) + 1, strict=True):
        layer_index = rng.integers(layer_count)
        layers[layer_index][labels.array == label] = value
        segments.append(
            {
                "ID": SEGMENT_IDS_AND_NAMES[label][0],
                "Name": SEGMENT_IDS_AND_NAMES[label][1],
                "Layer": layer_index,
                "LabelValue": value,
            }
        )
    save_segments([Volume(layer, labels.grid) for layer in layers], segments, path)


def save_segments(layers, segments, path):
    """Write a `.seg.nrrd` in which each of `segments` holds the `SegmentN_*` fields."""
    images = [to_sitk_image(layer) for layer in layers]
    image = sitk.Compose(images) if len(images) > 1 else images[0]
    for index, fields in enumerate(segments):
        for key, value in fields.items():
            image.SetMetaData(f"Segment{index}_{key}", str(value))
    sitk.WriteImage(image, path, True)


NIFTI_EDITORS = (
    save_with_nibabel,
    save_canonical_with_nibabel,
    save_scaled_float_with_nibabel,
    save_label_4_with_nibabel,
    save_with_itk,
)
NRRD_EDITORS = (save_with_itk, save_like_pynrrd, save_like_slicer, save_like_slicer)
