"""The text of PDFs, read in a helper process: only a process can be stopped or run out of memory
without harm to its caller. Helpers are kept for reuse, as starting one costs more than a PDF.
"""

import atexit
import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

from ingestion.parsing import charsets, limits
from ingestion.parsing.defects import Defect

# The helper runs native code on strangers' files, so it is given none of our secrets.
_PASSED_ON = ("HOME", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE")


class _Helper:
    def __init__(self) -> None:
        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(limits.PDF_WAIT_SECONDS)
        theirs.setblocking(True)  # any default time-out would make the helper's reads fail
        self.replies = self.socket.makefile("rb")
        script = Path(__file__).with_name("pdf_helper.py")
        with theirs:  # the helper ends when our end closes, so it cannot outlive us
            self.process = subprocess.Popen(
                [sys.executable, "-P", script, str(limits.PDF_MEMORY_BYTES)],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.DEVNULL,
                env={name: os.environ[name] for name in _PASSED_ON if name in os.environ},
                start_new_session=True,  # Ctrl-C is for us, and must not look like a bad PDF
            )

    def ask(self, files: list[bytes]) -> list[tuple[str | None, bool]]:
        """Fewer answers than files if the helper died or stopped answering."""
        request = {
            "sizes": [len(content) for content in files],
            "pages": limits.PDF_PAGES,
            "characters": limits.SCANNED_CHARACTERS,
            "cpu_seconds": limits.PDF_CPU_SECONDS,
        }
        answers = []
        try:
            for data in (json.dumps(request).encode() + b"\n", *files):
                self.socket.sendall(data)
            for _ in files:
                text, is_whole = json.loads(self.replies.readline(16 * limits.SCANNED_CHARACTERS))
                answers.append((text, is_whole))
        except (OSError, ValueError):
            pass
        return answers

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        self.replies.close()
        self.socket.close()


class _Helpers:
    """A few for all of a process's threads, which bounds the memory that PDFs can take."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._idle: list[_Helper] = []
        self._turns = threading.Semaphore(limits.PDF_HELPERS)

    def ask(self, files: list[bytes]) -> list[tuple[str | None, bool]]:
        with self._turns:
            helper, answers = self._take(), []
            try:
                answers = helper.ask(files)
            finally:
                # One that failed on a file may have run out of memory, and is not to be trusted.
                if len(answers) == len(files) and all(text is not None for text, _ in answers):
                    self._idle.append(helper)
                else:
                    helper.end()
            return answers

    def end(self) -> None:
        while self._idle:
            self._idle.pop().end()

    def _take(self) -> _Helper:
        try:
            while (helper := self._idle.pop()).process.poll() is not None:
                helper.end()
        except IndexError:
            return _Helper()
        return helper


_helpers = _Helpers()
atexit.register(_helpers.end)
os.register_at_fork(after_in_child=_helpers.forget)


def read_pdfs(files: list[bytes], defects: set[Defect]) -> list[str]:
    wanted = [content for content in files if len(content) <= limits.PDF_BYTES][: limits.PDFS]
    try:
        answers = _helpers.ask(wanted) if wanted else []
    except OSError:  # no process could be started
        answers = []
    if len(answers) < len(wanted):
        defects.add(Defect.PDF_ABANDONED)
    if len(wanted) < len(files):
        defects.add(Defect.ATTACHMENT_TOO_LONG)
    for text, is_whole in answers:
        if not is_whole:
            defects.add(Defect.ATTACHMENT_TOO_LONG if text else Defect.UNREADABLE_ATTACHMENT)
    return [charsets.storable(text).replace("\r\n", "\n") for text, _ in answers if text]
