import logging
import re

_TOKEN_IN_PATH = re.compile(
    r"(/(?:invitation|setup|inbox|password-reset|unsubscribe|signup/\w+)/)[^\s\"']+"
)


class HideTokens(logging.Filter):
    """Django's log lines quote the request's path, and the path of a link is its secret."""

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name.startswith("django."):
            record.msg, record.args = _TOKEN_IN_PATH.sub(r"\1…", record.getMessage()), None
        return True
