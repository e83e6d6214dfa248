"""Mail for the tests of campaigns. A lookalike sender is what raises the alerts, not wording."""

import random

from tests.support.mail import message, verdicts

LURE = (
    "Dear {name},\n\nThe storage of your mailbox is {share}% full, and {waiting} messages are "
    "{held}. To keep receiving mail, {verb} your account within {hours} hours at {link} or it "
    "will be closed by the administrator.\n\nReference {reference}\n{team}"
)
FOOTER = (
    "This message and any attachments are confidential and intended solely for the addressee. If "
    "you have received it in error, notify the sender at once and delete every copy. Any use, "
    "disclosure or distribution is prohibited. Although we scan outgoing mail for viruses, we "
    "accept no liability for damage. Opinions are those of the author and not of the company."
)
OTHER_FRAUDS = [
    "I am a barrister whose late client left an estate without an heir, and you share his surname.",
    "We recorded you through your camera, and all your contacts get the film unless we are paid.",
    "Your parcel waits at customs because the duty was not settled by the shipper in Rotterdam.",
    "Your antivirus subscription renewed today, and our billing desk can cancel it by telephone.",
]
NAMES = ["Pat", "Dana Whitlock", "Lee", "colleague", "Robert Ashdown", "user", "Alexandra"]


def lookalike(number):
    return f"northvvind.test{'abcdefghij'[number // 10]}{'klmnopqrst'[number % 10]}"


def lure_text(number):
    pick = random.Random(number)
    return LURE.format(
        name=pick.choice(NAMES),
        share=pick.randrange(90, 100),
        waiting=pick.randrange(3, 30),
        held=pick.choice(["being held", "waiting on the server", "undelivered"]),
        verb=pick.choice(["verify", "confirm", "upgrade"]),
        hours=pick.choice([12, 24, 48]),
        link=f"https://host{number}.example/{pick.randbytes(6).hex()}",
        reference=pick.randbytes(4).hex(),
        team=pick.choice(["IT Service Desk", "Mail Support", "Helpdesk"]),
    )


def signed(sender, body, day=0, **headers):
    """Mail that passes DMARC."""
    passing = verdicts(sender.rstrip(">").partition("@")[2])
    return message(sender, body=body, day=day, Authentication_Results=passing, **headers)


def lure(number, day=None, **headers):
    fields = {"subject": f"Notice {'abcdefghij'[number % 10] * (1 + number // 10)}"} | headers
    day = number / 24 if day is None else day
    return signed(f"desk{number}@{lookalike(number)}", lure_text(number), day, **fields)
