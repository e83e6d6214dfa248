"""Plays every story and puts the resulting mail in order.

A story is a function from a Scene to some Mail. To plant a new kind of fraud, name its rule in
`mail.Rule`, write the story and list it in `fraud.STORIES`, with its twin in `twins.STORIES`.
"""

from collections.abc import Callable, Iterable, Iterator
from datetime import date, timedelta
from operator import attrgetter
from random import Random

from . import bulk, correspondence, fraud, twins
from .cast import Company
from .delivery import Delivery, deliver
from .mail import Mail
from .scene import Scene

Story = Callable[[Scene], Iterable[Mail]]

STORIES: tuple[Story, ...] = (
    *correspondence.STORIES,
    *bulk.STORIES,
    *fraud.STORIES,
    *twins.STORIES,
)


def generate_mail(
    company: Company, until: date, days: int = 400, seed: int = 1
) -> Iterator[Delivery]:
    """Every copy in every mailbox for the `days` before `until` (UTC), oldest first."""
    if days < 1:
        raise ValueError(f"days must be at least 1, not {days}")
    start = until - timedelta(days)
    deliveries: list[Delivery] = []
    for story in STORIES:
        # Each story rolls its own dice, so adding one leaves the others' mail as it was.
        scene = Scene(company, start, until, Random(f"{seed} {company.slug} {story.__name__}"))
        for mail in story(scene):
            copies = deliver(company, mail)
            deliveries.extend(copy for copy in copies if start <= copy.received_at.date() < until)
    return iter(sorted(deliveries, key=attrgetter("received_at")))
