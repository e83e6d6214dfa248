from analytics.detection.lookalikes import Lookalikes
from analytics.detection.rule import Rule
from analytics.query.events import Events
from core.domains import is_hosted, registrable_domain, to_unicode
from ingestion.store.tables import FLAG, TEXT
from tenants.models import own_domains

HOSTS_NAMED = """
    CREATE VIEW hosts_named AS
    SELECT event_id, occurred_at, direction, asks, unnest(
        [{host: from_domain, place: 'From'}]
        || [{host: split_part(address, '@', -1), place: 'Reply-To'} FOR address IN reply_to]
        || coalesce([{host: l.host, place: 'link'} FOR l IN links IF l.found_in = 'text'], []),
        max_depth := 2
    )
    FROM judged WHERE direction = 'inbound' OR (len(reply_to) > 0 AND NOT in_sent)
"""


def find_lookalikes(events: Events) -> None:
    events.define(hosts_named=HOSTS_NAMED)
    ours = Lookalikes(own_domains())
    found = []
    for host in events.column("SELECT DISTINCT host FROM hosts_named WHERE host != ''"):
        if resemblance := ours.check(host):
            domain = registrable_domain(host)
            shown = host if host.startswith(resemblance.resembles) else domain
            if to_unicode(shown) != shown:
                shown = f"{to_unicode(shown)} ({shown})"
            names = {"host": host, "domain": domain, "shown": shown}
            found.append(names | resemblance._asdict() | {"is_hosted": is_hosted(domain)})
    columns = dict.fromkeys(("host", "domain", "shown", "resembles", "how"), TEXT)
    events.add_table("lookalikes", found, **columns, is_deceptive=FLAG, is_hosted=FLAG)


RULE = Rule(
    name="lookalike_domain",
    version=1,
    title="Lookalike of an own domain",
    attack_id="T1583.001",
    needs="own domains",
    advice="If the domain is yours, add it under Own domains and the alert goes away. Otherwise "
    "block it, check whether anyone replied or followed a link, and report it to its registrar.",
    prepare=find_lookalikes,
    sql="""
        WITH written_to AS (
            SELECT domain, min(first_written) AS first_written
            FROM (SELECT DISTINCT domain FROM lookalikes)
            JOIN hosts_written_to ON ends_with('.' || host, '.' || domain)
            GROUP BY ALL
        ),
        suspects AS (
            SELECT event_id, shown, domain, resembles, how, is_deceptive, is_hosted, place,
                first_seen,
                standing(occurred_at, first_seen, first_written) AS state
            FROM hosts_named JOIN lookalikes USING (host)
            LEFT JOIN domains_seen USING (domain)
            LEFT JOIN written_to USING (domain)
            WHERE (direction = 'inbound' OR (place = 'Reply-To' AND (is_deceptive OR asks))) AND (
                state IN ('new', 'unknown') OR (
                    state = 'established' AND is_deceptive AND asks
                    AND began_badly(first_seen, first_seen)
                )
            )
            QUALIFY row_number() OVER (
                PARTITION BY event_id ORDER BY is_deceptive DESC, place, domain, shown
            ) = 1
        )
        SELECT event_id, occurred_at, snapshot,
            targets AS people,
            domain AS campaign,
            CASE
                WHEN is_deceptive THEN 'high'
                WHEN place = 'link' THEN CASE
                    WHEN NOT list_contains(signals, 'credentials') THEN 'low'
                    -- A hosting service writes about logging in to our own site there.
                    WHEN is_hosted AND authenticated AND NOT insists THEN 'low'
                    ELSE 'high'
                END
                WHEN asks THEN 'high'
                WHEN state = 'new' THEN 'medium'
                ELSE 'low'
            END AS severity,
            format('{} imitates {}', shown, resembles) AS title,
            [
                format(
                    '{} {}, which resembles our domain {}: {}.',
                    CASE place WHEN 'From' THEN 'The sender is at'
                        WHEN 'Reply-To' THEN 'Replies go to' ELSE 'A link leads to' END,
                    shown, resembles, how
                ),
                history_reason('that domain', state, occurred_at, first_seen),
                CASE WHEN place = 'From' AND authenticated THEN
                    'It passes authentication, which shows only that the sender owns the lookalike.'
                END,
                wording_reason(phrases)
            ] AS reasons
        FROM suspects JOIN judged USING (event_id)
    """,
)
