"""Fills a tenant as a backfill would: in batches, newest first, and compacting as it goes."""

import gc
import time
from itertools import islice

from benchmarks import synthetic
from ingestion.people.directory import save_people
from ingestion.store.compaction import compact
from ingestion.store.garbage import collect_garbage
from ingestion.store.writing import writing
from ingestion.sync.mail_import import FILES_BEFORE_COMPACTING
from tenants.organisations import add_own_domains

BATCH_ROWS = 1_000  # a page of a log. One commit of a sync holds up to 1,600 messages.


def fill(rows: int) -> None:
    add_own_domains([synthetic.COMPANY.domain])
    save_people(synthetic.STAFF)
    mail, activity = synthetic.rows_newest_first(rows), synthetic.activity_newest_first(rows)
    gc.set_threshold(1_000_000)  # the generator holds millions of objects, and makes no cycles
    started, stored = time.monotonic(), 0
    while messages := list(islice(mail, BATCH_ROWS)):
        with writing() as writer:
            stored += writer.add_emails(messages)
            writer.add_activity(islice(activity, BATCH_ROWS))
        if stored % (10 * BATCH_ROWS) == 0:
            compact(FILES_BEFORE_COMPACTING)
        if stored % 250_000 == 0:
            collect_garbage()
            print(f"{stored:,} of {rows:,} after {time.monotonic() - started:.0f} s", flush=True)
    compact()
    collect_garbage()
    assert stored == rows
