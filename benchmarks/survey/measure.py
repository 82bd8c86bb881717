"""The time and the peak memory of one call. Linux only."""

import ctypes
import re
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.survey.job import Call

#: A call is repeated for this long, and its best time counts.
_SECONDS = 0.15


class Cost(NamedTuple):
    seconds: float
    #: What the call adds to the process at its peak.
    megabytes: float


def measure(call: Call) -> Cost:
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse freed pages unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _megabytes("VmRSS")
    times = [_seconds(call)]
    added = _megabytes("VmHWM") - before
    while sum(times) < _SECONDS:
        times.append(_seconds(call))
    return Cost(min(times), max(added, 0.0))


def _seconds(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
