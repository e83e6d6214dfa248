"""A served installation, as a comparison sees it from outside."""

import json
import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import psutil
import requests

from benchmarks.comparisons.console_pages import Page
from benchmarks.memory import peak_memory
from config.data_dir import PROJECT_ROOT
from tests.support.installation import Installation, read_until

CALL = """
import json, sys
from importlib import import_module
from tenants.scope import scope
tenant, module, name, arguments = json.loads({call!r})
with scope(Organisation.objects.get(slug=tenant)):
    print(json.dumps(getattr(import_module(module), name)(*arguments)))
"""


class Done(NamedTuple):
    result: Any
    seconds: float
    memory: int


def run_long(installation: Installation, *arguments: str) -> Done:
    began = time.monotonic()
    process = installation.start(*arguments, env={"PYTHONPATH": str(PROJECT_ROOT)})
    memory = peak_memory(process)
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return Done(output, time.monotonic() - began, memory)


def inside(installation: Installation, tenant: str, function: Callable, *arguments: object) -> Any:
    """Calls it in a process of that installation's, and in that tenant's scope."""
    call = json.dumps([tenant, function.__module__, function.__name__, arguments])
    done = run_long(installation, "shell", "-c", CALL.format(call=call))
    return json.loads(done.result.splitlines()[-1])


@contextmanager
def serving(installation: Installation, *arguments: str) -> Iterator[str]:
    process = installation.start("serve", "--bind", "127.0.0.1:0", *arguments)
    try:
        yield re.search(r"Serving (\S+)/admin/", read_until(process, "Serving"))[1]
    finally:
        process.terminate()
        assert "Traceback" not in (errors := process.communicate()[1]), errors


class Analyst:
    def __init__(self, console: str, session: str) -> None:
        self.console, self.browser = console, requests.Session()
        self.texts: dict[str, str] = {}
        self.browser.trust_env = False
        self.browser.cookies["sessionid"] = session

    def seconds_for(self, page: Page, *, is_busy: bool = False) -> float:
        url, data = self.console + page.path, None
        if page.posted:
            token = re.search(r'"csrfmiddlewaretoken" value="(\w+)"', self.browser.get(url).text)
            data = page.posted | {"csrfmiddlewaretoken": token[1]}
        began = time.perf_counter()
        response = self.browser.request("POST" if data else "GET", url, data=data)
        seconds = time.perf_counter() - began
        self.texts[page.name] = response.text
        if is_busy:  # a page may time out, and new mail moves the periods
            assert response.status_code in (200, 503), f"{page.name}: {response.status_code}"
            return seconds if response.ok else math.inf
        assert response.status_code == 200, f"{page.name}: {response.status_code}"
        assert page.expected in response.text, f"{page.name} lacks {page.expected}"
        return seconds


def shared_out_memory(processes: list[psutil.Process]) -> int:
    """The sum of proportional set sizes, in which a shared page counts once."""
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total
