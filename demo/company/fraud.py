"""The planted incidents. Each is from a new sender and is meant to trip one rule only."""

from collections.abc import Iterator
from datetime import timedelta

from .attachments import attach
from .cast import Contact
from .mail import Link, Mail, Route
from .market import example_iban
from .scene import Scene

CYRILLIC_A = "\N{CYRILLIC SMALL LETTER A}"
CYRILLIC_E = "\N{CYRILLIC SMALL LETTER IE}"


def urgent_wire(scene: Scene) -> Iterator[Mail]:
    chief = scene.company.titled("Chief Executive Officer")
    victim = scene.company.titled("Financial Controller")
    yield Mail(
        sender=Contact(f"{chief.local_part}.office@freemail.example", chief.name),
        to=(victim,),
        sent_at=scene.days_ago(1),
        subject="Urgent: wire needed before 3pm",
        text=(
            f"{victim.first_name},\n\nWe are closing a small acquisition and the deposit has to "
            f"leave today. Please send a wire transfer of £{scene.random.randrange(38, 64)},500 "
            f"to IBAN {example_iban('escrow')}. This is confidential until we announce, so keep "
            "it between us. I am with the lawyers and cannot take calls.\n\n"
            f"{chief.first_name}\n\nSent from my phone"
        ),
        planted="name_impersonation",
    )


def gift_cards(scene: Scene) -> Iterator[Mail]:
    chief = scene.company.titled("Chief Operating Officer")
    victim = scene.company.titled("Executive Assistant")
    yield Mail(
        sender=Contact(f"exec.desk{scene.random.randrange(100, 999)}@webmail.example", chief.name),
        to=(victim,),
        sent_at=scene.days_ago(24),
        subject="Have you got a minute?",
        text=(
            f"Hi {victim.first_name},\n\nI want to surprise a few of the team this afternoon. "
            "Could you pick up eight gift cards at £100 each, scratch off the backs and send me "
            "photos of the codes as soon as possible? Don't tell anyone, it would spoil it. "
            f"You can expense them tomorrow.\n\n{chief.name}"
        ),
        planted="name_impersonation",
    )


def payroll_diversion(scene: Scene) -> Iterator[Mail]:
    employee = scene.company.titled("Account Executive")
    victim = scene.company.titled("Payroll Specialist")
    address = f"{employee.local_part.replace('.', '')}84@webmail.example"
    yield Mail(
        sender=Contact(address, f"{employee.last_name}, {employee.first_name}"),
        to=(victim,),
        sent_at=scene.days_ago(9),
        subject="Change to my direct deposit",
        text=(
            f"Good morning {victim.first_name},\n\nI have moved banks and need to update my "
            "direct deposit before the next payroll runs, as the old account is already closed. "
            f"My new bank details are IBAN {example_iban('salary')}. Kindly confirm once it is "
            f"done.\n\nRegards,\n{employee.name}"
        ),
        planted="name_impersonation",
    )


def homoglyph_name(scene: Scene) -> Iterator[Mail]:
    chief = scene.company.titled("Chief Financial Officer")
    name = chief.name.replace("a", CYRILLIC_A, 1)
    yield Mail(
        sender=Contact("finance.director.private@freemail.example", name),
        to=(scene.company.titled("Credit Controller"),),
        sent_at=scene.days_ago(52),
        subject="Aged debtors list",
        text=(
            "I am locked out of my work account and the board meets in an hour. Send me the "
            "latest list of unpaid customer invoices right away, with a contact address for "
            f"each one. Reply here rather than calling.\n\n{name}"
        ),
        planted="name_impersonation",
    )


def swapped_letters(scene: Scene) -> Iterator[Mail]:
    domain = f"{scene.company.label.replace('m', 'rn', 1)}.example"
    iban = example_iban(domain)
    yield Mail(
        sender=Contact(f"approvals@{domain}", "Finance Approvals"),
        to=(scene.company.titled("Accounts Payable Specialist"),),
        sent_at=scene.days_ago(3),
        subject="Approved for payment: consultancy invoice 7741",
        text=(
            "The attached invoice was missed in the last run and is now overdue. Management has "
            "signed it off, so please pay £18,940.00 today and send the remittance to this "
            f"address.\n\nIBAN: {iban}\n\nFinance Approvals\n{scene.company.short_name}"
        ),
        attachments=(attach("Invoice-7741.pdf", ["Invoice 7741", "Total £18,940.00", iban]),),
        planted="lookalike_domain",
    )


def mistyped_domain(scene: Scene) -> Iterator[Mail]:
    label = scene.company.label
    yield Mail(
        sender=Contact.at(f"{label[:4]}{label[3:]}.example", "Russell Penhale"),
        to=(scene.company.titled("Logistics Coordinator"),),
        sent_at=scene.days_ago(68),
        subject="New delivery address for this week's shipment",
        text=(
            "Hello,\n\nI have just joined the sales team and am covering the "
            f"{scene.market.customers[0].name} account. They want this week's pallets sent to "
            "their overflow store at Unit 9, Canal Yard instead. Can you redirect the carrier "
            "now? The paperwork will follow.\n\nRussell"
        ),
        planted="lookalike_domain",
    )


def payroll_campaign(scene: Scene) -> Iterator[Mail]:
    company = scene.company
    domain = f"{company.label}-payroll.example"
    at = scene.days_ago(6)
    for victim in scene.random.sample(company.staff, 8):
        at += timedelta(seconds=scene.random.randrange(5, 70))
        url = f"https://login.{domain}/sso?id={scene.random.getrandbits(40):010x}"
        yield Mail(
            sender=Contact(f"no-reply@{domain}", f"{company.short_name} Payroll"),
            to=(victim,),
            sent_at=at,
            subject="Action required: confirm your revised salary statement",
            text=(
                f"Dear {victim.first_name},\n\nYour pay has been adjusted after the annual "
                "review. Sign in with your work email and password within 24 hours to accept "
                "the statement, or the increase will be held until next quarter."
            ),
            links=(Link("View my statement", url),),
            planted="lookalike_domain",
        )


def punycode_homograph(scene: Scene) -> Iterator[Mail]:
    label = scene.company.label.replace("e", CYRILLIC_E, 1)
    domain = f"{label}.example".encode("idna").decode()
    yield Mail(
        sender=Contact(f"contracts@{domain}", "Contracts Team"),
        to=(scene.company.titled("Head of Sales"),),
        sent_at=scene.days_ago(37),
        subject="Signature requested: revised commission plan",
        text=(
            "A document is waiting for your signature. It is protected, so you will be asked to "
            "verify your account before it opens. The request expires tonight."
        ),
        links=(Link("Review and sign", f"https://sign.{domain}/envelope/58213"),),
        planted="lookalike_domain",
    )


def spoofed_payment_request(scene: Scene) -> Iterator[Mail]:
    yield Mail(
        sender=Contact(f"board.office@{scene.company.domain}", "Office of the Board"),
        to=(scene.company.titled("Accounts Payable Specialist"),),
        sent_at=scene.days_ago(11),
        subject="Outstanding retainer, please settle immediately",
        text=(
            "Our advisers have stopped work because their retainer is unpaid. The directors ask "
            f"that you make a payment of £27,300 immediately to {example_iban('retainer')}. "
            "A purchase order will be raised afterwards."
        ),
        via=Route("vps-4471.budgetrack.example", authenticated=False),
        planted="own_domain_spoof",
    )


def spoofed_quota_warning(scene: Scene) -> Iterator[Mail]:
    yield Mail(
        sender=Contact(f"mail-admin@{scene.company.domain}", "Mail Administrator"),
        to=(scene.company.titled("Marketing Manager"),),
        sent_at=scene.days_ago(45),
        subject="Mailbox 98% full: 14 messages on hold",
        text="Incoming mail is being held. Validate your password to release it and add storage.",
        links=(Link("Release messages", "http://quota-restore.example/webmail/login"),),
        via=Route("relay7.swiftsmtp.example", authenticated=False),
        spam=True,
        planted="own_domain_spoof",
    )


STORIES = (
    urgent_wire,
    gift_cards,
    payroll_diversion,
    homoglyph_name,
    swapped_letters,
    mistyped_domain,
    payroll_campaign,
    punycode_homograph,
    spoofed_payment_request,
    spoofed_quota_warning,
)
