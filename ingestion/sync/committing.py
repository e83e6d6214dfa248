"""Stores what some steps brought, and moves their cursors, in one transaction."""

from collections import Counter
from datetime import timedelta

from django.conf import settings
from django.db.models import F
from django.utils import timezone

from ingestion.connections.models import Connection, Lane, Source, Span, SyncJob, WantedMessage
from ingestion.providers import errors
from ingestion.providers.records import Row
from ingestion.store.tables import ACTIVITY
from ingestion.store.writing import Writer, writing
from ingestion.sync.directory import apply_directory
from ingestion.sync.sightings import note_sightings
from ingestion.sync.snapshots import compare_settings
from ingestion.sync.spans import spans_between
from ingestion.sync.steps import Outcome

HICCUPS_BEFORE_FAILING = 3
LONGEST_PAUSE = timedelta(minutes=15)
RECHECK_UNCOVERED = timedelta(hours=1)
RECHECK_CREDENTIAL = timedelta(minutes=5)
FAR_AHEAD = timedelta(days=365)  # a migrated message may claim any date
# Not its name or selection, which the directory or an owner may have changed meanwhile.
SOURCE_FIELDS = [
    *("poll_started_at", "served_at", "last_event_at", "wait_until", "backfill_waits_until"),
    *("hiccups", "problem", "is_uncovered", "note"),
]


def commit(connection_id: int, vendor: str, outcomes: list[Outcome]) -> int:
    """Returns how many events were stored."""
    with writing() as writer:
        # Cancelling a job and removing the connection take this lock too.
        locked = Connection.objects.select_for_update(no_key=True).defer("quotas")
        if (connection := locked.filter(pk=connection_id).first()) is None:
            return 0
        spans = {each.step.span.pk for each in outcomes if each.step.span}
        still_open = set(Span.objects.filter(pk__in=spans).values_list("pk", flat=True))
        outcomes = [o for o in outcomes if not o.step.span or o.step.span.pk in still_open]

        stored = _store_mail(outcomes, writer) + _store_activity(
            connection, vendor, outcomes, writer
        )
        for outcome in outcomes:
            _advance(connection, outcome)
        _record_health(connection, outcomes)
    return stored


def _store_mail(outcomes: list[Outcome], writer: Writer) -> int:
    rows, settled, failed = [], [], []
    for outcome in outcomes:
        for wanted in outcome.step.wanted:
            answer = outcome.fetched.get(wanted.vendor_id, _blame_for_batch(outcome) or False)
            if isinstance(answer, str):
                wanted.attempts, wanted.error = wanted.attempts + 1, answer
                minutes = min(4 ** min(wanted.attempts - 1, 6), 24 * 60)
                wanted.retry_at = timezone.now() + timedelta(minutes=minutes)
                failed.append(wanted)
            elif answer is not False:
                settled.append(wanted.pk)
                if isinstance(answer, dict):
                    rows.append((answer, outcome.step.source, wanted.job_id))
    stored = writer.add_emails(row for row, _, _ in rows)
    WantedMessage.objects.filter(pk__in=settled).delete()
    WantedMessage.objects.bulk_update(failed, ["attempts", "error", "retry_at"])
    _count(rows, "received_at", "messages")
    return stored


def _blame_for_batch(outcome: Outcome) -> str | None:
    """If a whole download keeps failing, its messages make way for the ones behind them."""
    is_fault = errors.may_concern_one_item(outcome.error)
    return str(outcome.error) if is_fault and outcome.step.source.hiccups else None


def _store_activity(
    connection: Connection, vendor: str, outcomes: list[Outcome], writer: Writer
) -> int:
    of_mailboxes = [each for each in outcomes if each.step.source.kind == Source.Kind.MAILBOX]
    moves = note_sightings(connection, vendor, of_mailboxes, writer)
    rows: list[tuple[Row, Source, int | None]] = []
    for outcome in outcomes:
        source, span = outcome.step.source, outcome.step.span
        if span and source.kind == Source.Kind.LOG:
            rows += [(row, source, span.job_id) for row in outcome.items]
        elif source.kind == Source.Kind.SETTINGS and outcome.is_finished:
            outcome.cursor, changes = compare_settings(
                vendor, source, outcome.snapshot, outcome.started_at
            )
            rows += [(row, source, None) for row in changes]
    fresh = writer.add(ACTIVITY, moves + [row for row, _, _ in rows])
    is_fresh = set(map(id, fresh))
    _count([each for each in rows if id(each[0]) in is_fresh], "occurred_at", "events")
    return len(fresh)


def _count(rows: list[tuple[Row, Source, int | None]], time: str, counter: str) -> None:
    for row, source, _ in rows:
        source.last_event_at = max(source.last_event_at or row[time], row[time])
    for pk, count in Counter(source.pk for _, source, _ in rows).items():
        Source.objects.filter(pk=pk).update(stored=F("stored") + count)
    for job_id, count in Counter(job_id for _, _, job_id in rows if job_id).items():
        SyncJob.objects.filter(pk=job_id).update(**{counter: F(counter) + count})


def _advance(connection: Connection, outcome: Outcome) -> None:
    source, span = outcome.step.source, outcome.step.span
    if span:
        _put_off(span, outcome)
        has_expired = isinstance(outcome.error, errors.CursorExpired)
        stored = Span.objects.filter(pk=span.pk)
        if outcome.is_finished:
            stored.delete()
        else:
            stored.update(cursor=None if has_expired else outcome.cursor)
    elif not outcome.step.wanted:
        _advance_poll(connection, source, outcome)


def _put_off(span: Span, outcome: Outcome) -> None:
    later = {"lane": Lane.OLD, "retry_at": timezone.now() + LONGEST_PAUSE, "error": outcome.fault}
    Span.objects.bulk_create(
        Span(source=outcome.step.source, since=span.since, until=span.until, cursor=cursor, **later)
        for cursor in outcome.leftovers
    )


def _advance_poll(connection: Connection, source: Source, outcome: Outcome) -> None:
    changed = {}
    if source.kind != Source.Kind.DIRECTORY:
        changed["cursor"] = outcome.cursor
    elif outcome.is_finished:
        try:
            apply_directory(connection, outcome.snapshot)
        except errors.CredentialRefused as error:
            outcome.error, outcome.is_finished = error, False
    if outcome.follows_gap:
        job = connection.jobs.filter(kind=SyncJob.Kind.FIRST, finished_at=None).first()
        until = timezone.now() + FAR_AHEAD
        Span.objects.bulk_create(spans_between(source, connection.since, until, job))
    source.poll_started_at = source.poll_started_at or outcome.started_at
    if outcome.is_finished:
        changed["fault"] = outcome.fault
        changed["polled_at"], source.poll_started_at = source.poll_started_at, None
    Source.objects.filter(pk=source.pk).update(
        **{name: value for name, value in changed.items() if value is not None}
    )


def _record_health(connection: Connection, outcomes: list[Outcome]) -> None:
    now = timezone.now()
    # A mailbox may have had several steps at once, and then its errors count and not its successes.
    worst = {o.step.source.pk: o for o in sorted(outcomes, key=lambda o: o.error is not None)}
    for outcome in worst.values():
        source = outcome.step.source
        source.served_at = now
        if outcome.note is not None and (source.kind == Source.Kind.LOG or not outcome.step.span):
            source.note = outcome.note
        _judge(source, outcome.error)
        source.save(update_fields=SOURCE_FIELDS)

    refusals = [o.error for o in outcomes if isinstance(o.error, errors.CredentialRefused)]
    if refusals:
        connection.problem, connection.retry_at = str(refusals[0]), now + RECHECK_CREDENTIAL
    elif any(outcome.error is None for outcome in outcomes) and (connection.retry_at or now) <= now:
        connection.problem, connection.retry_at = "", None
    connection.save(update_fields=["problem", "retry_at"])


def _judge(source: Source, error: errors.ProviderError | None) -> None:
    now = timezone.now()
    if error is None:
        source.hiccups, source.problem, source.is_uncovered = 0, "", False
    elif isinstance(error, errors.Throttled):
        name = "backfill_waits_until" if error.only_backfill else "wait_until"
        setattr(source, name, now + timedelta(seconds=error.seconds))
    elif isinstance(error, errors.NotCovered):
        source.problem, source.is_uncovered = str(error), True
        source.wait_until = now + RECHECK_UNCOVERED
    elif not isinstance(error, errors.CredentialRefused):
        source.hiccups, source.is_uncovered = source.hiccups + 1, False
        may_pass = isinstance(error, errors.Unavailable | errors.CursorExpired | errors.NotFound)
        if may_pass and source.hiccups < HICCUPS_BEFORE_FAILING:
            source.wait_until = now + timedelta(seconds=5 * settings.SYNC_RETRY_SECONDS)
        else:
            source.problem = str(error)
            source.wait_until = now + min(timedelta(minutes=source.hiccups), LONGEST_PAUSE)
