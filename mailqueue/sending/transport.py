from dataclasses import dataclass, field
from typing import Protocol


@dataclass(frozen=True)
class Envelope:
    sender: str
    recipient: str
    content: bytes = field(repr=False)
    has_own_sender: bool = False


class Transport(Protocol):
    """One connection. It never touches the database, and fails only with DeliveryFailed."""

    secrets: list[str]

    @property
    def is_open(self) -> bool: ...

    def open(self) -> None: ...

    def send(self, envelope: Envelope) -> str:
        """Returns the server's reply, which holds its id for the mail."""

    def close(self) -> None: ...
