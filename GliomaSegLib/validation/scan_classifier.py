"""Classifying a candidate scan by its image, where its name and tags do not decide."""

from functools import partial

from ..core.sequences import SequenceName
from ..core.study import Scan, Study
from ..io.sources import ScanClassifier
from ..models.config import ModelConfig
from ..preprocessing.preprocessor import preprocess_study
from .content_checks import classify_sequence
from .input_checks import check_inputs


def create_scan_classifier(model: ModelConfig) -> ScanClassifier:
    """Return the `classify` argument of `find_sources`. No network is loaded until it is called."""
    return partial(_classify_scan, model)


def _classify_scan(model: ModelConfig, scan: Scan) -> list[float] | None:
    study = Study({SequenceName.FLAIR: scan})  # the one sequence that preprocessing accepts alone
    if any(failure.id.startswith(("ct:", "label_map:")) for failure in check_inputs(study)):
        return None
    image = preprocess_study(study).images[SequenceName.FLAIR.channel]
    return classify_sequence(model, image).tolist()
