"""The segmentation methods, their ensembling rules and the CRF."""
