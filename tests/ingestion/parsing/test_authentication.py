import pytest

from tests.support.mail import message, parse, verdicts

SENDER = "ann@supplier.example"


def judged(*headers, trust="google", sender=SENDER, **more):
    results = "".join(f"Authentication-Results: {header}\n" for header in headers)
    return parse(results.encode() + message(sender, **more), trust=trust)


def summary(row):
    return row["spf"], row["dkim"], row["dmarc"], row["authenticated"]


def test_google_s_form():
    row = judged(
        "mx.google.com;\n dkim=fail header.i=@list.example;"
        " dkim=pass header.i=@mail.supplier.example header.s=k1;"
        " spf=pass (google.com: domain of x designates 192.0.2.1) smtp.mailfrom=x@esp.example",
        Received="from [203.0.113.9] (mail.esp.example. [192.0.2.1]) by mx.google.com with ESMTPS",
    )
    assert summary(row) == ("pass", "pass", None, True)
    assert row["dkim_signatures"] == [
        {"result": "fail", "domain": "list.example"},
        {"result": "pass", "domain": "mail.supplier.example"},
    ]
    assert (row["vouching_domains"], row["client_ip"]) == (
        ["supplier.example", "esp.example"],
        "192.0.2.1",
    )


@pytest.mark.parametrize("server", ["", "mx.microsoft.com 1; "])
def test_microsoft_s_form(server):
    row = judged(
        f"{server}spf=none (sender IP is 192.0.2.1) smtp.mailfrom= smtp.helo=a.example;"
        " northwind.example; dkim=none (message not signed) header.d=none;northwind.example;"
        " dmarc=none action=none header.from=supplier.example;compauth=fail reason=001",
        trust="microsoft",
        X_Forefront_Antispam_Report="CIP:192.0.2.1;CTRY:;SFV:SPM;CAT:SPOOF;",
        X_MS_Exchange_Organization_AuthAs="Anonymous",
    )
    assert summary(row) == ("none", "none", "none", False)
    assert (row["spf_domain"], row["compauth"], row["compauth_reason"]) == (
        "a.example",
        "fail",
        "001",
    )
    assert (row["client_ip"], row["provider_category"], row["provider_origin"]) == (
        "192.0.2.1",
        "SPOOF",
        "anonymous",
    )


def test_only_the_topmost_header_of_the_trusted_server_counts():
    row = judged(
        "other.example; dmarc=pass", "mx.google.com; spf=fail", verdicts("supplier.example")
    )
    assert summary(row) == ("fail", None, None, False)


@pytest.mark.parametrize("trust", [None, "microsoft", "gateway.example", "google.com"])
def test_another_server_s_verdicts_are_unknown(trust):
    row = judged(verdicts("supplier.example"), trust=trust)
    assert (*summary(row), row["auth_source"]) == (None,) * 5


def test_exchange_s_headers_count_only_on_exchange_s_mail():
    assert judged(X_MS_Exchange_Organization_AuthAs="Internal")["provider_origin"] is None


@pytest.mark.parametrize(
    "planted",
    [
        "spf=fail (domain of (nested; dmarc=pass) x; dmarc=pass) smtp.mailfrom=x@evil.example",
        'spf=fail smtp.mailfrom="x; dmarc=pass y"@evil.example',
        "spf=fail smtp.mailfrom=dmarc=pass@evil.example",
        r"spf=fail (a \); dmarc=pass) smtp.mailfrom=x@evil.example",
    ],
)
def test_the_sender_s_text_inside_a_genuine_header_is_no_verdict(planted):
    assert summary(judged(f"mx.google.com; {planted}; dmarc=fail")) == ("fail", None, "fail", False)


@pytest.mark.parametrize(
    ("results", "authenticated"),
    [
        ("spf=pass smtp.mailfrom=x@evil.example; dkim=pass header.d=evil.example", False),
        ("spf=pass smtp.mailfrom=x@evil.example; dmarc=pass header.from=evil.example", False),
        ("spf=pass smtp.mailfrom=x@bounces.supplier.example", True),
        ("dkim=pass header.d=list.example", None),
        ("spf=temperror smtp.mailfrom=x@supplier.example", None),
        ("spf=fail; dkim=temperror header.i=@evil.example", False),
        ("none", None),
    ],
)
def test_a_pass_counts_only_for_the_domain_in_from(results, authenticated):
    assert judged(f"mx.google.com; {results}")["authenticated"] is authenticated


GROUP = {
    "Mailing_list": "list billing@northwind.example; contact billing+owners@northwind.example",
    "X_Original_From": f"Ann <{SENDER}>",
    "X_Original_Authentication_Results": verdicts("supplier.example", "fail"),
}


def test_the_sender_behind_our_google_group():
    row = judged(
        verdicts("northwind.example"), sender="Ann via Billing <billing@northwind.example>", **GROUP
    )
    assert (row["from_address"], row["via_group"]) == (SENDER, "billing@northwind.example")
    assert row["dmarc"] == "fail"


@pytest.mark.parametrize(
    ("domain", "result"), [("northwind.example", "fail"), ("evil.example", "pass")]
)
def test_group_headers_on_other_mail_are_ignored(domain, result):
    headers = GROUP | {"Mailing_list": f"list billing@{domain}"}
    row = judged(verdicts(domain, result), sender=f"billing@{domain}", **headers)
    assert (row["from_address"], row["via_group"]) == (f"billing@{domain}", None)


@pytest.mark.parametrize(("arc", "sealer"), [("pass", "relay.example"), ("fail", None)])
def test_a_seal_counts_only_if_our_server_checked_it(arc, sealer):
    assert (
        judged(f"mx.google.com; arc={arc}", ARC_Seal="i=2; d=Relay.example; cv=pass")["arc_sealer"]
        == sealer
    )
