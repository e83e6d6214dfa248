"""Runs gunicorn, the django-q2 clusters and the mail watcher, and leaves none behind."""

import io
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from typing import NoReturn

from django.conf import settings
from django.core.management import call_command
from django.db import connections

from config.ops.postgres import private_cluster
from config.ops.supervision.pid_files import ROLES, other_servers
from core.encryption import check_keys
from core.errors import UserError
from core.locks import advisory_lock
from mailqueue import environment

DEFAULT_BIND = "127.0.0.1:8000"
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
GRACE_SECONDS = 8


@contextmanager
def database(*, keep_running: bool = False) -> Iterator[None]:
    """A checked and migrated database. The private cluster stops again on the way out."""
    call_command("check", stdout=io.StringIO())
    cluster = private_cluster()
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, _interrupt)
    try:
        if cluster:
            cluster.start()
        with advisory_lock("migrate"):
            call_command("migrate", verbosity=0, interactive=False)
            check_keys()
            environment.follow_settings()  # so that the first signup's wait counts with it
        yield
    finally:
        _ignore_stop_signals()
        connections.close_all()
        if cluster and not keep_running and not other_servers():
            cluster.stop_unless_in_use()


def listen(bind: str) -> socket.socket:
    host, _, port = bind.rpartition(":")
    host = host.strip("[]") or "127.0.0.1"
    if not (port.isdecimal() and int(port) < 65536):
        raise UserError(f"Cannot listen on {bind!r}. Give HOST:PORT, such as {DEFAULT_BIND}.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, int(port)), family=family, backlog=2048)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise UserError(f"Cannot listen on {bind}: {reason}. Choose with --bind.") from error


def site_url(listener: socket.socket | None) -> str:
    if os.environ.get("SITE_URL") or not listener:
        return settings.SITE_URL
    host, port = _local_address(listener)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(
    listener: socket.socket | None, on_ready: Callable[[], None], roles: Collection[str] = ROLES
) -> None:
    """Serve until a stop signal, or until a child dies."""
    children: dict[str, subprocess.Popen] = {}
    try:
        if listener:
            web = [
                *("gunicorn", "config.wsgi", f"--bind=fd://{listener.fileno()}", "--preload"),
                *("--workers=2", "--threads=4", "--graceful-timeout=3", "--log-level=warning"),
                "--no-control-socket",
            ]
            children["web server"] = _spawn(web, listener, pass_fds=[listener.fileno()])
        # When the machine is full, pages come first, then mail, then the sync.
        if "sync" in roles:
            children["worker cluster"] = _spawn(["config", "qcluster"], listener, nice=10)
        if "mail" in roles:
            children["mail cluster"] = _spawn(["config", "mail_cluster"], listener, nice=4)
            children["mail watcher"] = _spawn(["config", "watch_queue"], listener, nice=2)
        while listener and not _answers(listener):
            _require_alive(children)
        on_ready()
        connections.close_all()
        while True:
            _require_alive(children)
            time.sleep(0.5)
    except KeyboardInterrupt:
        pass
    finally:
        _ignore_stop_signals()
        _end(list(children.values()))


def _spawn(
    module: list[str],
    listener: socket.socket | None,
    pass_fds: list[int] | None = None,
    nice: int = 0,
) -> subprocess.Popen:
    # A group of its own, so Ctrl-C reaches only us and we can end its descendants in order.
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", *module],
        env=os.environ | {"SITE_URL": site_url(listener)},
        stdin=subprocess.DEVNULL,
        pass_fds=pass_fds or [],
        process_group=0,
    )
    os.setpriority(os.PRIO_PROCESS, child.pid, os.getpriority(os.PRIO_PROCESS, 0) + nice)
    return child


def _answers(listener: socket.socket) -> bool:
    connection = HTTPConnection(*_local_address(listener), timeout=2)
    try:
        connection.request("GET", "/healthz", headers={"Host": "localhost"})
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


def _require_alive(children: dict[str, subprocess.Popen]) -> None:
    for name, child in children.items():
        if child.poll() is not None:
            raise UserError(f"The {name} ended with status {child.returncode}.")


def _end(children: list[subprocess.Popen]) -> None:
    for child in children:
        child.terminate()
    deadline = time.monotonic() + GRACE_SECONDS
    for child in children:
        with suppress(subprocess.TimeoutExpired):
            child.wait(max(0, deadline - time.monotonic()))
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def _local_address(listener: socket.socket) -> tuple[str, int]:
    host, port = listener.getsockname()[:2]
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port


def _interrupt(*_: object) -> NoReturn:
    raise KeyboardInterrupt


def _ignore_stop_signals() -> None:
    """A second Ctrl-C must not cut the clean-up short."""
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, signal.SIG_IGN)
