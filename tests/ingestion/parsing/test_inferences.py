import pytest

from ingestion.parsing.inferences import BRIEF_CHARACTERS, INFERENCES, LINK, LOCKED_FILE, PHONE
from ingestion.parsing.sentences import unmasked
from ingestion.parsing.vocabulary import vocabulary
from tests.support.mail import message, parse, with_files

CALL = "1-888-555-0199"
URL = "https://a.example/"
HURRIED = "Could you lend me $900? Please hurry."
RAR = ("a.rar", "application/octet-stream", b"Rar!\x1a\x07\x01\0")


def signals(body):
    return parse(message(body=body))["signals"]


@pytest.mark.parametrize(
    ("signal", "text"),
    [
        ("payroll", "My bank was hacked, so I opened another account. Is payday on the 5th?"),
        ("payroll", "Потерял карту. Когда аванс?"),
        ("payment_request", HURRIED),
        ("payment_request", "They like eBay cards. I'll refund you."),
        ("payment_request", "Можешь одолжить 40 тысяч? Срочно."),
        ("urgency", "Please pay the fee. Otherwise the goods will be held."),
        ("urgency", "Перечислите аванс. Иначе сделка сорвётся."),
        ("secrecy", "Please wire the deposit. Deal only with me."),
        ("payment", "Have you mailed the check?"),
        ("charge", f"Price: 640 USD. Didn't do this? {CALL}"),
        ("call_back", f"We'll bill you $299. Changed your mind? {CALL}"),
        ("charge", "Кредит на 300 000 ₽ одобрен. Не подавали заявку? 8 800 555-01-99"),
        ("credentials", f"Outlook is moving. Inactive users are removed. {URL}"),
        ("disguised", "Could you lend me $900? Please hu\u200brry."),
    ],
)
def test_cues_that_agree_give_a_signal(signal, text):
    assert signal in signals(text)


@pytest.mark.parametrize(
    ("signal", "text"),
    [
        ("payment_request", "Could you lend me $900?"),
        ("payment_request", HURRIED + " And so on." * (BRIEF_CHARACTERS // 10)),
        ("payroll", "I ran payroll for a new bank. My CV is attached."),
        ("urgency", "Please pay within 30 days. Otherwise the goods will be held."),
        ("urgency", "Please pay the invoice. We pride ourselves on fast delivery."),
        ("urgency", "Оплатите счёт. Склад работает до 18:00."),
        ("payment", "It was worth the money."),
        ("charge", f"It costs $45. If you need to cancel, text {CALL}"),
        ("charge", "Price: 640 USD. Didn't do this?"),
        ("credentials", "Outlook is moving. Inactive users are removed."),
        ("password_given", "Password Qwerty1"),
    ],
    ids=lambda value: value[:40],
)
def test_too_few_cues_or_signs_of_honest_mail_give_none(signal, text):
    assert signal not in signals(text)


def test_signs_of_honest_mail_do_not_cancel_plain_wording():
    text = "Please wire the funds urgently. Unsubscribe. Payment terms: net 30."
    assert signals(text) == ["payment", "payment_request", "urgency"]


@pytest.mark.parametrize(
    ("text", "is_given"),
    [
        ("Password Qwerty1", True),
        ("Use 8842 to open it", True),
        ("Для распаковки введите 5510", True),
        ("It has a password. I'll text the password to you.", False),
        ("Архив с паролем. Пароль сообщу по телефону.", False),
        ("The code is in the archive", False),
    ],
)
def test_beside_a_locked_file_a_hint_is_a_password(text, is_given):
    assert ("password_given" in parse(with_files(RAR, body=text))["signals"]) == is_given


def test_inferences_use_every_cue_and_nothing_unknown():
    known = vocabulary(unmasked)
    listed = {each.signal for some in known.signals.by_rarest_step.values() for each in some}
    used = {name for each in INFERENCES for name in "|".join(each.needs + each.unless).split("|")}
    assert used - listed - {LINK, LOCKED_FILE, PHONE} == set(known.cues)
