"""Looks for thousands of indicators at once, with one join for each kind and table."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date, datetime

from analytics.console import mentions
from analytics.console.indicators import Indicator, Kind
from analytics.console.paging import TIME_COLUMNS
from analytics.query.events import Events, Row
from ingestion.store.tables import TEXT

# For each kind, the list of the values that an event names.
IN_MAIL = {
    Kind.ADDRESS: "list_concat([from_address], recipient_addresses, reply_to)",
    Kind.LINK: mentions.BARE_LINKS,
    Kind.FILE: "[file.sha256 FOR file IN attachments]",
    Kind.IP: "list_concat([client_ip], [trim(host, '[]') FOR host IN link_domains])",
}
IN_ACTIVITY = {
    Kind.ADDRESS: mentions.ACTIVITY_ADDRESSES,
    Kind.DOMAIN: mentions.ACTIVITY_HOSTS,
    Kind.IP: "[ip]",
}


@dataclass
class Hit:
    indicator: Indicator
    first: datetime
    last: datetime
    counts: dict[str, int] = field(default_factory=dict)  # by table


def sweep_for(events: Events, indicators: list[Indicator], since: date) -> list[Hit]:
    """Those that were seen, the most recent first."""
    wanted: dict[Kind, list[Indicator]] = defaultdict(list)
    for indicator in indicators:
        wanted[indicator.kind].append(indicator)

    # Links are slow to read, and their domains are not. Most lists name none that we have.
    linked: set[str | None] = set()
    if wanted[Kind.LINK] or wanted[Kind.DOMAIN]:
        linked = set(_distinct(events, "emails", "link_domains", since))
    wanted[Kind.LINK] = [each for each in wanted[Kind.LINK] if mentions.link_domain(each) in linked]
    below = {mentions.link_domain(each) for each in wanted[Kind.DOMAIN] if _is_subdomain(each)}
    link_hosts = mentions.LINK_HOSTS if below & linked else "link_domains"
    hosts = f"list_concat([from_domain], recipient_domains, {mentions.REPLY_HOSTS}, {link_hosts})"

    hits: dict[Indicator, Hit] = {}
    for table, lists in {"emails": IN_MAIL | {Kind.DOMAIN: hosts}, "activity": IN_ACTIVITY}.items():
        for kind, names in lists.items():
            for row in _sightings(events, table, names, wanted[kind], since):
                indicator = wanted[kind][row["position"]]
                hit = hits.setdefault(indicator, Hit(indicator, row["first"], row["last"]))
                hit.first, hit.last = min(hit.first, row["first"]), max(hit.last, row["last"])
                hit.counts[table] = row["events"]
    return sorted(hits.values(), key=lambda hit: (hit.last, hit.indicator), reverse=True)


def _is_subdomain(domain: Indicator) -> bool:
    return mentions.link_domain(domain) != domain.value


def _distinct(events: Events, table: str, names: str, since: date) -> list[str]:
    sql = f"SELECT DISTINCT unnest({names}) FROM {table} WHERE {TIME_COLUMNS[table]} >= $since"
    return list(filter(None, events.column(sql, since=since)))


def _sightings(
    events: Events, table: str, names: str, wanted: list[Indicator], since: date
) -> list[Row]:
    """For each of `wanted` that the table names, its position there, how often and when."""
    if not wanted:
        return []
    kind, time = wanted[0].kind, TIME_COLUMNS[table]
    sought = [(mentions.without_scheme(each.value), n) for n, each in enumerate(wanted)]
    if kind is Kind.DOMAIN:
        sought = _hosts_under(dict(sought), _distinct(events, table, names, since))
    if not sought:
        return []
    rows = [{"named": name, "position": position} for name, position in sought]
    events.add_table(lookup := f"sought_{kind}_in_{table}", rows, named=TEXT, position="INTEGER")
    return events.rows(
        f"""
        SELECT position, count(DISTINCT id_hash) AS events,
            min(moment) AS first, max(moment) AS last
        FROM (
            SELECT id_hash, {time} AS moment, unnest({names}) AS named
            FROM {table} WHERE {time} >= $since
        )
        JOIN {lookup} USING (named) GROUP BY position
        """,
        since=since,
    )


def _hosts_under(domains: dict[str, int], hosts: list[str]) -> list[tuple[str, int]]:
    found = []
    for host in hosts:
        above = host
        while above:
            if above in domains:
                found.append((host, domains[above]))
            above = above.partition(".")[2]
    return found
