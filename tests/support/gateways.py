"""Links as gateways rewrite them."""

import base64
import re
import string
from urllib.parse import quote

RUN_LENGTHS = string.ascii_uppercase + string.ascii_lowercase + string.digits + "-_"


def safe_links(url):
    return f"https://eur01.safelinks.protection.outlook.com/?url={quote(url, safe='')}&data=05%7C1"


def google(url):
    return f"https://www.google.com/url?sa=t&q={quote(url, safe='')}&usg=1"


def proofpoint_1(url):
    return f"https://urldefense.proofpoint.com/v1/url?u={quote(url)}&k=1"


def proofpoint_2(url):
    escaped = quote(url).replace("-", "%2D").replace("_", "%5F")
    written = escaped.replace("%", "-").replace("/", "_")
    return f"https://urldefense.proofpoint.com/v2/url?u={written}&d=1"


def proofpoint_3(url):
    """Awkward characters move to the end, and stars mark where they were."""
    removed = []

    def mark(run):
        removed.append(run[0])
        return b"*" if len(run[0]) == 1 else b"**" + RUN_LENGTHS[len(run[0]) - 2].encode()

    marked = re.sub(rb"[^\w:/?=&.!$-]{1,65}", mark, url.encode()).decode()
    moved = base64.urlsafe_b64encode(b"".join(removed)).decode().rstrip("=")
    return f"https://urldefense.com/v3/__{marked}__;{moved}!!key$"


WRAPPERS = (
    ("safelinks", safe_links),
    ("google", google),
    ("proofpoint", proofpoint_1),
    ("proofpoint", proofpoint_2),
    ("proofpoint", proofpoint_3),
)
