import subprocess
import time
from contextlib import suppress

import psutil


def peak_memory(process: subprocess.Popen, seconds: float = float("inf")) -> int:
    """The largest sum of resident sizes, so shared libraries count once for each process."""
    main, peak, deadline = psutil.Process(process.pid), 0, time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [main, *main.children(True)]))
        time.sleep(0.05)
    return peak
