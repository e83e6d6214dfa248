"""What goes on beside the history of mail: ordinary activity, and the mail of this minute."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime, timedelta
from random import Random

from demo.standins.world import Happening

from .cast import Company
from .correspondence import customers
from .delivery import Delivery, deliver
from .scene import Scene, is_weekend

ACTIVITY_DAYS = 28
FILES = ("Price list.xlsx", "Holiday rota.xlsx", "Board pack.pdf", "Brand guide.pdf")
APPS = ("Tasklark", "Ledgerletter Reader")


def generate_activity(company: Company, until: date) -> Iterator[Happening]:
    scene = Scene(company, until - timedelta(ACTIVITY_DAYS), until, Random(company.slug))
    chance = scene.random
    for day in scene.days():
        for number, person in enumerate(() if is_weekend(day) else company.staff):
            # Most days from the office, and otherwise from home.
            ip = "198.51.100.20" if chance.random() < 0.6 else f"203.0.113.{10 + number}"
            at = scene.within_hour(day, chance.choice((7, 8, 8, 9)))
            if chance.random() < 0.05:
                yield Happening("bad_password", at - timedelta(seconds=12), person.email, ip=ip)
            yield Happening("sign_in", at, person.email, ip=ip)
            for kind, share, details in (
                ("download", 0.15, FILES),
                ("password_change", 0.004, ("",)),
                ("consent", 0.004, APPS),
            ):
                if chance.random() < share:
                    later = at + timedelta(minutes=chance.randrange(5, 480))
                    yield Happening(kind, later, person.email, chance.choice(details), ip)


def mail_at(company: Company, at: datetime) -> Iterator[Delivery]:
    day = at.date()
    scene = Scene(company, day - timedelta(60), day, Random(f"{company.slug} {at}"))
    return deliver(company, replace(next(customers(scene)), sent_at=at))
