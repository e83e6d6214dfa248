"""The process that reads PDFs for `pdf.py`. It is run as a script and imports nothing of ours.

A request is a line of JSON and then the files. Each file is answered
by a line of JSON: its text, or null if it is damaged or locked, and whether that was all of it.
"""

import json
import resource
import signal
import sys
from contextlib import closing, suppress

import pypdfium2  # type: ignore[import-untyped]


def serve(memory_bytes: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # macOS refuses
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
    # Left to its default, the timer's signal ends the process even inside native code.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    while line := sys.stdin.buffer.readline():
        request = json.loads(line)
        files = [sys.stdin.buffer.read(size) for size in request["sizes"]]
        signal.setitimer(signal.ITIMER_PROF, request["cpu_seconds"])
        for content in files:
            print(json.dumps(_read(content, request["pages"], request["characters"])), flush=True)
        signal.setitimer(signal.ITIMER_PROF, 0)


def _read(content: bytes, pages: int, characters: int) -> tuple[str | None, bool]:
    text = ""
    try:
        with closing(pypdfium2.PdfDocument(content)) as document:
            for number in range(min(len(document), pages)):
                text += _page_text(document, number) + "\n"
                if len(text) > characters:
                    return text[:characters], False
            return text, len(document) <= pages
    except pypdfium2.PdfiumError:
        return text or None, False


def _page_text(document: pypdfium2.PdfDocument, number: int) -> str:
    # Form fields and notes typed over a page, as on a doctored invoice, are text once flattened.
    with closing(document[number]) as page:
        if not pypdfium2.raw.FPDFPage_GetAnnotCount(page):
            return str(page.get_textpage().get_text_range())
        pypdfium2.raw.FPDFPage_Flatten(page, pypdfium2.raw.FLAT_NORMALDISPLAY)
    with closing(document[number]) as page:
        return str(page.get_textpage().get_text_range())


if __name__ == "__main__":
    serve(int(sys.argv[1]))
