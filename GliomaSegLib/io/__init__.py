"""Reading and writing image files, label maps, DICOM series and result directories."""
