import pytest

from ingestion.parsing.sensitive import account_hash
from tests.support.mail import KEY, message, parse

IBAN = "GB82WEST12345698765432"


def read(body, kind="plain", **more):
    return parse(message(body=body, Content_Type=f"text/{kind}; charset=utf-8", **more))


@pytest.mark.parametrize(
    "history",
    [
        "> Pay the invoice",
        "On Mon, 1 Jan 2024 at 09:00, Ann <ann@example.com>\nwrote:\n> Pay the invoice",
        "On Monday, Ann wrote:\nPay the invoice",
        "-----Original Message-----\nPay the invoice",
        "________________________________\nFrom: Ann\nSent: Monday\n\nPay the invoice",
        "---------- Forwarded message ---------\nPay the invoice",
        "От: Анна\nОтправлено: понедельник\n\nОплатите счёт",
        "пн, 1 янв. 2024 г. в 09:00, Анна <ann@example.com>:\n> Оплатите счёт",
    ],
)
def test_quoted_history_is_not_new_text(history):
    row = read(f"Thanks.\n\n{history}")
    assert (row["excerpt"], row["signals"]) == ("Thanks.", [])


def test_an_answer_below_the_quotation_is_new_text():
    assert read("On Monday, Ann wrote:\n> Well?\n\nYes.")["excerpt"] == "Yes."


def test_html_gives_what_a_reader_sees():
    row = read(
        "<style>p{}</style>"
        "<p>Wire <b>trans</b><span style='display: none'>junk</span>fer\n today</p>"
        "<div style='font-size:0'><p style='font-size:12px'>Bo</p></div>"
        "<i style='font-size:0'>x</i>"
        "<table><tr><td>a</td><td>b</td></table><blockquote type=cite>Gift cards</blockquote>",
        "html",
    )
    assert (row["excerpt"], row["signals"]) == ("Wire transfer today\nBo\na b", ["payment"])


@pytest.mark.parametrize(
    ("text", "signals"),
    [
        ("URGENT: keep this\nconfidential", ["secrecy", "urgency"]),
        ("A wi\u200bre trаnsfеr", ["payment"]),
        ("𝐆𝐢𝐟𝐭 cards", ["gift_card"]),
        ("Срочно оплатите по новым реквизитам", ["bank_change", "payment", "urgency"]),
        ("Сpoчнo", ["urgency"]),
        ("The insurgent repayments", []),
    ],
)
def test_wording(text, signals):
    assert read(text)["signals"] == signals


@pytest.mark.parametrize(
    ("text", "kind", "excerpt"),
    [
        ("Card 4111 1111 1111 1111 12 26.", "card", "Card •••• 1111 12 26."),
        ("378282246310005", "card", "•••• 0005"),
        ("To GB82 WEST 1234 5698 7654 32 today", "iban", "To GB82 •••• 5432 today"),
        ("Account no. 31926819", "account_number", "Account no. •••• 6819"),
        ("р/с 40702810900000012345", "account_number", "р/с •••• 2345"),
        ("Key " + "AKIA" + "A" * 16, "token", "Key [token removed]"),
        ("Password: hunter22 ok", "password", "Password: [password removed] ok"),
        ("-----BEGIN " + "RSA PRIVATE KEY-----\nabc", "private_key", "[private key removed]"),
    ],
)
def test_sensitive_text_is_masked(text, kind, excerpt):
    row = read(text)
    assert ([each["kind"] for each in row["sensitive"]], row["excerpt"]) == ([kind], excerpt)


@pytest.mark.parametrize(
    "text",
    [
        "4111 1111 1111 1112",
        "Order 9111111111111110",
        "GB83WEST12345698765432",
        "The password is secure",
    ],
)
def test_look_alike_numbers_are_left(text):
    assert (read(text)["sensitive"], read(text)["excerpt"]) == ([], text)


def test_an_account_has_one_hash_however_it_is_written_and_only_under_our_key():
    [finding] = read("gb82 west 1234 5698 7654 32")["sensitive"]
    assert finding["hash"] == account_hash(IBAN, KEY) != account_hash(IBAN, b"other")
    assert "12345698" not in str(read(IBAN))


def test_a_card_across_the_excerpt_s_end_is_masked_before_the_cut():
    assert "4111" not in read("x" * 988 + " 4111111111111111")["excerpt"]


def test_phone_numbers():
    assert read("Call +1 (555) 010-0199")["has_phone_number"]
    assert not read("Order 20240101")["has_phone_number"]
