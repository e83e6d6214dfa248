from mailqueue.models.limits import Channel, Limits, Pace, Receiver, Stream
from mailqueue.models.mail import Attempt, Mail, Suppression
from mailqueue.models.tally import Tally

__all__ = [
    "Attempt",
    "Channel",
    "Limits",
    "Mail",
    "Pace",
    "Receiver",
    "Stream",
    "Suppression",
    "Tally",
]
