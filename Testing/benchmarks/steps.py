"""Times each step of one cold run, for `speed.py`: python -m Testing.benchmarks.steps STUDY OUTPUT METHOD

It prints the seconds by step as JSON. Only the standard library is imported before the clock starts.
"""

import json
import sys
import time
from collections import Counter
from itertools import pairwise


def measure_steps(study, output_directory, method):
    events = [("Importing", time.perf_counter())]
    from GliomaSegLib.utils.process import tune_process

    tune_process()
    from GliomaSegLib import segment

    segment(study, output_directory, method=method, progress=lambda step: events.append((step, time.perf_counter())))
    seconds = Counter()
    for (step, start), (_, stop) in pairwise([*events, ("", time.perf_counter())]):
        seconds[step] += stop - start
    return seconds


if __name__ == "__main__":
    print(json.dumps(measure_steps(*sys.argv[1:])))
