from analytics.detection.rule import Rule

RULE = Rule(
    name="own_domain_spoof",
    version=1,
    title="Own domain forged",
    attack_id="T1684.002",
    needs="own domains, and verdicts from a trusted server (--trust)",
    advice="If the source is a service that you use, have it sign with DKIM or add it to your SPF "
    "record. Otherwise warn the recipients, and move your DMARC policy to reject.",
    thresholds={"days_to_know_a_list": 7},
    sql="""
        WITH forged AS (
            SELECT *,
                coalesce(vouching_domains[1], client_ip, spf_domain, 'an unknown server') AS relay,
                coalesce(split_part(list_address, '@', -1), list_id) AS host,
                -- Anyone can write list headers, so the list's own domain must vouch for them.
                list_id IS NOT NULL AND list_bool_or([
                    ends_with('.' || host, '.' || domain) FOR domain IN vouching_domains
                ]) IS true AS is_through_list,
                has_calendar AND list_bool_or([
                    ends_with('.' || split_part(sender_address, '@', -1), '.' || domain)
                    FOR domain IN vouching_domains
                ]) IS true AS is_forwarded_invitation
            FROM judged
            WHERE direction = 'inbound' AND is_own(from_domain)
              AND (authenticated IS false OR compauth_reason IN ('010', '601'))
        ),
        known_lists AS (
            SELECT list_id, domain, min(received_at) AS first_seen
            FROM (
                SELECT list_id, unnest(vouching_domains) AS domain, received_at FROM emails
                WHERE list_id IS NOT NULL AND NOT is_own(from_domain)
            )
            GROUP BY ALL
        )
        SELECT event_id, occurred_at, snapshot,
            targets AS people,
            from_address || ' ' || relay AS campaign,
            CASE
                WHEN folder = 'spam' THEN 'low'
                WHEN (is_through_list OR is_forwarded_invitation) AND NOT asks THEN 'low'
                ELSE 'high'
            END AS severity,
            format('Mail from outside claims to be {}', from_address) AS title,
            [
                format(
                    'From names our domain {}, but the message came through {} and {} did not '
                    || 'vouch for it.', from_domain, relay, from_domain
                ),
                format(
                    'Verdicts from {}: {}.', auth_source, concat_ws(
                        ', ', 'SPF ' || spf || coalesce(' for ' || spf_domain, ''), 'DKIM ' || dkim,
                        'DMARC ' || dmarc, 'compauth ' || compauth || ' (' || compauth_reason || ')'
                    )
                ),
                'Replies go to ' || nullif(reply_to[1], from_address) || '.',
                CASE WHEN is_through_list THEN 'It may be a post to ' || list_id || '.' END,
                CASE WHEN is_forwarded_invitation THEN 'It may be a forwarded invitation.' END,
                CASE WHEN folder = 'spam' THEN 'It was filed as spam.' END,
                wording_reason(phrases)
            ] AS reasons
        FROM forged
        WHERE NOT is_through_list OR NOT EXISTS (
            FROM known_lists
            WHERE known_lists.list_id = forged.list_id AND domain IN forged.vouching_domains
              AND ends_with('.' || forged.host, '.' || domain)
              AND first_seen < occurred_at - to_days($days_to_know_a_list)
        )
    """,
)
