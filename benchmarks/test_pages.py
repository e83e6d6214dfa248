"""The pages and the rules over a million messages that were written as a backfill writes them.

scripts/test -s benchmarks/test_pages.py
"""

import os
import statistics
import time
from datetime import timedelta
from itertools import islice

from analytics.alerts.models import Alert
from analytics.detection.engine import detect
from benchmarks import synthetic
from ingestion.parsing.identity import event_id, id_hash
from ingestion.people.directory import save_people
from ingestion.store.compaction import compact
from ingestion.store.files import listed_files
from ingestion.store.writing import writing
from ingestion.sync.mail_import import FILES_BEFORE_COMPACTING
from tenants.organisations import add_own_domains
from tenants.scope import scope
from tests.support.factories import MembershipFactory, OrganisationFactory

ROWS = int(os.environ.get("ROWS", 1_000_000))
BATCH_ROWS = 500
REQUESTS = 7
NEW_ROWS = 100


def backfill():
    """Returns the oldest row."""
    rows = synthetic.rows_newest_first(ROWS)
    started = time.monotonic()
    while batch := list(islice(rows, BATCH_ROWS)):
        with writing() as writer:
            assert writer.add_emails(batch) == len(batch)
        compact(FILES_BEFORE_COMPACTING)
        oldest = batch[-1]
    compact()
    print(f"\n{ROWS:,} rows in batches of {BATCH_ROWS}: {time.monotonic() - started:.0f} s")
    for table in ("emails", "excerpts"):
        files = listed_files().filter(table=table)
        size = sum(file.size for file in files)
        print(f"{table}: {len(files)} files, {size / ROWS:.0f} bytes a message")
    return oldest


def seconds_for(client, url, expected):
    started = time.perf_counter()
    response = client.get(url)
    seconds = time.perf_counter() - started
    assert (response.status_code, expected in response.text) == (200, True), url
    return seconds


def detection_seconds():
    """Of the processor, for all the rules."""
    started = time.process_time()
    assert detect().failures == {}
    return time.process_time() - started


def seconds_for_new_mail():
    times = []
    for hour in range(1, 6):
        rows = list(synthetic.rows_newest_first(NEW_ROWS))
        for number, row in enumerate(rows):
            key, at = event_id(f"{hour} {number}"), synthetic.NEWEST + timedelta(hours=3 * hour)
            row.update(id=key, id_hash=id_hash(key), received_at=at + timedelta(seconds=number))
        with writing() as writer:
            writer.add_emails(rows)
        times.append(detection_seconds())
    return statistics.median(times)


def test_pages_are_quick_and_detection_costs_by_the_new_mail(transactional_db, client):
    with scope(OrganisationFactory()):
        add_own_domains([synthetic.COMPANY.domain])
        save_people(synthetic.STAFF)
        without_history = seconds_for_new_mail()

    organisation = OrganisationFactory()
    with scope(organisation):
        client.force_login(MembershipFactory().user)
        add_own_domains([synthetic.COMPANY.domain])
        save_people(synthetic.STAFF)
        oldest = backfill()
        print(f"Judging all: {detection_seconds():.0f} s, {Alert.objects.count()} alerts")
        alert = Alert.objects.latest("events")

    busy, a_result = synthetic.OUTSIDE_DOMAINS[0], 'class="results'
    pages = {
        "Overview, all time": ("?period=all", f"{ROWS:,}"),
        "Overview, 90 days": ("?period=90d", busy),
        "Search, no filter": ("mail/", f"{ROWS:,}"),
        "Search, domain to department in a year": (
            f"mail/?domain={busy}&department=Finance&period=1y",
            a_result,
        ),
        "Search, department": ("mail/?department=Finance", a_result),
        "Search, part of a sender": (f"mail/?sender={synthetic.OUTSIDE_DOMAINS[77][:6]}", a_result),
        "Search, part of a recipient": ("mail/?recipient=person42", a_result),
        "Search, subject": ("mail/?subject=invoice", a_result),
        "Search, attachment name": ("mail/?attachment=.pdf", a_result),
        "Search, failed DMARC": ("mail/?dmarc=fail&direction=inbound", a_result),
        "Search, bank account": (f"mail/?account={'0' * 32}", "0 messages"),
        "Profile, the busiest domain": (f"profile/?domain={busy}", a_result),
        "Person": (f"person/?address={oldest['mailbox']}", a_result),
        "Alert": (f"alerts/alert/{alert.pk}/change/", "Who got it"),
        "Message, the oldest": (f"mail/{oldest['id']}/", oldest["message_id"]),
    }
    slowest = {}
    for name, (path, expected) in pages.items():
        url = organisation.console_path + path
        times = [seconds_for(client, url, expected) for _ in range(REQUESTS)]
        slowest[name] = max(times)
        print(f"{name:40} median {statistics.median(times):.2f} s, slowest {max(times):.2f} s")
    with scope(organisation):
        with_history = seconds_for_new_mail()
    print(f"Judging {NEW_ROWS} new: {with_history:.1f} s, or {without_history:.1f} s with no past")
    assert {name: seconds for name, seconds in slowest.items() if seconds >= 1} == {}
    assert with_history < 3 * without_history
