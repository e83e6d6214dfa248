"""Past any of these a message is still stored, with its headers and a defect that says so."""

MESSAGE_BYTES = 100 * 2**20
HEADER_BYTES = 2**20
FIELD_CHARACTERS = 2_000  # of a subject, a name, an id or a URL
MIME_DEPTH = 64
MIME_PARTS = 5_000
MIME_PARAMETERS = 500  # in one header
CONTAINERS = 100  # winmail.dat, signed parts and invitations opened in one message
RTF_BYTES = 2**19  # compressed, inside winmail.dat
TEXT_BYTES = 8 * 2**20
HTML_TAGS = 30_000  # HTML parsers take quadratic time on deep nesting
CSS_CHARACTERS = 200_000  # in the style sheets and distinct styles of one document
CSS_RULES = 2_000
CSS_STEPS = 300_000  # comparisons of a rule with an element
SCANNED_CHARACTERS = 100_000
NEARLY_EMPTY_CHARACTERS = 300  # of new text; then what its files show is read as well
ATTACHED_CHARACTERS = 5_000  # of that
WORDING_CHARACTERS = 5_000
LINKS = 1_000
ARCHIVE_MEMBERS = 100

PARSER_MEMORY_BYTES = 2 * 2**30
PARSER_CPU_SECONDS = 10.0  # processor time, so a busy machine gets the same result
PARSER_SECONDS_PER_MIB = 1.0  # on top of that
PARSER_WAIT_FACTOR = 8  # times as long by the clock, which leaves room to wait for a PDF

DOCUMENTS = 10  # text, Word and Excel files read in one message
DOCUMENT_BYTES = 2 * 2**20  # unpacked from one of them
DOCUMENT_IMAGES = 5  # from one of them
PAGES = 5  # HTML and SVG files read in one message
PAGE_BYTES = 4 * 2**20  # of them all
DRAWINGS = 5  # SVG elements rendered from one page
PDFS = 5
PDF_BYTES = 10 * 2**20  # and of an image
PDF_PAGES = 10
PDF_RENDERED_PAGES = 3  # searched for QR codes
PDF_LINKS = 200
PDF_MEMORY_BYTES = 512 * 2**20  # of a helper process, and so of all that a PDF unpacks to
PDF_CPU_SECONDS = 5.0  # for one message; processor time, so a busy machine gets the same result
PDF_WAIT_SECONDS = 60.0  # for a helper that neither works nor answers
PDF_HELPERS = 2

IMAGES = 30  # and PDFs, searched for QR codes in one message
IMAGE_PIXELS = 25_000_000
QR_CODES = 10  # in one of them
QR_CPU_SECONDS = 5.0  # for one message
OCR_IMAGES = 2  # the largest
OCR_CPU_SECONDS = 10.0
