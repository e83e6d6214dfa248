"""Looks for thousands of indicators at once, with one join for each kind and table."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import NamedTuple

from analytics.console import mentions
from analytics.console.indicators import Indicator, Kind
from analytics.console.paging import DIGESTS, TIME_COLUMNS
from analytics.digests.searching import FILE_KEY_CHARACTERS
from analytics.query.events import Events, Row
from ingestion.store.tables import TEXT


class Place(NamedTuple):
    """Where a digest names one kind of indicator."""

    columns: str  # events that agree in these are counted together, which is most of them
    names: str  # the list of values that those columns name
    as_named: str = "sought"  # an indicator in the form of those values


ANY_HOST = "flatten([domains_above(host) FOR host IN hosts_of(hosts)])"
PLACES = {
    "emails": {
        Kind.ADDRESS: Place(
            "from_address, to_addresses, reply_addresses",
            "list_concat([from_address], items_of(to_addresses), items_of(reply_addresses))",
        ),
        Kind.DOMAIN: Place("hosts", ANY_HOST),
        Kind.LINK: Place("", "link_keys", "key_of(sought)"),
        Kind.FILE: Place(
            "",
            f"[file[:{FILE_KEY_CHARACTERS}] FOR file IN items_of(nullif(file_keys, ''))]",
            f"sought[:{FILE_KEY_CHARACTERS}]",
        ),
        Kind.IP: Place(
            "client_ip, hosts",
            r"[client_ip] || regexp_extract_all(hosts, '\.\[?([\d.]+|[\da-f:.]+)\]?\x00L', 1)",
        ),
    },
    "activity": {
        Kind.ADDRESS: Place(
            "actor, target, other_addresses", "[actor, target] || items_of(other_addresses)"
        ),
        Kind.DOMAIN: Place("hosts", ANY_HOST),
        Kind.IP: Place("ip", "[ip]"),
    },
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

    hits: dict[Indicator, Hit] = {}
    for kind, sought in wanted.items():
        values = [mentions.without_scheme(each.value) for each in sought]
        rows = [{"sought": value, "position": n} for n, value in enumerate(values)]
        events.add_table(f"sought_{kind}", rows, sought=TEXT, position="INTEGER")
        for table in PLACES:
            for row in _sightings(events, table, kind, since):
                indicator = sought[row["position"]]
                hit = hits.setdefault(indicator, Hit(indicator, row["first"], row["last"]))
                hit.first, hit.last = min(hit.first, row["first"]), max(hit.last, row["last"])
                hit.counts[table] = row["events"]
    return sorted(hits.values(), key=lambda hit: (hit.last, hit.indicator), reverse=True)


def _sightings(events: Events, table: str, kind: Kind, since: date) -> list[Row]:
    """For each that the table names, its position among those sought, how often and when."""
    if not (place := PLACES[table].get(kind)):
        return []
    time, rows = TIME_COLUMNS[table], f"{DIGESTS[table]} WHERE day >= $since"
    counted = f"SELECT *, 1 AS events, {time} AS first, {time} AS last FROM {rows}"
    if place.columns:
        counted = f"""
            SELECT {place.columns}, count(*) AS events, min({time}) AS first, max({time}) AS last
            FROM {rows} GROUP BY ALL
        """
    return events.rows(
        f"""
        SELECT position, sum(events) AS events, min(first) AS first, max(last) AS last
        FROM (SELECT *, unnest(list_distinct({place.names})) AS named FROM ({counted}))
        JOIN sought_{kind} ON named = {place.as_named} GROUP BY position
        """,
        since=since,
    )
