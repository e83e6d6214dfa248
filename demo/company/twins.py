"""Honest mail that resembles the planted fraud, with the history that shows it to be honest."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from .cast import Contact
from .conversation import blanks, converse, letter
from .mail import Link, Mail, Route
from .scene import Scene
from .wording import automated, trade

FORUM = Contact("makers@lists.hardwareguild.example", "Hardware Guild")


def notes_to_self(scene: Scene) -> Iterator[Mail]:
    chief = scene.company.titled("Chief Executive Officer")
    notes = (
        (61, "Notes from the train", "Board pack: lead with margins, move hiring to the end."),
        (33, "To read", "That piece on service contracts. Raise it at the offsite."),
        (5, "Reminder", "Book the dentist. Ask about the lease break clause."),
    )
    for days, subject, text in notes:
        yield Mail(
            sender=Contact.at("webmail.example", chief.name),
            to=(chief,),
            sent_at=scene.days_ago(days),
            subject=subject,
            text=text,
            benign_twin_of="name_impersonation",
        )


def known_personal_address(scene: Scene) -> Iterator[Mail]:
    partner = scene.company.titled("People Partner")
    home = Contact.at("freemail.example", scene.company.titled("Test Engineer").name)
    request = "As you asked, I have noted this address for reaching you when you are on leave."
    yield Mail(
        sender=partner,
        to=(home,),
        sent_at=scene.opening(),
        subject="Your contact details",
        text=letter(scene, partner, home, request),
    )
    messages = (
        (47, "Off sick today", "I have a fever and my laptop is at work. I hope to be in soon."),
        (8, "Flight cancelled", "I am stuck abroad for a day. Could you add it to my leave?"),
    )
    for days, subject, text in messages:
        yield Mail(
            sender=home,
            to=(partner,),
            sent_at=scene.days_ago(days),
            subject=subject,
            text=letter(scene, home, partner, text),
            benign_twin_of="name_impersonation",
        )


def shared_documents(scene: Scene) -> Iterator[Mail]:
    for at in scene.moments(per_day=0.25):
        owner, reader = scene.random.sample(scene.company.staff, 2)
        title = scene.random.choice(automated.DOCUMENTS).format_map(blanks(scene, at))
        url = f"https://docshare.example/d/{scene.random.getrandbits(64):016x}"
        yield Mail(
            sender=Contact("shares@docshare.example", f"{owner.name} (via Docshare)"),
            to=(reader,),
            sent_at=at,
            subject=f'Document shared with you: "{title}"',
            text=f'{owner.name} has invited you to comment on "{title}".',
            links=(Link("Open document", url),),
            headers=(("Reply-To", owner.email), ("Auto-Submitted", "auto-generated")),
            benign_twin_of="name_impersonation",
        )


def sister_company(scene: Scene) -> Iterator[Mail]:
    ours = scene.company.titled("Engineering Manager")
    theirs = Contact.at(f"{scene.company.label}-labs.example", "Cordelia Winslow")
    mails = list(converse(scene, trade.LABS_INTRODUCTION, scene.opening(), ours, theirs))
    for at in scene.moments(per_day=0.1):
        opener, other = scene.random.sample((ours, theirs), 2)
        mails += converse(scene, scene.random.choice(trade.WITH_LABS), at, opener, other)
    for mail in mails:
        yield replace(mail, benign_twin_of="lookalike_domain") if mail.sender == theirs else mail


def mailing_list(scene: Scene) -> Iterator[Mail]:
    poster = scene.company.titled("Firmware Engineer")
    # The poster is not a reader here: providers hide the list's copy of one's own post.
    readers = (scene.company.titled("Electronics Engineer"),)
    for at in (scene.opening(), *scene.moments(per_day=0.2)):
        question, _ = _forum_question(scene, at)
        yield _through_list(question, readers)
    for days in (58, 13):
        question, answer = _forum_question(scene, scene.days_ago(days))
        yield _through_list(question, (poster, *readers))
        reply = question.reply(poster, scene.after(question.sent_at), f"{answer}\n\n{poster.name}")
        post = replace(reply, to=(FORUM,), cc=())
        yield post
        yield replace(_through_list(post, readers), benign_twin_of="own_domain_spoof")


def _forum_question(scene: Scene, at: datetime) -> tuple[Mail, str]:
    """An outsider's post, and what a knowledgeable reader would answer."""
    author = scene.random.choice(trade.FORUM_MEMBERS)
    script = scene.random.choice(trade.FORUM_TOPICS)
    question, answer = script.turns
    subject, text = f"[makers] {script.subject}", f"{question}\n\n{author.name}"
    return Mail(sender=author, to=(FORUM,), sent_at=at, subject=subject, text=text), answer


def _through_list(post: Mail, readers: tuple[Contact, ...]) -> Mail:
    """The list keeps From but adds a footer and signs as itself, which is why DMARC fails."""
    return replace(
        post,
        bcc=readers,
        text=f"{post.text}\n\n-- \n{FORUM.name} mailing list, {FORUM.email}",
        headers=(
            ("Sender", f"bounces@{FORUM.domain}"),
            ("List-Id", f"{FORUM.name} <makers.{FORUM.domain}>"),
            ("List-Post", f"<mailto:{FORUM.email}>"),
            ("List-Unsubscribe", f"<mailto:makers-leave@{FORUM.domain}>"),
            ("Precedence", "list"),
        ),
        via=Route(FORUM.domain),
    )


STORIES = (notes_to_self, known_personal_address, shared_documents, sister_company, mailing_list)
