from collections.abc import Callable
from dataclasses import dataclass, field

from analytics.query.events import Events


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A query over `judged` (the mail in question), the public views and `history`'s views.

    It returns at most one row for an event: `event_id`, `occurred_at`, `snapshot`, `people`,
    `campaign` (events that share it form one alert), `severity`, `title` and `reasons`.
    """

    name: str
    version: int
    title: str
    attack_id: str
    needs: str
    advice: str
    sql: str
    # The query reads each as `$name`.
    thresholds: dict[str, object] = field(default_factory=dict)
    # Adds any table that takes Python to work out.
    prepare: Callable[[Events], None] = lambda events: None
