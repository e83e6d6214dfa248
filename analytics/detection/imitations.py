"""The view `imitating`: each new domain in a message that resembles ours or a partner's."""

from analytics.detection.history.mail import NEW_FOR_DAYS
from analytics.detection.lookalikes import Lookalikes
from analytics.query.events import Events
from core.domains import is_hosted, registrable_domain, to_unicode
from ingestion.store.tables import FLAG, TEXT
from tenants.models import own_domains

HOSTS_NAMED = """
    CREATE VIEW hosts_named AS
    SELECT event_id, occurred_at, direction, asks, unnest(
        [{host: from_domain, place: 'From'}]
        || [{host: host_of(address), place: 'Reply-To'} FOR address IN reply_to]
        || coalesce([{host: l.host, place: 'link'} FOR l IN links IF l.found_in = 'text'], []),
        max_depth := 2
    )
    FROM judged WHERE direction = 'inbound' OR (len(reply_to) > 0 AND NOT in_sent)
"""
PARTNERS = "SELECT party FROM parties WHERE partner_since IS NOT NULL AND NOT contains(party, '@')"
# These cannot be new, so the dear comparison with every partner is spared.
LONG_KNOWN = f"""
    SELECT domain FROM domains_seen, judged_span
    WHERE first_seen < since - INTERVAL {NEW_FOR_DAYS} DAY
"""
IMITATING = """
    CREATE TABLE imitating AS
    SELECT event_id, place, lookalikes.* EXCLUDE (host), seen.first_seen,
        standing(occurred_at, seen.first_seen, suspect.first_written) AS state
    FROM hosts_named JOIN lookalikes USING (host)
    LEFT JOIN domains_seen AS seen USING (domain)
    LEFT JOIN parties AS suspect ON suspect.party = domain
    LEFT JOIN parties AS genuine ON genuine.party = resembles
    WHERE (direction = 'inbound' OR (place = 'Reply-To' AND (is_deceptive OR asks)))
      AND (imitates_us OR genuine.partner_since < least(seen.first_seen, occurred_at))
      AND (
        state IN ('new', 'unknown') OR (
            state = 'established' AND imitates_us AND is_deceptive AND asks
            AND began_badly(seen.first_seen, seen.first_seen)
        )
      )
"""


def find_imitations(events: Events) -> None:
    if events.has("imitating"):
        return
    events.define(hosts_named=HOSTS_NAMED)
    ours, partners = Lookalikes(own_domains()), Lookalikes(events.column(PARTNERS))
    found = []
    hosts = "SELECT DISTINCT host FROM hosts_named WHERE host != '' AND NOT is_own(host)"
    long_known = set(events.column(LONG_KNOWN))
    for host in events.column(hosts):
        domain, of_us = registrable_domain(host), ours.check(host)
        of_partners = [] if of_us or domain in long_known else partners.all_for(host)
        for resemblance in [of_us] if of_us else (e for e in of_partners if not e.is_faint):
            shown = host if resemblance.resembles in host else domain
            if to_unicode(shown) != shown:
                shown = f"{to_unicode(shown)} ({shown})"
            found.append(
                {"host": host, "domain": domain, "shown": shown, **resemblance._asdict()}
                | {"is_hosted": is_hosted(domain), "imitates_us": bool(of_us)}
            )
    events.add_table(
        "lookalikes",
        found,
        **dict.fromkeys(("host", "domain", "shown", "resembles", "how"), TEXT),
        **dict.fromkeys(("is_deceptive", "is_faint", "is_hosted", "imitates_us"), FLAG),
    )
    events.define(imitating=IMITATING)
