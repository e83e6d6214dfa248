import base64
import hashlib
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from ingestion.parsing import limits
from ingestion.store.tables import EMAILS
from tests.support.files import zipped
from tests.support.mail import message, parse, with_files

PDF = b"%PDF-1.7\n\r\n\0binary"


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def multipart(*parts, boundary="b"):
    head = message(body="", Content_Type=f"multipart/mixed; boundary={boundary}")
    delimiter = f"\n--{boundary}".encode()
    return head + b"".join(delimiter + b"\n" + part for part in parts) + delimiter + b"--\n"


def test_the_row_has_the_store_s_columns():
    assert set(parse(message())) - {"excerpt"} == set(EMAILS.columns) - {"batch"}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (PDF, {"sniffed_type": "application/pdf", "encrypted": False}),
        (
            b"MZ\x90\0" + bytes(80),
            {"sniffed_type": "application/vnd.microsoft.portable-executable"},
        ),
        (bytes(0x8001) + b"CD001", {"sniffed_type": "application/x-iso9660-image"}),
        (b"<svg onload='x()'/>", {"sniffed_type": "image/svg+xml", "has_script": True}),
        (b"<html><p>Hi", {"sniffed_type": "text/html", "has_script": False}),
        (zipped({"a/run.js": b""}), {"sniffed_type": "application/zip", "members": ["a/run.js"]}),
        (zipped({"[Content_Types].xml": b"", "xl/vbaProject.bin": b""}), {"has_macros": True}),
        (b"PK\x03\x04 cut short", {"sniffed_type": "application/zip", "encrypted": None}),
    ],
    ids=range(8),
)
def test_an_attachment_is_known_by_its_bytes(content, expected):
    [file] = parse(with_files(("Счёт №1.pdf", "application/pdf", content)))["attachments"]
    basics = {"name": "Счёт №1.pdf", "declared_type": "application/pdf", "size": len(content)}
    assert file == file | basics | {"sha256": sha256(content)} | expected


def test_a_locked_zip():
    locked = re.sub(
        rb"(?s)(PK\x01\x02.{4}).", lambda entry: entry[1] + b"\x01", zipped({"a": b"b"})
    )
    assert parse(with_files(("a.zip", "application/zip", locked)))["attachments"][0]["encrypted"]


# The second part sends the whole message to the standard library, which must agree.
@pytest.mark.parametrize("other", [b"\nText", b"Content-Transfer-Encoding: unheard-of\n\nText"])
def test_an_attached_message_is_opened(other):
    inner = with_files(("in.pdf", "application/pdf", PDF), body="Urgent https://in.example/")
    row = parse(multipart(b"Content-Type: message/rfc822\n\n" + inner, other))
    assert [
        (each["name"], each["sha256"], each["in_attached_message"]) for each in row["attachments"]
    ] == [
        (None, sha256(inner), False),
        ("in.pdf", sha256(PDF), True),
    ]
    assert [(each["domain"], each["found_in"]) for each in row["links"]] == [
        ("in.example", "attached_message")
    ]
    assert (row["excerpt"], row["signals"], row["defects"]) == ("Text", [], [])


@pytest.mark.parametrize(
    ("encoding", "encoded", "content"),
    [
        (b"quoted-printable", b"%PDF=00\nend=0A", b"%PDF\0\r\nend\n"),
        (b"x-uuencode", b"begin 644 a\n#86)C\n`\nend", b"abc"),
        (b"binary", PDF, PDF),
    ],
)
def test_other_transfer_encodings(encoding, encoded, content):
    part = b"Content-Type: application/pdf\nContent-Transfer-Encoding: " + encoding + b"\n\nFILE"
    raw = multipart(part).replace(b"\n", b"\r\n").replace(b"FILE", encoded)
    assert parse(raw)["attachments"][0]["sha256"] == sha256(content)


def test_an_unencoded_file_name():
    part = 'Content-Type: application/pdf; name="Счёт на оплату.pdf"\n\nx'.encode("koi8-r")
    assert parse(multipart(part))["attachment_names"] == ["Счёт на оплату.pdf"]


def test_a_logo_is_inline():
    row = parse(multipart(b"Content-Type: image/png; name=logo.png\nContent-ID: <1>\n\nx"))
    assert (row["attachments"][0]["inline"], row["attachment_names"]) == (True, [])


def test_broken_base64_keeps_what_can_be_read():
    part = b"Content-Transfer-Encoding: base64\n\n" + base64.b64encode(b"Hello there!") + b"*!QQ"
    row = parse(multipart(part))
    assert (row["excerpt"][:12], row["defects"]) == ("Hello there!", ["broken_encoding"])


def test_a_boundary_that_never_comes():
    row = parse(message(body="Only text", Content_Type="multipart/mixed; boundary=x"))
    assert (row["excerpt"], row["defects"]) == ("Only text", ["broken_mime"])


def nested(depth, kind):
    level = (
        "Content-Type: multipart/mixed; boundary=b{0}x\n\n--b{0}x\n"
        if kind == "multipart"
        else "Content-Type: message/rfc822\n\n"
    )
    return (
        b"From: a@example.com\nSubject: Hello\n"
        + "".join(map(level.format, range(depth))).encode()
        + b"\nCore"
    )


@pytest.mark.parametrize(
    ("build", "defect"),
    [
        (lambda: nested(100, "multipart"), "mime_too_deep"),
        (lambda: nested(5000, "multipart"), "mime_too_deep"),
        (lambda: nested(5000, "message"), "mime_too_deep"),
        (lambda: multipart(*[b"\nx"] * 60_000), "too_many_parts"),
        (
            lambda: message(body=" ".join(f"http://a.example/{n}" for n in range(1500))),
            "too_many_links",
        ),
        (lambda: message(body="<div>" * 40_000, Content_Type="text/html"), "text_too_long"),
        (lambda: message(X_Padding="x" * 2 * limits.HEADER_BYTES), "header_too_large"),
    ],
)
def test_past_a_limit_the_headers_are_kept(build, defect):
    row = parse(build())
    assert defect in row["defects"]
    assert row["subject"] == "Hello"


def test_deep_nesting_within_the_limit_is_read():
    assert parse(nested(limits.MIME_DEPTH, "multipart"))["excerpt"] == "Core"


def test_past_the_size_limit_the_body_is_unknown_rather_than_empty():
    row = parse(message(), full_size=limits.MESSAGE_BYTES + 1)
    assert (row["defects"], row["size"]) == (["too_large"], limits.MESSAGE_BYTES + 1)
    assert "attachments" not in row


def test_a_flood_of_encoded_words_or_parameters_hides_no_file():
    headers = f"Content-Type: application/x-a; name=a.exe{'; =?' * 600}\n\n"
    row = parse(multipart(headers.encode() + b"MZ"))
    assert (row["attachment_names"], row["defects"]) == (["a.exe"], ["header_too_large"])


SAMPLE = multipart(
    b"Content-Type: text/html; charset=utf-7\n\n"
    b"<a href='https://a.example/'>b.example</a> 4111111111111111",
    b"Content-Type: message/rfc822; name*=utf-8''%FF\n\n"
    + with_files(("a.zip", "application/zip", zipped({"a": b"b"}))),
)
SAMPLE = (
    b"Authentication-Results: mx.google.com; spf=pass (a) smtp.mailfrom=a@b\n"
    b"Cc: =?utf-8?q?A?= <a@b>\n" + SAMPLE
)
NOISE = st.one_of(
    st.binary(max_size=4),
    st.sampled_from(
        [*(bytes([c]) for c in b'"()<>\\;:,@=\n\r\0\xff'), b"+2AA-", b"=?utf-7?q?+2AA-?="]
    ),
)


@given(st.lists(st.tuples(st.integers(0, len(SAMPLE)), st.integers(0, 6), NOISE), max_size=8))
@example([(SAMPLE.index(b"text/html"), 0, b"\0")])
def test_any_damage_still_gives_a_storable_row(edits):
    raw = SAMPLE
    for position, removed, added in edits:
        raw = raw[:position] + added + raw[position + removed :]
    row = parse(raw)
    assert "unreadable_body" not in row["defects"]
    assert not re.search(r"(?<!\\)\\(x00|ud[89a-f])", repr(row))


@pytest.mark.parametrize(
    "written",
    ["base64 ", "BASE64\t", '"base64"', "base64;", "base64 (a)", "(a) base64", "\n base64"],
)
def test_an_untidy_encoding_name_hides_no_file(written):
    headers = f"Content-Type: application/pdf\nContent-Transfer-Encoding: {written}\n\n"
    [attachment] = parse(multipart(headers.encode() + base64.encodebytes(PDF)))["attachments"]
    assert (attachment["sha256"], attachment["sniffed_type"]) == (sha256(PDF), "application/pdf")
