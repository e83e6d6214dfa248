"""What one scrape of /metrics costs at a million rows of mail."""

import statistics
import time

import pytest
from django.db import connection

from mailqueue.models import Mail
from tests.support.outbox import queue

ROWS = 1_000_000
TARGET_SECONDS = 2
CHANGED = {
    "status": "CASE WHEN n <= %(pending)s THEN 'pending' ELSE 'sent' END",
    "queued_at": "now() - n * interval '2 s'",
    "next_attempt_at": "now() - n * interval '2 s'",
    "sent_at": "CASE WHEN n > %(pending)s THEN now() - (n - %(pending)s) * interval '2 s' END",
}


@pytest.mark.django_db(transaction=True, serialized_rollback=True)
def test_a_scrape(client, settings):
    settings.METRICS_TOKEN = "token"
    queue()
    columns = [field.column for field in Mail._meta.fields if not field.primary_key]

    def scrape():
        began = time.perf_counter()
        assert client.get("/metrics", headers={"Authorization": "Bearer token"}).status_code == 200
        return time.perf_counter() - began

    for pending in (5_000, ROWS):
        with connection.cursor() as cursor:
            cursor.execute("CREATE TEMP TABLE one AS SELECT * FROM mailqueue_mail LIMIT 1")
            cursor.execute("TRUNCATE mailqueue_mail CASCADE")
            cursor.execute(
                f"INSERT INTO mailqueue_mail ({', '.join(columns)}) "
                f"SELECT {', '.join(CHANGED.get(name, name) for name in columns)} "
                f"FROM one, generate_series(1, {ROWS}) AS n",
                {"pending": pending},
            )
            cursor.execute("DROP TABLE one")
            cursor.execute("VACUUM ANALYZE mailqueue_mail")
        seconds = statistics.median(scrape() for _ in range(9))
        print(f"\n  {ROWS:,} rows, {pending:,} of them pending: {1000 * seconds:.0f} ms")
        assert seconds < TARGET_SECONDS
