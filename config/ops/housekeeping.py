from core import caps, heartbeats
from mailqueue import controls
from mailqueue.tasks import keep_tasks_waiting
from tenants.signup.registration import forget_unconfirmed


def tidy_mail_and_signups() -> None:
    keep_tasks_waiting()  # in case the mail cluster's own chain has broken
    controls.prune()
    forget_unconfirmed()
    caps.forget_old()
    heartbeats.forget_old()
