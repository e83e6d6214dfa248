"""What the rules share: the mail to judge, and what was known about its senders at the time.

History holds only first times, and a rule compares those with its event's own time. So an event
is judged the same whenever, and in whatever order, it and later mail arrive.
"""

from datetime import UTC, datetime

from analytics.query.events import Events
from core.domains import FREE_MAIL
from ingestion.store.tables import TEXT

WARM_UP_DAYS = 7
WARM_UP_MESSAGES = 100
NEW_FOR_DAYS = 30

# Signals that ask for what fraud is after, and those that only set the scene for asking.
ASKS = "['payment', 'gift_card', 'payroll', 'bank_change', 'credentials', 'secrecy']"
PRESSES = "['urgency', 'availability']"
# Notices and newsletters speak of payments and logins all day, but seldom of these.
RARE_ASKS = "['gift_card', 'payroll', 'bank_change', 'secrecy']"

DEFINITIONS = {
    "received": """
        CREATE VIEW received AS FROM emails
        WHERE direction = 'inbound' AND authenticated IS NOT false
    """,
    "written": """
        CREATE VIEW written AS FROM emails
        WHERE (direction = 'outbound' OR (is_own(from_domain) AND direction != 'inbound'))
          AND coalesce(auto_submitted, 'no') = 'no'
    """,
    "warm_up": f"""
        CREATE TABLE warm_up AS
        SELECT CASE WHEN count(*) < {WARM_UP_MESSAGES} THEN 'infinity'::TIMESTAMP
            ELSE greatest(min(received_at) + INTERVAL {WARM_UP_DAYS} DAY, max(received_at))
        END AS ends_at
        FROM (SELECT received_at FROM emails ORDER BY received_at LIMIT {WARM_UP_MESSAGES})
    """,
    "names_seen": f"""
        CREATE VIEW names_seen AS
        SELECT from_address, from_name, min(received_at) AS first_seen,
            min(received_at) FILTER (list_has_any(signals, {ASKS})) AS first_asked
        FROM received GROUP BY ALL
    """,
    "addresses_written_to": """
        CREATE VIEW addresses_written_to AS
        SELECT address, min(received_at) AS first_written
        FROM (SELECT unnest(recipient_addresses) AS address, received_at FROM written) GROUP BY ALL
    """,
    "domains_seen": """
        CREATE VIEW domains_seen AS
        SELECT domain, min(received_at) AS first_seen
        FROM (
            SELECT received_at,
                unnest([from_registered_domain] || reply_to_domains || coalesce(link_domains, []))
                    AS domain
            FROM received
        )
        GROUP BY ALL
    """,
    # Hosts rather than registered domains, because that is how recipients are stored.
    "hosts_written_to": """
        CREATE VIEW hosts_written_to AS
        SELECT host, min(received_at) AS first_written
        FROM (SELECT unnest(recipient_domains) AS host, received_at FROM written) GROUP BY ALL
    """,
    # Only writing first makes a sender solicited: a victim's reply must not vouch for the fraud.
    "standing": f"""
        CREATE MACRO standing(moment, first_seen, first_written) AS CASE
            WHEN first_written < least(first_seen, moment) THEN 'solicited'
            WHEN first_seen < moment - INTERVAL {NEW_FOR_DAYS} DAY THEN 'established'
            WHEN least(first_seen, moment) < (SELECT ends_at FROM warm_up) THEN 'unknown'
            ELSE 'new'
        END
    """,
    # Time alone must not clear a stranger who began with what would have raised an alert.
    "began_badly": f"""
        CREATE MACRO began_badly(first_seen, first_sign) AS
        first_seen >= (SELECT ends_at FROM warm_up)
            AND first_sign <= first_seen + INTERVAL {NEW_FOR_DAYS} DAY
    """,
    "ago": """
        CREATE MACRO ago(span) AS CASE
            WHEN span < INTERVAL 2 MINUTE THEN 'moments'
            WHEN span < INTERVAL 2 HOUR THEN (epoch(span)::BIGINT // 60) || ' minutes'
            WHEN span < INTERVAL 2 DAY THEN (epoch(span)::BIGINT // 3600) || ' hours'
            ELSE (epoch(span)::BIGINT // 86400) || ' days'
        END
    """,
    "history_reason": """
        CREATE MACRO history_reason(what, state, moment, first_seen) AS CASE
            WHEN state = 'unknown' THEN
                'There is too little earlier mail to tell whether ' || what || ' is new.'
            WHEN first_seen < moment THEN
                'We first saw ' || what || ' ' || ago(moment - first_seen) || ' earlier, unasked.'
            ELSE 'We had never seen ' || what || ' before, and had not written there.'
        END
    """,
    "wording_reason": f"""
        CREATE MACRO wording_reason(phrases) AS
        'It uses wording common in fraud: ' || nullif(array_to_string([
            '“' || rtrim(p.phrase, '*') || '”'
            FOR p IN phrases IF p.signal IN {ASKS} OR p.signal IN {PRESSES}
        ][:6], ', '), '') || '.'
    """,
}


def define_history(events: Events, since: datetime) -> None:
    events.add_table("free_mail", [{"domain": domain} for domain in FREE_MAIL], domain=TEXT)
    events.define(
        **DEFINITIONS,
        judged=f"""
            CREATE VIEW judged AS
            SELECT *,
                id AS event_id,
                received_at AS occurred_at,
                coalesce(list_has_any(signals, {ASKS}), false) AS asks,
                coalesce(list_has_any(signals, {PRESSES}), false) AS presses,
                coalesce(list_has_any(signals, {RARE_ASKS}), false) OR (asks AND presses)
                    AS insists,
                CASE WHEN contains(mailbox, '@') THEN [mailbox]
                    ELSE [a FOR a IN recipient_addresses IF is_own(split_part(a, '@', -1))]
                END AS targets,
                struct_pack(
                    mailbox, folder, message_id, from_address, from_name, reply_to, subject,
                    spf, dkim, dmarc, client_ip
                ) AS snapshot
            FROM emails
            WHERE received_at >= TIMESTAMP '{since.astimezone(UTC).replace(tzinfo=None)}'
        """,
    )
