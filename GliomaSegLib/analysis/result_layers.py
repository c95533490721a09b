"""Creates `Result.layers`, the review layers. Their names are stored."""

import numpy as np

from ..core.sequences import SequenceName
from ..imaging.grid import Grid
from ..imaging.volume import Volume
from ..inference.fusion import assign_labels
from ..inference.prediction import Prediction
from ..io.review_layers import LOGIT_LAYERS, LayerArchive, quantize_image, quantize_probabilities
from ..preprocessing.preprocessor import PreprocessedStudy


def create_scan_layers(study: PreprocessedStudy, archive: LayerArchive | None) -> dict[str, Volume]:
    """Return the images and the brain mask on `study.grid`, and add them to `archive`."""
    arrays = {str(name): quantize_image(study.images[SequenceName(name).channel]) for name in study.coverage}
    arrays["brain"] = study.brain.view(np.uint8)
    layers = {name: Volume(array, study.grid) for name, array in arrays.items()}
    if archive:
        archive.add_layers(layers)
    return layers


def create_prediction_layers(prediction: Prediction, uncertainty: np.ndarray, grid: Grid) -> dict[str, Volume]:
    """Return the label maps, the logits and `uncertainty` (%) on `grid`, which is that of `prediction.box`."""
    arrays = {name: assign_labels(regions) for name, regions in prediction.members.items()}
    arrays["unprocessed"] = assign_labels(prediction.regions)
    arrays["disagreement"] = (uncertainty * 100).astype(np.uint8)
    arrays |= dict(zip(LOGIT_LAYERS, quantize_probabilities(prediction.regions), strict=True))
    if prediction.labels_before_crf is not None:
        arrays["vote"] = prediction.labels_before_crf
    return {name: Volume(array, grid) for name, array in arrays.items()}
