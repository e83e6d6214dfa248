"""Keeps the summaries of older batches on disk, so that judging new events reads only later ones.

The files are a cache: deleting them loses nothing.
"""

import hashlib
import shutil
from pathlib import Path
from tempfile import mkdtemp

from django.conf import settings

from analytics.detection.history.summaries import SUMMARIES
from analytics.query.events import Events
from analytics.query.views import DIRECTION
from ingestion.keeping.models import Retention
from ingestion.store.duck import literal
from tenants.scope import current_tenant

# They are made again when later batches hold this many rows, and this share of all.
STALE_ROWS = 20_000
STALE_SHARE = 0.05

TABLES = ("emails", "activity")
BATCHES = "(SELECT batch FROM emails UNION ALL SELECT batch FROM activity)"


def use_stored(events: Events) -> None:
    """Only under the tenant's detection lock, as it may replace the files."""
    total = sum(file.rows for file in events.files if file.table in TABLES)
    if total < STALE_ROWS:
        return
    recipe = _recipe(events)
    folder = _current(events, recipe, total) or _store(events, recipe, total)
    later = f"batch > {folder.name.split('-')[1]}"
    for name, summary in SUMMARIES.items():
        stored = f"FROM read_parquet({literal(folder / name)})"
        events.define(**{name: f"CREATE VIEW {name} AS {stored} UNION ALL ({summary.over(later)})"})


def forget_stored() -> None:
    shutil.rmtree(_root(), ignore_errors=True)


def forget_outdated() -> None:
    """Those made before events expired or were erased. Only under the detection lock."""
    if set(_root().glob("*")) - set(_root().glob(f"{Retention.current().generation}.*")):
        forget_stored()


def cache_folder() -> Path:
    return Path(settings.DATA_DIR) / "cache" / "history"


def _root() -> Path:
    return cache_folder() / str(current_tenant().pk)


def _recipe(events: Events) -> str:
    """A hash of all but the rows that they depend on, such as own domains and simulations."""
    definitions = events.definitions_for(" ".join(SUMMARIES))
    parts = [sql for name, sql in definitions.items() if name not in TABLES]
    digest = hashlib.sha256(ascii([parts, DIRECTION]).encode()).hexdigest()[:16]
    return f"{Retention.current().generation}.{digest}"


def _current(events: Events, recipe: str, total: int) -> Path | None:
    for folder in _root().glob(f"{recipe}-*"):
        batch, rows = map(int, folder.name.split("-")[1:])
        if total - rows < max(STALE_ROWS, STALE_SHARE * total):
            [left] = events.column(f"SELECT count(*) FROM {BATCHES} WHERE batch <= {batch}")
            return folder if left == rows else None  # a row was replaced or removed
    return None


def _store(events: Events, recipe: str, total: int) -> Path:
    forget_stored()
    _root().mkdir(parents=True)
    draft = Path(mkdtemp(dir=_root()))
    for name, summary in SUMMARIES.items():
        events.rows(f"COPY ({summary.over()}) TO {literal(draft / name)} (FORMAT parquet)")
    [batch] = events.column(f"SELECT max(batch) FROM {BATCHES}")
    return draft.rename(_root() / f"{recipe}-{batch}-{total}")
