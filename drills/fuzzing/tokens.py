"""Pieces for the fuzzer to insert, as it cannot see what a regular expression is waiting for."""

TOKENS = [
    *(bytes([mark]) for mark in b'"()<>[]\\;:,@=*%&#\n\r\t\0'),
    *b"=?utf-8?q? =?utf-7?b? ?= +2AA- \\ud800 \\u0000 &#xD800; &#0; %00 %ff xn-- __; **A".split(),
    *(b"\nFrom ", b"\n>From ", b"\nFrom a@b", b"\n\n", b"\r\n", b"\n ", b"\xef\xbb\xbf", b"\x1b$B"),
    *(b"; charset=", b"; name*=", b"; name*0*=", b"; boundary=", b"utf-16", b"utf-7", b"punycode"),
    *(b"\nContent-Transfer-Encoding: ", b"base64", b"quoted-printable", b"x-uuencode"),
    *(b"\nContent-Type: ", b"message/rfc822", b"multipart/mixed", b"text/html"),
    *(b"; dmarc=pass", b"=temperror", b" header.d=", b"550 ", b"https://", "İ²ß\u2003".encode()),
]
