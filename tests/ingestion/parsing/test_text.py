import pytest

from tests.support.mail import message, parse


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
    assert (row["excerpt"], row["signals"]) == (
        "Wire transfer today\nBo\na b",
        ["payment", "payment_request", "urgency"],
    )
