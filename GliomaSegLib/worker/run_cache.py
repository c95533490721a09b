"""The work that the worker has done on a study before the user asked for its segmentation."""

from collections.abc import Collection
from pathlib import Path

from ..core.options import Options
from ..core.result import Result
from ..io.result_directory import pack_result_layers
from ..io.review_layers import LayerArchive
from ..models.config import ModelConfig
from ..pipeline import LoadedStudy, load_study, segment_loaded_study
from ..utils.progress import ProgressCallback
from .study_transfer import compute_packed_checksum, unpack_study


class RunCache:
    """Holds one preprocessed study and its result, keyed by the packed files' content and by what each depends on."""

    def __init__(self) -> None:
        self._study: tuple[object, LoadedStudy] | None = None
        self._result: tuple[object, tuple[Result, bytes]] | None = None

    def segment_study(
        self, directory: Path, options: Options, progress: ProgressCallback, accepted_checks: Collection[str] = ()
    ) -> tuple[Result, bytes]:
        """Return the result of the study that is packed in `directory`, and its layers' archive."""
        model = ModelConfig.open(options.models)
        study_key = (compute_packed_checksum(directory), options.method, options.bias_correction)
        result_key = (study_key, options, model.version, set(accepted_checks))
        if not self._result or self._result[0] != result_key:
            self._result = None
            if not self._study or self._study[0] != study_key:
                self.release_study()
                self._study = study_key, load_study(unpack_study(directory), options, progress)
            archive = LayerArchive()
            result = segment_loaded_study(
                self._study[1], model, options, progress, accepted_checks=accepted_checks, archive=archive
            )
            self._result = result_key, (result, pack_result_layers(result, archive))
        return self._result[1]

    def release_study(self) -> None:
        """Free the scans, which take most of the memory. The result stays, for a repeated run."""
        self._study = None
