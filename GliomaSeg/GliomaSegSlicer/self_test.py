"""The module's self-test: a synthetic study, from volume nodes to segments."""

import time
from collections.abc import Callable

import numpy as np

from GliomaSegLib.core.labels import LABEL_SCHEMA, Region
from GliomaSegLib.datasets.phantom import create_phantom
from GliomaSegLib.imaging.overlap import compute_dice

from .logic import SegmentationLogic
from .mrml.images import write_node
from .mrml.scene_result import SceneResult


def wait_for_result(
    logic: SegmentationLogic, on_idle: Callable[[], object] = lambda: None, timeout_s: float = 300
) -> SceneResult:
    """Block until the run completes, calling `on_idle` between polls. For scripts and tests."""
    deadline = time.monotonic() + timeout_s
    while logic.is_running and time.monotonic() < deadline:
        if result := logic.poll_result():
            return result
        on_idle()
        time.sleep(0.02)
    raise TimeoutError(f"The run ended without a result, or exceeded timeout_s={timeout_s}.")


def run_self_test(logic: SegmentationLogic, on_idle: Callable[[], object] = lambda: None) -> SceneResult:
    scans, reference_labels = create_phantom()
    for sequence, volume in scans.items():
        write_node(logic.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", f"synthetic_{sequence}"), volume)
    logic.parameter_node.infer_inputs()
    assert list(logic.parameter_node.volumes) == list(scans), "The selectors were not filled in."
    logic.start_segmentation(override_checks=True)  # the content checks are calibrated on real scans
    result = wait_for_result(logic, on_idle)
    prediction, reference = (
        LABEL_SCHEMA.compute_mask(volume.array, Region.WT) for volume in (result.read_labels(), reference_labels)
    )
    assert compute_dice(prediction, reference) > 0.7, "The synthetic tumour was not found."
    assert float(result.get_table_rows()[-1][2]) == np.count_nonzero(prediction) / 1000, (
        "The table differs from the segments."
    )
    return result
