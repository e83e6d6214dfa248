"""The analyst pages over a million messages that were written as a backfill writes them.

scripts/test -s benchmarks/test_pages.py
"""

import os
import statistics
import time
from itertools import islice

from benchmarks import synthetic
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


def test_each_page_takes_under_a_second(transactional_db, client):
    organisation = OrganisationFactory()
    with scope(organisation):
        client.force_login(MembershipFactory().user)
        add_own_domains([synthetic.COMPANY.domain])
        save_people(synthetic.STAFF)
        oldest = backfill()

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
        "Search, part of a sender": ("mail/?sender=company77", a_result),
        "Search, part of a recipient": ("mail/?recipient=person42", a_result),
        "Search, subject": ("mail/?subject=invoice", a_result),
        "Search, attachment name": ("mail/?attachment=.pdf", a_result),
        "Search, failed DMARC": ("mail/?dmarc=fail&direction=inbound", a_result),
        "Message, the oldest": (f"mail/{oldest['id']}/", oldest["message_id"]),
    }
    slowest = {}
    for name, (path, expected) in pages.items():
        url = organisation.console_path + path
        times = [seconds_for(client, url, expected) for _ in range(REQUESTS)]
        slowest[name] = max(times)
        print(f"{name:40} median {statistics.median(times):.2f} s, slowest {max(times):.2f} s")
    assert {name: seconds for name, seconds in slowest.items() if seconds >= 1} == {}
