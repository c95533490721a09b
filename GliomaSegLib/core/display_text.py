"""Text that the panel and the reports share."""

MEMBER_DISPLAY_NAMES = {
    "unet3d": "3D UNet",
    "miunet3d": "3D MI-UNet",
    "miunet2d": "3D+2D MI-UNet",
    "axial": "Axial view",
    "coronal": "Coronal view",
    "sagittal": "Sagittal view",
    "vote": "Vote, before the CRF",
    "unprocessed": "Fused, before post-processing",
}

INTENDED_USE = "For adult glioma before surgery. Research use only: not for diagnosis or treatment."

MEASURING_RULES = (
    "Diameters are the two perpendicular lines with the largest product, within the enhancing tumour of a mass or "
    "within non-enhancing disease. They lie in the head's axial, coronal or sagittal plane, or in the acquired plane "
    "if slices are over 2 mm apart. Around necrosis, a cyst or a cavity, a lesion is measurable only with a nodule "
    "that holds a sphere of 10 mm, and thinner wall counts in part, so a line can end inside it. Measurable: both "
    "lines at least 10 mm and twice the slice distance, on two or more slices."
)
