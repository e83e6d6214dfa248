"""Cards, bank accounts and secrets in text. Only masked forms and keyed hashes leave here."""

import hmac
import re
from collections.abc import Iterator
from typing import NamedTuple

BANK_ACCOUNT_KINDS = ("iban", "account_number")

_IBAN_COUNTRIES = {
    15: "NO", 16: "BE", 18: "DK FI FK FO GL NL SD", 19: "MK SI", 20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV", 22: "BG BH CR DE GB GE IE ME RS VA", 23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG", 25: "LY PT ST", 26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM", 28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA", 30: "JO KW MU YE", 31: "MT SC", 32: "LC", 33: "RU",
}  # fmt: skip
_IBAN_LENGTHS = {
    code: length for length, codes in _IBAN_COUNTRIES.items() for code in codes.split()
}

_GAP = "[ \xa0-]"
_LONG_NUMBER = re.compile(rf"[0-9](?:{_GAP}?[0-9]){{5,}}")
_IBAN_START = re.compile(rf"\b[A-Za-z]{{2}}[0-9]{{2}}(?=((?:(?:{_GAP}|\n)?[A-Za-z0-9]){{11,30}}))")
_CARD_LAYOUT = re.compile(
    rf"\d{{13,19}}(?!\d)|\d{{4}}(?:{_GAP}\d{{4}}){{3}}(?!\d)|\d{{4}}{_GAP}\d{{6}}{_GAP}\d{{4,5}}(?!\d)"
)
_CARD_ISSUERS = re.compile(
    r"4\d{12}(?:\d{3}){0,2}|(?:5[1-5]|2[2-7]|35)\d{14}|3[47]\d{13}|3[068]\d{12}|6[0245]\d{14,17}"
)
_ACCOUNT_LABEL = re.compile(
    r"(?:\b(?:account|acct|a/c)\.?(?: ?(?:number|no\.?|#))?(?: is)?"
    r"|\bр/с\w*|\bсч[её]т\w*)[\s:#№]*\Z",
    re.IGNORECASE,
)
_SECRETS = {
    "private_key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[^-]{0,10}-----"
    r"(?s:.*?)(?:-----END [^\n]*|\Z)",
    "token": r"(?:AKIA|ASIA)[A-Z0-9]{16}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
    r"|xox[abprs]-[\w-]{10,}|[sr]k_live_\w{16,}|sk-(?:proj-|ant-)[\w-]{20,}|AIza[\w-]{35}"
    r"|SG\.[\w-]{20,}\.[\w-]{20,}|eyJ[\w-]{10,2000}+\.eyJ[\w-]{10,}+\.[\w-]{10,}",
}
_SECRET_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _SECRETS.items()}
_PASSWORD = re.compile(
    r"(?:[Pp]ass(?:word|code|phrase)|PASSWORD|[Пп]ароль|[Pp]wd|[Ss]ecret"
    r"|(?:API|api)[ _-]?(?:[Kk]ey|KEY))"
    r"(?:(?: is)? ?[:=]\s{0,4}(\S{3,})| is (?=[^\s\d]{0,40}\d)(\S{4,}))"
)
URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,100}+:)([^\s/@]{1,200}+)(?=@)")
_PHONE = re.compile(
    r"\+\d[\d ().-]{8,18}\d|\(\d{3}\) ?\d{3}[ .-]\d\d[ -]?\d\d|\b\d{3}[.-]\d{3}[.-]\d{4}\b"
)


class Finding(NamedTuple):
    start: int
    end: int
    kind: str
    value: str

    @property
    def masked(self) -> str:
        if self.kind == "iban":
            return f"{self.value[:4]} •••• {self.value[-4:]}"
        if self.kind in ("card", "account_number"):
            return f"•••• {self.value[-4:]}"
        return f"[{self.kind.replace('_', ' ')} removed]"


def find_sensitive(text: str) -> list[Finding]:
    """In order of position. Where two overlap, the earlier and longer one stands."""
    kept: list[Finding] = []
    found = [*_secrets(text), *_ibans(text), *_numbers(text)]
    for finding in sorted(found, key=lambda finding: (finding.start, -finding.end)):
        if not kept or finding.start >= kept[-1].end:
            kept.append(finding)
    return kept


def mask(text: str, findings: list[Finding]) -> str:
    pieces: list[str] = []
    position = 0
    for finding in findings:
        pieces += text[position : finding.start], finding.masked
        position = finding.end
    return "".join(pieces) + text[position:]


def account_hash(number: str, key: bytes) -> str:
    return hmac.digest(key, _compact(number).encode(), "sha256").hex()[:32]


def has_phone_number(text: str) -> bool:
    return _PHONE.search(text) is not None


def _secrets(text: str) -> Iterator[Finding]:
    for kind, pattern in _SECRET_PATTERNS.items():
        for found in pattern.finditer(text):
            yield Finding(*found.span(), kind, "")
    for found in (*_PASSWORD.finditer(text), *URL_PASSWORD.finditer(text)):
        yield Finding(*found.span(found.lastindex or 0), "password", "")


def _ibans(text: str) -> Iterator[Finding]:
    for found in _IBAN_START.finditer(text):
        length = _IBAN_LENGTHS.get(found[0][:2].upper())
        written = found[0] + found[1]
        iban = _compact(written)[:length]
        if len(iban) == length and _mod_97(iban) == 1:
            positions = [index for index, character in enumerate(written) if character.isalnum()]
            yield Finding(found.start(), found.start() + positions[length - 1] + 1, "iban", iban)


def _numbers(text: str) -> Iterator[Finding]:
    for run in _LONG_NUMBER.finditer(text):
        cards = list(_cards(text, *run.span()))
        yield from cards
        is_labelled = _ACCOUNT_LABEL.search(text, max(0, run.start() - 30), run.start())
        if is_labelled and not cards and len(digits := _compact(run[0])) <= 20:
            yield Finding(*run.span(), "account_number", digits)


def _cards(text: str, start: int, end: int) -> Iterator[Finding]:
    """A run of digits may hold an expiry date or a second card beside the first."""
    for position in range(start, end - 12):
        starts_a_group = position == 0 or not text[position - 1].isalnum()
        if starts_a_group and (found := _CARD_LAYOUT.match(text, position, end)):
            digits = _compact(found[0])
            if _CARD_ISSUERS.fullmatch(digits) and _passes_luhn(digits):
                yield Finding(*found.span(), "card", digits)


def _compact(number: str) -> str:
    return "".join(filter(str.isalnum, number)).upper()


def _mod_97(iban: str) -> int:
    return int("".join(str(int(character, 36)) for character in iban[4:] + iban[:4])) % 97


def _passes_luhn(digits: str) -> bool:
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (sum(doubled) + sum(map(int, digits[::-2]))) % 10 == 0
