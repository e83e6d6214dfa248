import subprocess
import time
from contextlib import suppress
from itertools import count

import psutil


def peak_memory(process: subprocess.Popen, seconds: float = float("inf")) -> int:
    """The largest sum of resident sizes, so shared libraries count once for each process."""
    main, peak, deadline = psutil.Process(process.pid), 0, time.monotonic() + seconds
    family, samples = [main], count()
    while process.poll() is None and time.monotonic() < deadline:
        if next(samples) % 5 == 0:  # this reads every process, which takes time from the measured
            with suppress(psutil.Error):
                family = [main, *main.children(True)]
        peak = max(peak, sum(map(_resident, family)))
        time.sleep(0.05)
    return peak


def _resident(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return process.memory_info().rss
    return 0
