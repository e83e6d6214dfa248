"""Child processes that read strangers' files, so that a crash or a hang ends only the child."""

import atexit
import os
import resource
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Generic, TypeVar

from core import sandbox

# A helper runs native code on strangers' files, so it is given none of our other variables.
_PASSED_ON = (
    *("HOME", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPYCACHEPREFIX", "PYTHONUSERBASE"),
    "TESSDATA_PREFIX",
)
_PROJECT_ROOT = Path(__file__).resolve().parents[2]


class HelperProcess:
    """Runs a module that calls `start_serving`, and holds our end of the socket to it."""

    def __init__(self, module: str, memory_bytes: int) -> None:
        self.socket, theirs = socket.socketpair()
        for end in (self.socket, theirs):
            end.setblocking(True)  # whatever default time-out a library has set
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        environment["OPENBLAS_NUM_THREADS"] = "1"  # numpy's threads would use up its memory limit
        environment["OMP_WAIT_POLICY"] = "PASSIVE"  # spinning threads stall on a busy machine
        search_path = filter(None, [str(_PROJECT_ROOT), os.environ.get("PYTHONPATH")])
        with theirs:  # the helper ends when our end closes, so it cannot outlive us
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(memory_bytes), str(sandbox.is_confined)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment | {"PYTHONPATH": os.pathsep.join(search_path)},
                start_new_session=True,  # Ctrl-C is for us, and must not look like a bad file
            )
        self.replies = self.socket.makefile("rb", 2**18)

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        self.replies.close()
        self.socket.close()


Helper = TypeVar("Helper", bound=HelperProcess)


class HelperPool(Generic[Helper]):
    """Lends at most `size` helpers at a time, and keeps them for reuse."""

    def __init__(self, start: Callable[[], Helper], size: int) -> None:
        self._start, self.size = start, size
        self._reset()
        atexit.register(self.end)
        os.register_at_fork(after_in_child=self._reset)

    @contextmanager
    def lend(self) -> Iterator[Helper]:
        """A helper is not used again if the block raises or ends it."""
        with self._free:
            helper = self._take()
            try:
                yield helper
            except BaseException:
                helper.end()
                raise
            self.idle.append(helper)

    def end(self) -> None:
        while self.idle:
            self.idle.pop().end()

    def _reset(self) -> None:
        self.idle: list[Helper] = []
        self._free = threading.Semaphore(self.size)

    def _take(self) -> Helper:
        with suppress(IndexError):
            while (helper := self.idle.pop()).process.poll() is not None:
                helper.end()
            return helper
        return self._start()


def start_serving() -> socket.socket:
    """In the helper: limits its memory, and returns the socket to its parent."""
    memory_bytes = int(sys.argv[1])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # macOS refuses
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
    # Left to its default, the timer's signal ends the process even inside native code.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    return socket.socket(fileno=sys.stdin.fileno())


def confine(*readable: str, may_start_helpers: bool = False) -> None:
    """In the helper: enters a sandbox, unless it has inherited its parent's."""
    if sys.argv[2] != "True":
        sandbox.confine(readable, may_start_helpers=may_start_helpers)


@contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    """In the helper: ends it if the block takes more processor time than this."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
