"""An SMTP server that only counts. aiosmtpd spends more on a mail than the senders do."""

import asyncio
import multiprocessing
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from time import process_time
from typing import Any

# What Postfix offers.
EHLO = b"250-sink.localhost\r\n250-PIPELINING\r\n250-SIZE 10240000\r\n250 8BITMIME\r\n"
REPLIES = {b"EHLO": EHLO, b"DATA": b"354 Go on\r\n", b"QUIT": b"221 Bye\r\n"}


@dataclass
class Counts:
    recipients: Counter[bytes] = field(default_factory=Counter)
    bytes: int = 0
    connections: int = 0
    most_connections: int = 0
    cpu_seconds: float = 0


class Session(asyncio.Protocol):
    def __init__(self, counts: Counts, seconds_per_mail: float) -> None:
        self.counts, self.seconds_per_mail = counts, seconds_per_mail
        self.unread, self.recipient, self.is_in_data = b"", b"", False

    def connection_made(self, transport: Any) -> None:
        self.write, counts = transport.write, self.counts
        counts.connections += 1
        counts.most_connections = max(counts.most_connections, counts.connections)
        self.write(b"220 sink.localhost\r\n")

    def data_received(self, data: bytes) -> None:
        self.unread += data
        if self.is_in_data:
            if self.unread.endswith(b"\r\n.\r\n"):
                self._accept()
            return
        *commands, self.unread = self.unread.split(b"\r\n")
        self.write(b"".join(map(self._answer, commands)))

    def _answer(self, command: bytes) -> bytes:
        verb = command[:4].upper()
        if verb == b"RCPT":
            self.recipient = command.partition(b":")[2]
        self.is_in_data = verb == b"DATA"
        self.counts.connections -= verb == b"QUIT"
        return REPLIES.get(verb, b"250 OK\r\n")

    def _accept(self) -> None:
        self.counts.recipients[self.recipient] += 1
        self.counts.bytes += len(self.unread)
        self.unread, self.is_in_data = b"", False
        if self.seconds_per_mail:
            asyncio.get_running_loop().call_later(self.seconds_per_mail, self.write, b"250 OK\r\n")
        else:
            self.write(b"250 OK\r\n")


@dataclass
class BareServer:
    port: int
    pipe: Connection

    def counts(self) -> Counts:
        """Ends the server."""
        self.pipe.send("stop")
        return self.pipe.recv()


@contextmanager
def bare_server(seconds_per_mail: float) -> Iterator[BareServer]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(
        target=_run, args=(theirs, seconds_per_mail)
    )
    process.start()
    try:
        yield BareServer(ours.recv(), ours)
    finally:
        process.kill()
        process.join()


def _run(pipe: Connection, seconds_per_mail: float) -> None:
    loop, counts, began = asyncio.new_event_loop(), Counts(), process_time()
    listening = loop.create_server(lambda: Session(counts, seconds_per_mail), "127.0.0.1", 0)
    pipe.send(loop.run_until_complete(listening).sockets[0].getsockname()[1])
    loop.add_reader(pipe, loop.stop)
    loop.run_forever()
    counts.cpu_seconds = process_time() - began
    pipe.send(counts)
