"""Forwards, laid out as mail programs write them."""

from email import message_from_bytes, policy
from email.message import EmailMessage

from tests.support.mail import START
from tests.support.vendors import PAT

REPORTS = "phishing@northwind.example"


def forward(text="Is this real?", html=None, sender=PAT, to=REPORTS, subject="Odd one", **headers):
    built = EmailMessage()
    built["From"], built["To"], built["Subject"], built["Date"] = sender, to, subject, START
    for name, value in headers.items():
        built[name.replace("_", "-")] = value
    built.set_content(text)
    if html:
        built.add_alternative(html, subtype="html")
    return built


def attaching(*originals, name="Parcel_ held_.eml", **fields):
    built = forward(**fields)
    for raw in originals:
        built.add_attachment(message_from_bytes(raw, policy=policy.default), filename=name)
    return built.as_bytes()


def with_file(name, content, **fields):
    built = forward(**fields)
    built.add_attachment(content, "application", "octet-stream", filename=name)
    return built.as_bytes()


def inline(original_sender, title, body, note="Is this real?", **fields):
    """As Gmail does."""
    text = (
        f"{note}\n\n---------- Forwarded message ---------\nFrom: {original_sender}\n"
        f"Date: Mon, Jan 1, 2024 at 8:00 AM\nSubject: {title}\nTo: <{PAT}>\n\n\n{body}\n"
    )
    return forward(text, subject=f"Fwd: {title}", **fields).as_bytes()
