"""For the few statements that run with every signup or mail, and whose plan cannot go stale."""

from collections.abc import Mapping, Sequence
from typing import Any

import psycopg
from django.db import connection


def run_prepared(statement: str, values: Mapping[str, Any] | Sequence[Any]) -> psycopg.Cursor[Any]:
    """On Django's connection and in its transaction, at about half the cost of its cursor."""
    with connection.cursor(), connection.wrap_database_errors:  # which checks the connection
        return psycopg.Cursor(connection.connection).execute(statement.encode(), values)
