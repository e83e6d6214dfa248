"""Signals that no one sentence gives: loose cues that agree across a brief message.

The cues are under [cues] in wordlists/. Unlike a signal's own patterns, these give way to signs of
honest mail, as a sender who adds such signs only falls back to those patterns.
"""

from collections.abc import Callable
from typing import NamedTuple

BRIEF_CHARACTERS = 1_500

# What the message has besides words.
PHONE, LINK, LOCKED_FILE = "phone", "link", "locked_file"

_MONEY_ASK = "payment_request|gift_card|payroll|bank_change"
_PRESSURE = "urgency|secrecy|haste|hush"
_ROUTINE = ("selling", "unhurried")
_NOT_A_BILL = ("customer", "booking")


class Inference(NamedTuple):
    signal: str
    needs: tuple[str, ...]  # each is signals, cues or facts, any of which will do; rarest first
    unless: tuple[str, ...] = ("selling",)


# In order, as later ones build on earlier ones.
INFERENCES = (
    Inference("payroll", ("wages", "other_account", "mine"), ("selling", "applying")),
    Inference("payment_request", ("gift_card", "errand")),
    Inference("payment_request", (_PRESSURE, "moving_money"), (*_ROUTINE, "settled")),
    Inference("credentials", (LINK, "account_trouble", "mail_account")),
    Inference("urgency", (f"{_MONEY_ASK}|credentials", "haste"), _ROUTINE),
    Inference("urgency", ("gift_card", "errand", "soon_or_busy")),
    Inference("secrecy", (_MONEY_ASK, "hush"), _ROUTINE),
    Inference("payment", ("money_talk",)),
    Inference("charge", (PHONE, "disowning", "amount"), _NOT_A_BILL),
    Inference("charge", (PHONE, "cancelling", "billed", "amount"), _NOT_A_BILL),
    Inference("call_back", (PHONE, "charge", "disowning|cancelling"), _NOT_A_BILL),
    Inference("password_given", (LOCKED_FILE, "unlocking"), ("sent_apart",)),
)


def infer(known: dict[str, str], find_cue: Callable[[str], str | None]) -> dict[str, str]:
    """The further signals, each with its wording. `known` has the facts and signals so far."""
    inferred: dict[str, str] = {}

    def wording(need: str) -> str | None:
        for name in need.split("|"):
            if name in known:
                return known[name]
            if name in inferred:
                return inferred[name]
            if found := find_cue(name):
                return found
        return None

    for signal, needs, unless in INFERENCES:
        if signal in known or signal in inferred:
            continue
        if None not in map(wording, needs) and not any(map(find_cue, unless)):
            cues = (wording(need) for need in needs if known.keys().isdisjoint(need.split("|")))
            inferred[signal] = " … ".join(filter(None, cues))
    return inferred
