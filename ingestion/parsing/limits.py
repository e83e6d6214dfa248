"""Past any of these a message is still stored, with its headers and a defect that says so."""

MESSAGE_BYTES = 100 * 2**20
HEADER_BYTES = 2**20
FIELD_CHARACTERS = 2_000  # of a subject, a name, an id or a URL
MIME_DEPTH = 64
MIME_PARTS = 5_000
TEXT_BYTES = 8 * 2**20
HTML_TAGS = 30_000  # HTML parsers take quadratic time on deep nesting
SCANNED_CHARACTERS = 100_000
LINKS = 1_000
ARCHIVE_MEMBERS = 100
