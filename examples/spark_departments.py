"""Counts the messages from each sender's domain to each department, with Spark.

It reads a tenant's event files where they are, and needs only pyspark and Java:

    mailward event_files TENANT --hold 60 --json > files.json
    mailward query TENANT "FROM people" --format json > people.json
    python spark_departments.py files.json people.json --since 2025-01-01
"""

import argparse
import json
import os
import re
import sys
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

TWO_LOCAL_EXECUTORS = "local-cluster[2,1,1024]"

# Naming the columns makes one that an older file lacks read as NULL. Times are UTC, stored without
# a zone: TIMESTAMP would move them by the zone of the session.
EMAILS = """
    id STRING, mailbox STRING, received_at TIMESTAMP_NTZ, from_domain STRING,
    recipient_addresses ARRAY<STRING>
"""

# As in the console, a message reaches a department by its mailbox or by any recipient.
QUERY = """
    WITH reached AS (
        SELECT id, from_domain, received_at,
            explode(array_append(coalesce(recipient_addresses, array()), mailbox)) AS address
        FROM emails
        WHERE received_at >= CAST(:since AS TIMESTAMP_NTZ)
    ), staff AS (
        SELECT department, explode(array_append(aliases, email)) AS address
        FROM people
        WHERE department <> ''
    )
    SELECT from_domain, department, count(DISTINCT id) AS messages, max(received_at) AS latest
    FROM reached JOIN staff USING (address)
    GROUP BY from_domain, department
    ORDER BY messages DESC, from_domain NULLS LAST, department
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("files", type=json_file, help="from `mailward event_files --json`")
    parser.add_argument("people", type=json_file, help="from `mailward query --format json`")
    parser.add_argument("--since", type=date.fromisoformat, default="1900-01-01", metavar="DATE")
    parser.add_argument("--master", default=TWO_LOCAL_EXECUTORS, help="a cluster of your own")
    given = parser.parse_args()
    try:
        paths = [spark_path(file["address"]) for file in given.files["tables"]["emails"]["files"]]
        people = [(each["email"], each["aliases"], each["department"]) for each in given.people]
    except (KeyError, TypeError):
        parser.error("give the output of `event_files --json`, and then that of `FROM people`")
    held_until = given.files["held_until"]
    if not held_until or datetime.fromisoformat(held_until) < datetime.now(UTC):
        sys.exit("These files are not held any more. Run `mailward event_files` again.")

    with start_spark(given.master) as spark:
        try:
            rows = departments(spark, paths, people, given.since) if paths else []
        except AnalysisException as error:
            sys.exit(f"Spark cannot read the files: {error}")
    print(json.dumps(rows, indent=2, default=lambda time: time.replace(tzinfo=UTC).isoformat()))


def departments(
    spark: SparkSession, paths: list[str], people: list[tuple], since: date
) -> list[dict[str, Any]]:
    # Never the folder, which also holds replaced files and so would count messages twice.
    spark.read.schema(EMAILS).parquet(*paths).createTempView("emails")
    columns = "email STRING, aliases ARRAY<STRING>, department STRING"
    spark.createDataFrame(people, columns).createTempView("people")
    return [row.asDict() for row in spark.sql(QUERY, {"since": since.isoformat()}).collect()]


def start_spark(master: str) -> SparkSession:
    builder = SparkSession.builder.master(master).appName("mailward-departments")
    if master.startswith("local"):
        os.environ["SPARK_LOCAL_IP"] = os.environ["SPARK_LOCAL_HOSTNAME"] = "127.0.0.1"
        os.environ["PYSPARK_PYTHON"] = sys.executable
        builder.config(
            map={
                "spark.driver.host": "127.0.0.1",
                "spark.driver.bindAddress": "127.0.0.1",
                "spark.ui.enabled": False,
                "spark.ui.showConsoleProgress": False,
                "spark.sql.shuffle.partitions": 2,
                # Wait for both executors, or the first would do all of a small job.
                "spark.cores.max": 2,
                "spark.scheduler.minRegisteredResourcesRatio": 1,
            }
        )
    return builder.getOrCreate()


def spark_path(address: str) -> str:
    """Hadoop calls S3 s3a, and takes every path for a pattern."""
    path = re.sub("^s3://", "s3a://", address) if "://" in address else f"file://{address}"
    return re.sub(r"[][{}*?\\]", r"\\\g<0>", path)


def json_file(path: str) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"cannot read {path}: {error}") from error


if __name__ == "__main__":
    main()
