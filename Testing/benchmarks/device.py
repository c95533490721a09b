"""A warm run on a GPU, and its agreement with the CPU: python -m Testing.benchmarks.device cuda"""

import sys
import time

from GliomaSegLib.core.options import MethodName
from GliomaSegLib.io.source_discovery import find_sources
from GliomaSegLib.models.devices import choose_device, measure_speedup
from Testing.benchmarks.common import DATA_DIRECTORY, format_table, segment_volumes
from Testing.support.studies import compute_region_dice, get_volumes


def measure_warm_run(volumes, method, device):
    segment_volumes(volumes, method=method, device=device)
    start = time.perf_counter()
    result = segment_volumes(volumes, method=method, device=device)
    return result, time.perf_counter() - start


def main(device):
    print(f"Speedup in the known-answer test: {measure_speedup(choose_device(device)):.1f}")
    print(f"The device 'auto' takes {choose_device('auto')}.")
    volumes, rows = get_volumes(find_sources(DATA_DIRECTORY / "original").read()), []
    for method in MethodName:
        result, seconds = measure_warm_run(volumes, method, device)
        cpu_result, cpu_seconds = measure_warm_run(volumes, method, "cpu")
        dices = compute_region_dice(result.labels, cpu_result.labels)
        rows.append([method, result.record.provenance.options.device, seconds, cpu_seconds, *dices])
    print(
        format_table(
            ["Method", "Finished on", "Warm seconds", "On the CPU", "WT Dice with the CPU's", "TC", "ET"], rows
        )
    )


if __name__ == "__main__":
    main(sys.argv[1])
