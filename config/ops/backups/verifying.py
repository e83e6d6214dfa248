"""Says whether one tenant's store and state agree, and brings them back into line."""

from contextlib import suppress
from pathlib import Path

from django.db import transaction
from django.db.models import QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.template.defaultfilters import pluralize

from analytics.detection.models import RuleState
from config.ops.backups.manifest import EVENTS, read_manifest
from ingestion.keeping.models import Retention
from ingestion.store import mending
from ingestion.store.contents import Contents, Damaged, put_back
from ingestion.store.derived import forget_derived
from ingestion.store.files import key_of, path_of, storage
from ingestion.store.models import Batch, EventFile
from ingestion.store.soundness import Survey
from ingestion.store.tables import TABLES
from ingestion.store.writing import lock_store
from ingestion.sync.refetching import fetch_again
from tenants.audit.trail import audit
from tenants.scope import current_tenant


def problems_in(found: Survey) -> list[str]:
    problems = [
        f"{storage().address(key_of(file))} {how}. It held {_holding(file)}."
        for file, how in found.damage
    ]
    problems += [
        f"Rows of {table} that are stored more than once: {len(ids):,}."
        for table, ids in found.doubled.items()
    ]
    if ahead := _rules_ahead().count():
        problems.append(f"Rules that are ahead of the stored events: {ahead:,}.")
    return problems


def mend(found: Survey, backup: Path | None) -> list[str]:
    """Returns what was done, and what is left to do."""
    lost = [file for file, _ in found.damage if not _copy_back(file, backup)]
    said = []
    if copied := len(found.damage) - len(lost):
        said.append(f"Files copied back from a cache or the backup: {copied:,}.")
    if lost:
        # Together, so that a kill cannot leave a gap that nothing is going to fill.
        with transaction.atomic():
            lock_store()
            mending.give_up(lost)
            said += [_refill(file, backup) for file in lost]
            mending.drop_orphans()
    for table, ids in found.doubled.items():
        mending.keep_one_of_each(TABLES[table], ids)
        said.append(f"One of each doubled row of {table} was kept.")
    if _rules_ahead().update(last_batch=0):
        said.append("The rules that were ahead will judge everything again.")
    forget_derived()
    audit("store.mended", files_copied=copied, files_lost=[file.name for file in lost])
    return said


def _copy_back(file: EventFile, backup: Path | None) -> bool:
    copies = [backup / EVENTS / key_of(file)] if backup else []
    if file.sha256:  # this host may have cached what a bucket has lost
        copies.append(path_of(file))
    for copy in copies:
        with suppress(Damaged):
            Contents(file.size, file.sha256).require_at(copy)
            put_back(key_of(file), copy)
            return True
    return False


def _refill(file: EventFile, backup: Path | None) -> str:
    saved = mending.salvage(file, _sound_copies(file.table, backup)) if backup else 0
    said = f"Gave up {file.name}, with {_holding(file)}."
    if backup:
        said += f" The backup had {saved:,} of them."
    # With a period set, expired rows of the backup may have made up the number.
    if saved >= file.rows and not Retention.current().limit("excerpts"):
        return said
    if fetch_again(file):
        said += " The next sync fetches what the vendor still has."
    return f"{said} If any came from exports, import those again."


def _sound_copies(table: str, backup: Path) -> list[Path]:
    """Compaction may have merged them into the lost file since."""
    parts, sound = read_manifest(backup).parts, []
    for path in (backup / EVENTS / str(current_tenant().pk)).glob(f"{table}-*.parquet"):
        with suppress(Damaged):
            # One that the manifest does not name was kept from before, for this very case.
            if expected := parts.get(path.relative_to(backup).as_posix()):
                expected.require_at(path)
            sound.append(path)
    return sound


def _rules_ahead() -> QuerySet[RuleState]:
    last = Batch.objects.order_by("-id").values("id")[:1]
    return RuleState.objects.filter(last_batch__gt=Coalesce(Subquery(last), 0))


def _holding(file: EventFile) -> str:
    days = f"from {file.earliest:%Y-%m-%d} to {file.latest:%Y-%m-%d}"
    return f"{file.rows:,} row{pluralize(file.rows)} of {file.table} {days}"
