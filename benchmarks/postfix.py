"""A Postfix in a folder of its own. It listens on loopback, asks no DNS, and has one next hop."""

import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

PROGRAM = shutil.which("postfix", path=f"{os.environ.get('PATH', '')}:/usr/sbin")

MAIN_CF = """\
compatibility_level = 3.6
queue_directory = {folder}/queue
data_directory = {folder}/data
maillog_file_prefixes = {folder}
maillog_file = {folder}/log
myhostname = relay.acme.example
mydestination =
alias_maps =
alias_database =
local_recipient_maps =

inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mynetworks = 127.0.0.1/32
smtp_bind_address = 127.0.0.1
smtp_dns_support_level = disabled
smtpd_peername_lookup = no

relayhost = [127.0.0.1]:{next_hop}
default_transport = smtp:$relayhost
relay_transport = smtp:$relayhost
local_transport = smtp:$relayhost
virtual_transport = smtp:$relayhost
"""
# It has no agent that delivers to a mailbox or runs a program.
MASTER_CF = """\
127.0.0.1:{port} inet n - n - - smtpd
pickup   unix n - n 60 1 pickup
cleanup  unix n - n - 0 cleanup
qmgr     unix n - n 300 1 qmgr
rewrite  unix - - n - - trivial-rewrite
bounce   unix - - n - 0 bounce
defer    unix - - n - 0 bounce
trace    unix - - n - 0 bounce
flush    unix n - n 1000? 0 flush
proxymap unix - - n - - proxymap
smtp     unix - - n - - smtp
showq    unix n - n - - showq
error    unix - - n - - error
retry    unix - - n - - error
anvil    unix - - n - 1 anvil
scache   unix - - n - 1 scache
postlog  unix-dgram n - n - 1 postlogd
"""


@dataclass(frozen=True)
class Postfix:
    folder: Path
    port: int

    @property
    def url(self) -> str:
        return f"smtp://127.0.0.1:{self.port}"

    @property
    def log(self) -> str:
        path = self.folder / "log"
        return path.read_text() if path.exists() else ""

    @property
    def master(self) -> psutil.Process:
        return psutil.Process(int((self.folder / "queue/pid/master.pid").read_text()))

    def command(self, name: str) -> list[str]:
        return [str(Path(PROGRAM or "").with_name(name)), "-c", str(self.folder / "etc")]

    def run(self, name: str, *arguments: str) -> str:
        done = subprocess.run([*self.command(name), *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr + self.log
        return done.stdout


@contextmanager
def running_postfix(next_hop: int) -> Iterator[Postfix]:
    """`next_hop` is a port of 127.0.0.1, which gets all mail and all bounces."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # Not in pytest's folder, which Postfix's own user may not enter.
    with TemporaryDirectory(prefix="mailward-postfix-") as name:
        postfix = Postfix(folder := Path(name), port)
        folder.chmod(0o755)
        for each in ("etc", "queue"):
            (folder / each).mkdir()
        for file, text in (("main.cf", MAIN_CF), ("master.cf", MASTER_CF)):
            path = folder / "etc" / file
            path.write_text(text.format(folder=folder, port=port, next_hop=next_hop))
            os.utime(path, (0, 0))  # Postfix waits for a file that has only just changed
        postfix.run("postfix", "start")
        try:
            yield postfix
        finally:
            processes = [postfix.master, *postfix.master.children()]
            postfix.run("postfix", "stop")
            psutil.wait_procs(processes, timeout=10)
