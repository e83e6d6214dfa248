"""A piece of text that must not be stored as it is."""

from typing import NamedTuple

# Masked to be safe, but not reported: a customer number, or a card's digits within a longer id.
OTHER_NUMBER = "other_number"


class Finding(NamedTuple):
    start: int
    end: int
    kind: str
    value: str

    @property
    def masked(self) -> str:
        if self.kind == "iban":
            return f"{self.value[:4]} •••• {self.value[-4:]}"
        if self.value:
            return f"•••• {self.value[-4:]}"
        return f"[{self.kind.replace('_', ' ')} removed]"


def compact(number: str) -> str:
    return "".join(filter(str.isalnum, number)).upper()
