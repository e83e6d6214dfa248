"""Runs each rule over the events that it has not judged yet."""

import hashlib
import logging
from dataclasses import dataclass, field
from datetime import UTC, datetime

from django.db import transaction
from django.db.models import Max, Min

from analytics.alerts.raising import record_hits
from analytics.detection.history import define_history
from analytics.detection.models import RuleState
from analytics.detection.rule import Rule
from analytics.detection.rules import RULES
from analytics.query.events import open_events
from core.locks import advisory_lock
from ingestion.people.models import Person
from ingestion.store.models import Batch
from tenants.models import own_domains
from tenants.scope import current_tenant

THE_BEGINNING = datetime(1900, 1, 1, tzinfo=UTC)

logger = logging.getLogger(__name__)


@dataclass
class Outcome:
    new_alerts: int = 0
    failures: dict[str, str] = field(default_factory=dict)


def detect(*, wait: bool = True) -> Outcome:
    """For the current tenant. A rule that fails is reported and stops no other."""
    outcome = Outcome()
    with advisory_lock(f"detection {current_tenant().pk}", wait=wait) as held:
        for rule, state, since in _work() if held else ():
            try:
                outcome.new_alerts += _run(rule, state, since)
            except Exception as error:
                # DuckDB's errors may quote mail, which does not belong in a log.
                logger.error("Rule %s failed with %s", rule.name, type(error).__name__)
                outcome.failures[rule.name] = str(error)
                RuleState.objects.update_or_create(rule=rule.name, defaults={"error": str(error)})
    return outcome


def is_due() -> bool:
    return bool(_work())


def _work() -> list[tuple[Rule, RuleState, datetime]]:
    """Each rule that is behind, the state that it will reach, and where it must start."""
    last_batch = Batch.objects.aggregate(last=Max("id"))["last"]
    if last_batch is None:
        return []
    directory = [own_domains(), list(Person.objects.values_list("email", "name", "vip", "aliases"))]
    states = {state.rule: state for state in RuleState.objects.all()}
    work = []
    for rule in RULES.values():
        state = states.get(rule.name) or RuleState(rule=rule.name)
        context = hashlib.sha256(ascii([rule.version, rule.thresholds, directory]).encode())
        since = THE_BEGINNING
        if state.context == context.hexdigest():
            # An old event changes the history of all that came after it.
            unjudged = Batch.objects.filter(pk__gt=state.last_batch)
            since = unjudged.aggregate(earliest=Min("earliest"))["earliest"]
        if since is not None:
            state.last_batch, state.context, state.error = last_batch, context.hexdigest(), ""
            work.append((rule, state, since))
    return work


def _run(rule: Rule, state: RuleState, since: datetime) -> int:
    with open_events(background=True) as events:
        define_history(events, since)
        rule.prepare(events)
        hits = events.rows(rule.sql, **rule.thresholds)
    with transaction.atomic():
        state.save()
        return record_hits(rule.name, rule.version, hits, since)
