"""Time and memory."""

import resource
import statistics
import sys
import time
from collections.abc import Callable


def median_seconds(job: Callable[[], object], budget: float) -> float:
    """Of at least three calls, after one that is not timed. The job must wait for its own result."""
    job()
    times: list[float] = []
    began = time.perf_counter()
    while len(times) < 3 or time.perf_counter() - began < budget:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_host_bytes() -> int:
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
