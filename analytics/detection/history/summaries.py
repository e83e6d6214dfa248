"""What history needs of old events. The summary of two sets of rows is the union of theirs."""

from typing import NamedTuple

LEARNING_SIGN_INS = 10


class Summary(NamedTuple):
    """Whoever reads one must group it again, as a key may have a row from each part."""

    source: str  # the view that `{rows}` stands for
    sql: str

    def over(self, condition: str = "true") -> str:
        return self.sql.replace("{rows}", f"(FROM {self.source} WHERE {condition})")

    def definition(self, name: str) -> str:
        return f"CREATE VIEW {name} AS {self.over()}"


OF_MAIL = {
    "writings": Summary(
        "written",
        """
        SELECT address, min(received_at) AS first_written
        FROM (SELECT unnest(recipient_addresses) AS address, received_at FROM {rows}) GROUP BY ALL
        """,
    ),
    "hearings": Summary(
        "mail",
        """
        SELECT party,
            min(received_at) AS first_tried,
            min(received_at) FILTER (authenticated IS NOT false) AS first_seen,
            min(received_at) FILTER (authenticated) AS first_authenticated,
            min(received_at, 3) FILTER (
                authenticated IS NOT false AND NOT is_bulk AND list_contains(signals, 'payment')
            ) AS first_bills
        FROM {rows} WHERE direction = 'inbound' AND NOT is_own(from_domain) GROUP BY party
        """,
    ),
    "domain_sightings": Summary(
        "received",
        """
        SELECT domain, min(received_at) AS first_seen
        FROM (
            SELECT received_at,
                unnest([from_registered_domain] || reply_to_domains || coalesce(link_domains, []))
                    AS domain
            FROM {rows}
        )
        GROUP BY ALL
        """,
    ),
    "link_sightings": Summary(
        "mail",
        """
        SELECT site, min(received_at) AS first_seen
        FROM (SELECT unnest(link_domains) AS site, received_at FROM {rows}) GROUP BY ALL
        """,
    ),
    "letters_out": Summary(
        "written",
        """
        SELECT fingerprint, received_at, unnest(domains_above(host)) AS written_to
        FROM (SELECT fingerprint, received_at, unnest(recipient_domains) AS host FROM {rows})
        WHERE NOT is_own(host)
        """,
    ),
    "reply_sightings": Summary(
        "received",
        """
        SELECT reply_address, min(received_at) AS first_seen
        FROM (SELECT unnest(reply_to) AS reply_address, received_at FROM {rows}) GROUP BY ALL
        """,
    ),
    "account_mentions": Summary(
        "mail",
        """
        SELECT party, is_ours, fingerprint, received_at, account.hash, account.masked,
            authenticated IS false AS has_failed,
            has_any(signals, ['bank_change']) AS says_changed
        FROM (SELECT *, unnest(sensitive) AS account FROM {rows}) WHERE account.hash IS NOT NULL
        """,
    ),
    "files_to_free_mail": Summary(
        "written",
        """
        SELECT id, fingerprint, in_sent, received_at, from_address, from_name, size,
            recipient_addresses[1] AS recipient, recipients[1].name AS recipient_name,
            len(attachment_names) AS files
        FROM {rows}
        WHERE len(recipient_addresses) = 1 AND files > 0 AND at_free_mail(recipient_domains[1])
        """,
    ),
}

OF_ACTIVITY = {
    "successes": Summary(
        "deeds",
        f"""
        SELECT actor, ip, area, device, latitude, longitude, min(occurred_at) AS first_used,
            min(occurred_at, {LEARNING_SIGN_INS}) FILTER (is_signed_in) AS first_sign_ins
        FROM {{rows}} WHERE outcome = 'success' GROUP BY ALL
        """,
    ),
}

SUMMARIES = OF_MAIL | OF_ACTIVITY
