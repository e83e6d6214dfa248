"""People who sign up and confirm over real HTTP, each on a connection of their own."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import urlencode, urlsplit

Item = TypeVar("Item")
PASSWORD = "a phrase for the benchmark"


@dataclass(frozen=True)
class Visit:
    posted_at: float
    seconds: float  # of the slower of the two requests
    status: int
    page: str


async def submit(url: str, fields: dict[str, str]) -> Visit:
    """Opens the form, and posts it."""
    opened_at, parts = time.time(), urlsplit(url)
    reader, writer = await asyncio.open_connection(parts.hostname, parts.port)

    async def request(method: str, cookie: str = "", body: str = "") -> str:
        writer.write(
            f"{method} {parts.path} HTTP/1.1\r\nHost: {parts.netloc}\r\nCookie: {cookie}\r\n"
            "Content-Type: application/x-www-form-urlencoded\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        length = int(re.findall(r"Content-Length: (\d+)", head)[0])
        return head + (await reader.readexactly(length)).decode()

    form = await request("GET")
    cookie = re.findall(r"csrftoken=\w+", form)[0]
    token = re.findall(r'name="csrfmiddlewaretoken" value="(\w+)"', form)[0]
    posted_at = time.time()
    page = await request("POST", cookie, urlencode(fields | {"csrfmiddlewaretoken": token}))
    writer.close()
    seconds = max(posted_at - opened_at, time.time() - posted_at)
    return Visit(posted_at, seconds, int(page.split()[1]), page)


def at_a_rate(
    per_second: float, visit: Callable[[Item], Awaitable[Visit]], items: Sequence[Item]
) -> list[Visit]:
    """Each arrives on time, whether or not the earlier ones have been served."""

    async def run() -> list[Visit]:
        began, tasks = time.monotonic(), []
        for number, item in enumerate(items):
            await asyncio.sleep(began + number / per_second - time.monotonic())
            tasks.append(asyncio.ensure_future(visit(item)))
        return await asyncio.gather(*tasks)

    return asyncio.run(run())


def sign_up(site: str, per_second: float, addresses: Sequence[str]) -> list[Visit]:
    return at_a_rate(
        per_second, lambda email: submit(f"{site}/signup/", {"email": email}), addresses
    )


def confirm(per_second: float, links: Sequence[str]) -> list[Visit]:
    fields = {"organisation": "Example Ltd", "password1": PASSWORD, "password2": PASSWORD}
    return at_a_rate(per_second, lambda link: submit(link, fields), links)
