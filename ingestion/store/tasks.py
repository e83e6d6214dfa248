import shutil
import time
from collections.abc import Iterator
from contextlib import suppress

from ingestion.store.compaction import compact
from ingestion.store.duck import spill_root
from ingestion.store.garbage import collect_garbage
from ingestion.store.models import EventFile
from tenants.models import Organisation
from tenants.scope import scope
from tenants.tasks import run_later


def organisations_with_events() -> Iterator[Organisation]:
    return Organisation.objects.filter(
        pk__in=EventFile.across_tenants.values("organisation")
    ).iterator()


def tidy_every_store() -> None:
    for organisation in organisations_with_events():
        with scope(organisation):
            run_later(tidy_store)


def tidy_store() -> None:
    compact()
    collect_garbage()


def remove_abandoned_spills() -> None:
    yesterday = time.time() - 24 * 3600
    for folder in spill_root().glob("*"):
        with suppress(FileNotFoundError):
            if folder.stat().st_mtime < yesterday:
                shutil.rmtree(folder)
