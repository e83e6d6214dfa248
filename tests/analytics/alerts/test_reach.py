from datetime import timedelta

from analytics.alerts.models import Alert, Severity
from analytics.alerts.reach import reach_of
from tests.support.detection import only_rules
from tests.support.factories import PersonFactory
from tests.support.mail import START, message, store, verdicts
from tests.support.vendors import PAT, SAM, ago, rows

CROOK = "crook@else.example"


def ours(name):
    return f"{name}@northwind.example"


def takeover(name, day, verdict="", **snapshot):
    at, key = START + timedelta(day), f"{name} {day}"
    found = {"rule": "takeover_chain", "severity": Severity.HIGH, "reasons": []}
    found["people"] = [ours(name)]
    alert = Alert.objects.create(
        **found, campaign=key, events=1, first_at=at, last_at=at, verdict=verdict
    )
    snapshot = {"actor": ours(name)} | snapshot
    alert.evidence.create(**found, rule_version=1, event_id=key, occurred_at=at, snapshot=snapshot)
    return alert


def test_who_got_it_who_answered_and_whose_account_was_attacked(tenant):
    PersonFactory(email=ours("ava"), aliases=[ours("sales")])
    to = ", ".join([*map(ours, ("sales", "ben", "cy", "di", "unread")), "bystander@other.example"])
    lure = message(CROOK, to, Message_ID="<lure@x>", Reply_To="box@drop.example")
    [first, *_] = (store(lure, mailbox=ours(n))[0] for n in ("ava", "ben", "cy", "di", "bcc"))

    def writes(name, to, day=1, **headers):
        store(message(ours(name), to, day=day, **headers), mailbox=ours(name), in_sent=True)

    writes("ava", ours("ben"), References="<lure@x>")
    writes("ava", "box@drop.example", day=2, In_Reply_To="<lure@x>")
    writes("ben", ours("cy"), References="<earlier@x> <lure@x>")
    writes("cy", CROOK)
    writes("di", CROOK, In_Reply_To="<lure@x>", Auto_Submitted="auto-replied")
    writes("bcc", CROOK, day=-1)
    forged = verdicts("northwind.example", "fail")
    store(message(ours("di"), CROOK, day=1, In_Reply_To="<lure@x>", Authentication_Results=forged))
    attack, undated = takeover("cy", 2), takeover("bcc", 2, raw_action="found")
    takeover("cy", 1, raw_action="found")
    takeover("ava", -2)
    takeover("ben", 40)
    takeover("di", 2, verdict="false_alarm")
    takeover("di", 3, outcome="failure")
    takeover("di", 4, actor=ours("who-phished-her"))

    reach = reach_of([first["id"]])
    assert [(r.address, r.answer and r.answer.deed.label, r.attack) for r in reach.recipients] == [
        (ours("cy"), "Wrote to the sender", attack),
        (ours("ava"), "Replied", None),
        (ours("bcc"), None, undated),
        (ours("ben"), "Passed it on", None),
        (ours("di"), None, None),
        (ours("unread"), None, None),
    ]
    assert (reach.answered, reach.attacked) == (2, 1)
    assert (reach.message_ids, reach.outside_senders) == (["lure@x"], ["box@drop.example", CROOK])
    assert reach_of(["0" * 32]) is None


def test_mail_from_our_own_account_reaches_outsiders_too(tenant):
    [sent] = store(message(PAT, "buyer@customer.example", Message_ID="<p@x>"), in_sent=True)
    store(message("buyer@customer.example", PAT, day=1, In_Reply_To="<p@x>"))
    [buyer] = reach_of([sent["id"]]).recipients
    assert (buyer.is_outside, buyer.answer.deed.label) == (True, "Replied")


def test_a_mailbox_named_after_a_folder_is_its_only_addressee(tenant):
    [row] = store(message(CROOK, PAT), mailbox="example-p")
    store(message(PAT, CROOK, day=1), mailbox="example-p", in_sent=True)
    [pat] = reach_of([row["id"]]).recipients
    assert (pat.address, pat.has_answered) == (PAT, True)


def test_one_answers_only_the_mail_that_one_got(tenant):
    [pat_s] = store(message(CROOK, PAT))
    [sam_s] = store(message("other@else.example", SAM, day=40), mailbox=SAM)
    store(message(PAT, "other@else.example", day=1), message(PAT, CROOK, day=45), in_sent=True)
    assert reach_of([pat_s["id"], sam_s["id"]]).answered == 0


def test_where_each_copy_is_now(tenant, google):
    raw = message(CROOK, f"{PAT}, {SAM}")
    copies = {to: google.world.deliver(to, raw, "inbox", ago(hours=1)) for to in (PAT, SAM)}
    only_rules()
    google.sync()
    google.world.move(PAT, copies[PAT], "spam")
    google.world.move(SAM, copies[SAM], None)
    google.sync()
    reach = reach_of(rows("SELECT id FROM emails")[0])
    assert [each.places for each in reach.recipients] == [["spam"], ["deleted"]]
