import email
import email.policy
import io
import ipaddress
import re
import zipfile
from collections import defaultdict
from datetime import UTC, date, datetime, timedelta
from email.utils import getaddresses, parseaddr
from urllib.parse import parse_qs, urlsplit

import pytest

from demo.company import COMPANIES, generate_mail

UNTIL = date(2025, 6, 2)
END = datetime(2025, 6, 2, tzinfo=UTC)
RULES = {"name_impersonation", "lookalike_domain", "own_domain_spoof"}
MAGIC = {"pdf": b"%PDF-", "png": b"\x89PNG\r\n\x1a\n", "xlsx": b"PK\3\4", "zip": b"PK\3\4"}


@pytest.fixture(scope="module", params=COMPANIES, ids=lambda company: company.slug)
def company(request):
    return request.param


@pytest.fixture(scope="module")
def deliveries(company):
    return list(generate_mail(company, UNTIL))


@pytest.fixture(scope="module")
def parsed(deliveries):
    return [(delivery, email.message_from_bytes(delivery.raw)) for delivery in deliveries]


def sender(message):
    return parseaddr(message["From"])[1]


def texts(message, subtype):
    for part in message.walk():
        if part.get_content_type() == f"text/{subtype}":
            yield part.get_payload(decode=True).decode()


def test_the_seed_decides_the_bytes(company):
    first, again, other = (list(generate_mail(company, UNTIL, 20, seed)) for seed in (1, 1, 2))
    assert first == again
    assert first != other


def test_an_empty_period_is_refused(company):
    with pytest.raises(ValueError, match="at least 1"):
        generate_mail(company, UNTIL, days=0)


def test_deliveries_fill_the_period_in_order(company, deliveries):
    times = [delivery.received_at for delivery in deliveries]
    assert times == sorted(times)
    assert END - timedelta(400) <= times[0] < times[-1] < END
    assert 5000 <= len(deliveries) <= 6000
    assert sum(time.weekday() >= 5 for time in times) < len(times) / 20
    assert {delivery.mailbox for delivery in deliveries} == {each.email for each in company.staff}
    assert len({(each.mailbox, each.message_id) for each in deliveries}) == len(deliveries)


def test_every_message_parses_without_defects(parsed):
    headers = set()
    for delivery, message in parsed:
        assert not any(part.defects for part in message.walk())
        assert message["Message-ID"] == f"<{delivery.message_id}>"
        assert max(map(len, delivery.raw.splitlines())) <= 998
        headers |= {(name, message[name]) for name in ("From", "To", "Cc", "Subject")}
    # The strict header parser is slow, so it sees each distinct value once.
    for name, value in headers:
        assert value is None or not email.policy.default.header_fetch_parse(name, value).defects


def test_every_address_and_link_is_reserved_for_examples(parsed):
    for _, message in parsed:
        text = " ".join([*message.values(), *texts(message, "plain")])
        hosts = set(re.findall(r"(?:@|https?://)([\w.-]+\w)", text))
        assert {host for host in hosts if not host.endswith(".example")} <= {
            "eur01.safelinks.protection.outlook.com"
        }
        for address in re.findall(r"\b\d+\.\d+\.\d+\.\d+\b", text):
            assert not ipaddress.ip_address(address).is_global


def test_only_microsoft_wraps_inbound_links(company, parsed):
    pages = (page for _, message in parsed for page in texts(message, "html"))
    links = [urlsplit(url) for page in pages for url in re.findall(r'href="(.+?)"', page)]
    assert links
    if company.provider == "microsoft":
        links = [urlsplit(parse_qs(link.query)["url"][0]) for link in links]
    assert all(link.hostname.endswith(".example") for link in links)


def test_only_received_copies_carry_the_providers_verdict(company, parsed):
    for delivery, message in parsed:
        results = message["Authentication-Results"]
        if delivery.folder == "sent":
            assert results is None
        elif company.provider == "google":
            assert results.startswith("mx.google.com;")
            assert message["Delivered-To"] == delivery.mailbox
        else:
            outside = message["X-MS-Exchange-Organization-AuthAs"] == "Anonymous"
            assert ("compauth=" in results) == outside


def test_replies_follow_the_message_they_answer(parsed):
    seen = set()
    for _, message in parsed:
        assert set(message.get("References", "").split()) <= seen
        seen.add(message["Message-ID"])


def test_attachments_are_what_their_names_say(parsed):
    parts = (part for _, message in parsed for part in message.walk() if part.get_filename())
    files = {(part.get_filename().split(".")[-1], part.get_payload(decode=True)) for part in parts}
    assert {kind for kind, _ in files} == set(MAGIC)
    for kind, content in files:
        assert content.startswith(MAGIC[kind])
        if kind in {"xlsx", "zip"}:
            assert zipfile.ZipFile(io.BytesIO(content)).testzip() is None


def test_each_supplier_keeps_one_valid_iban(parsed):
    accounts = defaultdict(set)
    for delivery, message in parsed:
        if delivery.folder == "inbox" and not delivery.planted:
            for iban in re.findall(r"(?m)^IBAN: (\w+)", next(texts(message, "plain"))):
                accounts[sender(message)].add(iban)
    assert len(accounts) == 8
    for [iban] in accounts.values():
        assert int("".join(str(int(character, 36)) for character in iban[4:] + iban[:4])) % 97 == 1


def test_each_rule_has_plants_and_twins(deliveries):
    assert {delivery.planted for delivery in deliveries} == RULES | {None}
    assert {delivery.benign_twin_of for delivery in deliveries} == RULES | {None}


def test_plants_are_recent_and_from_strangers(parsed):
    plants = [(delivery, message) for delivery, message in parsed if delivery.planted]
    culprits = {sender(message) for _, message in plants}
    assert len(culprits) == 10
    assert culprits.isdisjoint(sender(message) for each, message in parsed if not each.planted)
    for delivery, message in plants:
        assert delivery.received_at > END - timedelta(80)
        spoofed = delivery.planted == "own_domain_spoof"
        assert ("dmarc=fail" in message["Authentication-Results"]) == spoofed


def test_only_plants_and_twins_borrow_a_staff_name(company, parsed):
    names = {person.name for person in company.staff}
    outsiders = {
        message["From"]
        for delivery, message in parsed
        if not (delivery.planted or delivery.benign_twin_of)
        and not sender(message).endswith(f"@{company.domain}")
    }
    for value in outsiders:
        [address] = email.policy.default.header_fetch_parse("From", value).addresses
        assert address.display_name not in names


def test_the_company_writes_to_its_known_twins_first(company, parsed):
    personal = company.titled("Test Engineer").local_part + "@freemail.example"
    for known in (personal, f"@{company.label}-labs.example"):
        first = next(
            delivery
            for delivery, message in parsed
            for _, address in getaddresses([message["From"], message["To"]])
            if address.endswith(known)
        )
        assert first.folder == "sent"
        assert first.received_at < END - timedelta(399)
