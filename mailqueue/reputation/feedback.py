"""Recording a bounce or a complaint, whichever way it came."""

from enum import StrEnum

from django.db import transaction

from mailqueue import clock
from mailqueue.models import Mail, Suppression
from mailqueue.redaction import redact
from mailqueue.reputation.models import Feedback
from mailqueue.reputation.reports.findings import Finding, Kind
from mailqueue.reputation.reports.reader import Report
from mailqueue.reputation.signed_ids import find_mail

SUPPRESSING = {Kind.HARD, Kind.COMPLAINT}


class Outcome(StrEnum):
    RECORDED = "recorded"
    REPEAT = "repeat"
    NOT_OURS = "not ours"
    IGNORED = "ignored"


@transaction.atomic
def record(mail: Mail, finding: Finding) -> Outcome:
    """Only the first of a kind suppresses, so a repeat cannot undo an operator's removal."""
    if finding.kind is Kind.NONE:
        return Outcome.IGNORED
    feedback, is_new = Feedback.objects.get_or_create(
        mail=mail,
        kind=finding.kind.value,
        defaults={"at": clock.now(), "reason": redact(finding.reason)},
    )
    if is_new and finding.kind in SUPPRESSING:
        reason = f"{feedback}: {feedback.reason}".removesuffix(": ")
        # The address is the one in our row. The report's could be anyone's.
        Suppression.objects.get_or_create(
            address=mail.recipient.lower(), defaults={"reason": reason}
        )
    return Outcome.RECORDED if is_new else Outcome.REPEAT


def record_report(report: Report) -> list[Outcome]:
    """The outcome for each of its findings."""
    findings = report.findings
    if (mail := find_mail(report.text)) is None:
        return [
            Outcome.IGNORED if each.kind is Kind.NONE else Outcome.NOT_OURS for each in findings
        ]
    ours = _finding_for(mail, findings)
    return [record(mail, each) if each is ours else Outcome.IGNORED for each in findings]


def _finding_for(mail: Mail, findings: list[Finding]) -> Finding | None:
    """A forwarding address is reported under others. If those fared differently, it is alive."""
    if named := [each for each in findings if each.recipient == mail.recipient.lower()]:
        return next((each for each in named if each.kind is not Kind.NONE), None)
    return next((each for each in findings if each.kind is not Kind.HARD), findings[0])
