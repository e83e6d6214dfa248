"""An organisation as a vendor holds it. Either stand-in can serve it."""

import hashlib
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from ingestion.providers.records import RECOVERABLE


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


@dataclass(slots=True)
class Message:
    id: str
    raw: bytes
    folder: str  # "inbox", "sent", "spam", "trash", "drafts", RECOVERABLE, or a path of one's own
    received_at: datetime


class Change(NamedTuple):
    """A folder of None is nowhere. The same folder twice is a change of the read flag."""

    message_id: str
    before: str | None
    after: str | None


class Rule(NamedTuple):
    name: str
    words: str
    forward_to: str = ""


class Happening(NamedTuple):
    kind: str  # sign_in, bad_password, password_change, consent, role, download or forwarding
    at: datetime
    actor: str
    detail: str = ""  # the app, role, file or address
    ip: str = "198.51.100.20"
    place: tuple[str, str, float, float] = ("GB", "Leeds", 53.8, -1.55)

    @property
    def id(self) -> str:
        return digest(self)


@dataclass
class User:
    email: str
    name: str = ""
    department: str = ""
    title: str = ""
    aliases: tuple[str, ...] = ()
    has_mailbox: bool = True
    is_guest: bool = False
    id: str = ""

    messages: dict[str, Message] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    journal: list[Change] = field(default_factory=list)
    rules: dict[str, Rule] = field(default_factory=dict)
    forwarding: str = ""
    delegates: list[str] = field(default_factory=list)
    times_expired: int = 0


class World:
    def __init__(self, domain: str) -> None:
        self.domains = [domain]
        self.users: dict[str, User] = {}
        self.log: list[tuple[datetime, Happening]] = []  # each with the time it was published
        self.lock = threading.RLock()
        self.catch_up: Callable[[], None] = lambda: None  # runs before each request

    def hire(self, user: User) -> User:
        user.id = user.id or digest(user.email)[:32]
        self.users[user.email] = user
        return user

    def deliver(
        self, address: str, raw: bytes, folder: str = "inbox", at: datetime | None = None
    ) -> Message:
        with self.lock:
            user = self.users.get(address) or self.hire(User(address))
            key = digest(user.id, len(user.journal))[:16]
            message = user.messages[key] = Message(key, raw, folder, at or datetime.now(UTC))
            self._note(user, Change(key, None, folder))
            return message

    def move(self, address: str, message: Message, folder: str | None) -> None:
        """To None, it is gone beyond recovery."""
        with self.lock:
            user = self.users[address]
            self._note(user, Change(message.id, message.folder, folder))
            if folder is None:
                del user.messages[message.id]
            else:
                message.folder = folder

    def delete(self, address: str, message: Message) -> None:
        self.move(address, message, RECOVERABLE)

    def mark_read(self, address: str, message: Message) -> None:
        self.move(address, message, message.folder)

    def expire_cursors(self, address: str) -> None:
        self.users[address].times_expired += 1

    def publish(self, happening: Happening, at: datetime | None = None) -> None:
        with self.lock:
            self.log.append((at or datetime.now(UTC), happening))

    def _note(self, user: User, change: Change) -> None:
        user.journal.append(change)
        path = change.after.split("/") if change.after else []
        user.folders.update("/".join(path[: end + 1]) for end in range(len(path)))
