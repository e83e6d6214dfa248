from hypothesis import example, given, settings
from hypothesis import strategies as st

from ingestion.files.mbox import split_mbox

ENVELOPES = [
    b"From ann@a.example Mon Jan  1 09:00:00 2024",
    b"From 1787000000000000001@xxx Tue Jan 02 10:30:00 +0000 2024",
    b"From ann 2024-01-01 09:00",
    b"From MAILER-DAEMON",
    b"From - ",
    b"From ann@a.example",
]
LINES = st.sampled_from(
    [*ENVELOPES, b">" + ENVELOPES[0], b">>From x", b"From", b"To: b", b"", b"\xff\0", b"x" * 590]
)
MESSAGES = st.lists(st.tuples(st.sampled_from(ENVELOPES), st.lists(LINES)), min_size=1, max_size=4)
CHUNK_SIZES = st.integers(1, 1500)


def split(whole, size):
    return list(split_mbox(whole[start : start + size] for start in range(0, len(whole), size)))


@settings(max_examples=60)
@given(MESSAGES, st.sampled_from([b"\n", b"\r\n"]), CHUNK_SIZES)
def test_what_was_written_is_read_back_byte_for_byte(messages, line_end, size):
    whole, expected = b"", []
    for envelope, body in messages:
        lines = [b"Subject: x", b"", *body]
        escaped = (b">" * line.lstrip(b">").startswith(b"From ") + line for line in lines)
        whole += line_end.join([envelope, *escaped, b"", b""])
        expected.append((envelope.strip(), line_end.join([*lines, b""])))
    assert [(each.from_line.strip(), each.content) for each in split(whole, size)] == expected


@settings(max_examples=60)
@given(st.lists(LINES | st.sampled_from([b"\n", b"\r\n", b"\nTo: b\n", b" " * 590])), CHUNK_SIZES)
@example([b"\nFrom a@", b"x" * 900, b"\nTo: b\n"], 50)
@example([b"\nFrom -", b" " * 900, b"\nTo: b\n"], 50)
def test_unescaped_text_is_split_alike_in_chunks_of_any_size(pieces, size):
    whole = b"".join([b"From - \n", *pieces])
    assert split(whole, size) == split(whole, len(whole))
