import json
import random
import time

import psutil
import psycopg
import pytest

from config.data_dir import socket_folder
from tests.support.files import real_mail, tarred
from tests.support.installation import wait_until
from tests.support.mail import message

EVERYTHING = """
    SELECT count(*) AS rows, count(DISTINCT id) AS ids, bit_xor(hash(e)) AS emails,
        (SELECT bit_xor(hash(email_id, excerpt)) + count(*) FROM excerpts) AS excerpts
    FROM (SELECT * EXCLUDE (batch, sensitive) FROM emails) e
"""


def generated(folder):
    path = folder / "generated.tar.gz"
    path.write_bytes(
        tarred({f"u{n % 7}/inbox/{n}": message(body=n, day=n % 99) for n in range(21_000)}, "w:gz")
    )
    return path


@pytest.mark.parametrize("source", ["generated", "enron-inboxes"])
def test_an_import_killed_at_random_points_ends_with_the_same_rows(installation, tmp_path, source):
    archive = generated(tmp_path) if source == "generated" else real_mail(source)
    calm, killed = f"calm-{source}", f"killed-{source}"
    installation.run("migrate")
    for tenant in (calm, killed):
        installation.run("create_tenant", tenant, "--domain", "northwind.example")
    started = time.monotonic()
    total = json.loads(installation.run("import_mail", calm, archive, "--json", "--no-detect"))[
        "stored"
    ]
    seconds = time.monotonic() - started

    host = str(socket_folder(installation.data_dir))
    with psycopg.connect(host=host, user="mailward", autocommit=True) as database:

        def committed():
            sql = "SELECT sum(stored) FROM sync_job JOIN tenants_organisation o ON o.id = organisation_id AND slug = %s"
            return database.execute(sql, [killed]).fetchone()[0] or 0

        # First just after a commit, which is sure to be midway; then anywhere.
        chance = random.Random(1)
        for delay in (None, *(chance.uniform(0.2, 0.7) * seconds for _ in range(3))):
            process = installation.start("import_mail", killed, archive, "--no-detect")
            wait_until(committed) if delay is None else time.sleep(delay)
            workers = psutil.Process(process.pid).children()
            process.kill()
            process.communicate()  # returns only once the workers have let go of its pipes too
            assert delay or (workers and 0 < committed() < total)

    counts = json.loads(installation.run("import_mail", killed, archive, "--json", "--no-detect"))
    assert (counts["found"], counts["stored"] + counts["duplicates"]) == (total, total)
    [expected] = installation.query(calm, EVERYTHING)
    assert installation.query(killed, EVERYTHING) == [expected]
    assert expected["rows"] == expected["ids"] == total
