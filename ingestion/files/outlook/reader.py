"""Outlook's files, read in a helper process: a damaged one can crash or trap the library that
reads it, and only a process can be stopped or run out of memory without harm to the import.
"""

import json
import os
import socket
import subprocess
import sys
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, NamedTuple

from ingestion.files.mbox import RawMessage
from ingestion.files.streams import Unreadable
from ingestion.parsing.dates import from_timestamp

MEMORY_BYTES = 2 * 2**30
CPU_SECONDS = 60.0  # for one item
OPENING_CPU_SECONDS = 600.0  # for a .pst file's index
WAIT_FACTOR = 5  # times as long, for a helper that neither works nor answers
MOST_BREAKDOWNS = 5  # for one file

EXTRAS = {"msg": ("olefile", "compressed_rtf"), "pst": ("olefile", "compressed_rtf", "pypff")}
# The helper runs native code on strangers' files, so it is given none of our secrets.
_PASSED_ON = ("HOME", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONUSERBASE")
_PROJECT_ROOT = Path(__file__).resolve().parents[3]


class Mail(NamedTuple):
    message: RawMessage
    received_at: datetime | None
    received_by: str | None


class NotMail(NamedTuple):
    what: str


class PstFolder(NamedTuple):
    identifier: int
    names: tuple[str, ...]
    items: int
    is_damaged: bool


class PstContents(NamedTuple):
    folders: list[PstFolder]
    is_damaged: bool  # in its index, so that some items may be missing
    has_password: bool


def has_extra(extra: str) -> bool:
    return all(map(find_spec, EXTRAS[extra]))


class Reader:
    """Reads one file at a time, and keeps its helper for the next."""

    def __init__(self) -> None:
        self._helper: _Helper | None = None
        self._file: IO[bytes] | None = None
        self._breakdowns = 0

    @property
    def has_given_up(self) -> bool:
        return self._breakdowns >= MOST_BREAKDOWNS

    def msg(self, file: IO[bytes]) -> Mail | NotMail:
        return _item(*self._ask(["msg", CPU_SECONDS], file))

    def open_pst(self, file: IO[bytes]) -> PstContents:
        self._file, self._breakdowns = file, 0
        listed, *marks = self._ask(["folders", OPENING_CPU_SECONDS], file)[0]["contents"]
        folders = [PstFolder(at, tuple(names), *rest) for at, names, *rest in listed]
        return PstContents(folders, *marks)

    def pst_item(self, folder: PstFolder, index: int) -> Mail | NotMail:
        if self._helper is None:
            self._ask(["folders", OPENING_CPU_SECONDS], self._file)
        return _item(*self._ask(["item", CPU_SECONDS, folder.identifier, index]))

    def close(self) -> None:
        if self._helper:
            self._helper.end()
        self._helper = None

    def _ask(self, request: list[Any], file: IO[bytes] | None = None) -> tuple[Any, bytes]:
        try:
            self._helper = self._helper or _Helper()
            answer, content = self._helper.ask(request, file)
        except (OSError, ValueError) as error:
            self.close()
            self._breakdowns += 1
            raise Unreadable("its reader crashed, or ran out of time or memory") from error
        if answer.get("error") == "MemoryError":
            self.close()
            raise Unreadable(f"it needs more than {MEMORY_BYTES // 2**30} GiB of memory")
        if "error" in answer:
            raise Unreadable("it is damaged or truncated")
        return answer, content


def _item(answer: dict[str, Any], content: bytes) -> Mail | NotMail:
    if "other" in answer:
        return NotMail(answer["other"])
    message = RawMessage(content, answer["full_size"])
    return Mail(message, from_timestamp(answer["received_at"]), answer["received_by"] or None)


class _Helper:
    def __init__(self) -> None:
        self.socket, theirs = socket.socketpair()
        theirs.setblocking(True)  # any default time-out would make the helper's reads fail
        self.answers = self.socket.makefile("rb")
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        search_path = filter(None, [str(_PROJECT_ROOT), os.environ.get("PYTHONPATH")])
        with theirs:  # the helper ends when our end closes, so it cannot outlive us
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.helper", str(MEMORY_BYTES)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment | {"PYTHONPATH": os.pathsep.join(search_path)},
                start_new_session=True,  # Ctrl-C is for us, and must not look like a bad file
            )

    def ask(self, request: list[Any], file: IO[bytes] | None) -> tuple[Any, bytes]:
        self.socket.settimeout(max(60, WAIT_FACTOR * request[1]))
        line = json.dumps(request).encode()
        socket.send_fds(self.socket, [line], [file.fileno()] if file else [])
        answer = json.loads(self.answers.readline())
        content = self.answers.read(answer["length"])
        if len(content) < answer["length"]:
            raise ConnectionError
        return answer, content

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        self.answers.close()
        self.socket.close()
