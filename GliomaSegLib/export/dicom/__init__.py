"""What the DICOM formats share: the referenced series, and the attributes that are copied from it."""
