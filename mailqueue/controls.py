"""What an operator may do to the queue, and its housekeeping. Nothing deletes unsent mail."""

from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.db import IntegrityError, connection, transaction
from django.db.models import QuerySet

from mailqueue import clock
from mailqueue.models import Limits, Mail, Pace, Receiver, Stream
from mailqueue.receivers import OPERATORS
from mailqueue.sending.results import LONGEST_BACKOFF
from mailqueue.sending.routes import locked_routes

PRUNE_BATCH = 5000
PRUNE = """
    WITH old AS (
        DELETE FROM mailqueue_mail WHERE id IN (
            SELECT id FROM mailqueue_mail WHERE status = 'sent' AND sent_at < %s LIMIT %s
        ) RETURNING id
    ), history AS (DELETE FROM mailqueue_attempt WHERE mail_id IN (SELECT id FROM old)),
    feedback AS (DELETE FROM reputation_feedback WHERE mail_id IN (SELECT id FROM old))
    SELECT count(*) FROM old
"""


def retry(mails: QuerySet[Mail]) -> int:
    """Make waiting mails due now, and give failed ones a fresh start. Returns how many."""
    now = clock.now()
    count = mails.filter(status=Mail.Status.PENDING, next_attempt_at__gt=now).update(
        next_attempt_at=now
    )
    fresh = {"attempts": 0, "channel_faults": 0, "expires_at": None, "next_attempt_at": now}
    failed = mails.filter(status=Mail.Status.FAILED)
    count += failed.filter(key="").update(status=Mail.Status.PENDING, **fresh)
    for pk in failed.exclude(key="").values_list("pk", flat=True):
        with suppress(IntegrityError), transaction.atomic():  # a newer copy is waiting
            count += failed.filter(pk=pk).update(status=Mail.Status.PENDING, **fresh)
    return count


def pause(limits: Limits) -> None:
    type(limits)._default_manager.filter(pk=limits.pk).update(is_paused=True)


def resume(pace_key: str) -> None:
    """Lift a pause, a hold and a lowered rate. Quotas stay counted."""
    with locked_routes() as routes:
        for limits in routes.everything_limited():
            if limits.pace_key == pace_key:
                type(limits)._default_manager.filter(pk=limits.pk).update(is_paused=False)
        Pace.lift(pace_key)


def prune() -> None:
    """Sent mail goes after MAIL_KEEP_DAYS, and a domain that has recovered is no longer paced."""
    with connection.cursor() as cursor:
        cutoff, deleted = clock.now() - timedelta(days=settings.MAIL_KEEP_DAYS), PRUNE_BATCH
        while deleted == PRUNE_BATCH:
            cursor.execute(PRUNE, [cutoff, PRUNE_BATCH])
            deleted = cursor.fetchone()[0]
    with locked_routes() as routes:
        wanted = {limits.pace_key for limits in routes.everything_limited()}
        calm = clock.seconds() - LONGEST_BACKOFF
        Pace.objects.filter(slowed_at__lt=calm, held_until__lt=calm).exclude(pk__in=wanted).delete()


def install_defaults() -> None:
    Stream.objects.bulk_create([Stream(name=n) for n in Stream.Name.values], ignore_conflicts=True)
    Receiver.objects.bulk_create([Receiver(name=n) for n in OPERATORS], ignore_conflicts=True)
