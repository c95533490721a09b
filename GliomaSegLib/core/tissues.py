"""The tissue classes of the parcellation."""

TISSUES = ("outside", "CSF", "grey matter", "white matter", "lateral ventricles")
CSF, GREY_MATTER, WHITE_MATTER, VENTRICLES = 1, 2, 3, 4
