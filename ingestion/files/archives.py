"""The members of zip, tar and compressed files, as streams. Nothing is unpacked to disk."""

import bz2
import gzip
import lzma
import re
import tarfile
import zipfile
from calendar import timegm
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple, Self, cast

import stream_unzip

from ingestion.files.streams import Stream, Unreadable, chunks_of

MOST_LAYERS = 8
EXPANSION_RATIO = 1_000
EXPANSION_ALLOWED_ANYWAY = 2**30

_DECOMPRESSORS: dict[re.Pattern[bytes], Callable[[Any], Any]] = {
    re.compile(rb"\x1f\x8b"): gzip.open,
    re.compile(rb"\xfd7zXZ\x00"): lzma.open,
    re.compile(rb"BZh[1-9]1AY&SY"): bz2.open,
}
_DEFLATE64 = 9  # Windows uses it for large zips, and `zipfile` cannot read it
_LARGEST_TAR_HEADER = 2**20
_LARGEST_ZIP_LIST = 300_000  # `zipfile` keeps about a kilobyte for each member


class Member(NamedTuple):
    name: str
    modified: float | None
    chunks: Iterable[bytes]


class Expansion:
    """Counts what comes out of one file on disk, through every layer, and stops a bomb."""

    def __init__(self, size_on_disk: int) -> None:
        self._left = max(EXPANSION_ALLOWED_ANYWAY, EXPANSION_RATIO * size_on_disk)

    @property
    def is_exceeded(self) -> bool:
        return self._left < 0

    def count(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self._left -= len(chunk)
            if self.is_exceeded:
                raise Unreadable(f"it expands past the limit of {EXPANSION_RATIO:,} times its size")
            yield chunk


def is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar" and b"\0" in head[:257]


def decompressed(stream: Stream) -> Iterator[bytes] | None:
    head = stream.peek(10)
    for magic, decompressor in _DECOMPRESSORS.items():
        if magic.match(head):
            return chunks_of(decompressor(stream))
    return None


class _StrictHeader(tarfile.TarInfo):
    """`tarfile` takes a missing or broken header for the archive's end, and says nothing."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        block = cast(Stream, archive.fileobj).peek(2 * tarfile.BLOCKSIZE)[: tarfile.BLOCKSIZE]
        if len(block) < tarfile.BLOCKSIZE:
            raise cast(Stream, archive.fileobj).damage or Unreadable("it is truncated")
        if any(block):
            try:
                header = cls.frombuf(block, "utf-8", "replace")
            except tarfile.HeaderError as error:
                raise Unreadable("it is damaged") from error
            if not header.isfile() and header.size > _LARGEST_TAR_HEADER:
                raise Unreadable("it is damaged")
        return super().fromtarfile(archive)


def tar_members(stream: Stream) -> Iterator[Member]:
    try:
        with tarfile.TarFile(fileobj=cast(IO[bytes], stream), tarinfo=_StrictHeader) as archive:
            while header := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # else it keeps every one
                if header.isfile():
                    yield Member(header.name, header.mtime, stream.take(header.size))
    except tarfile.TarError as error:
        raise Unreadable(f"it is damaged ({error})") from error
    for _ in stream:  # a compressor checks its sum at the very end
        pass


def zip_members(stream: Stream, file: IO[bytes] | None) -> Iterator[Member]:
    """By the list at the end where we can reach it; else front to back, as for a cut zip."""
    archive = _listed_zip(file) if file else None
    if archive is None:
        yield from _streamed_zip_members(stream)
        return
    for entry in archive.infolist():
        if not entry.is_dir():
            is_unicode = entry.flag_bits & 0x800 or entry.filename.isascii()
            name = (
                entry.filename
                if is_unicode
                else _zip_name(entry.filename.encode("cp437", "replace"))
            )
            modified = None
            with suppress(ValueError):
                modified = timegm(entry.date_time)
            yield Member(name, modified, _listed_chunks(archive, entry))


def _listed_zip(file: IO[bytes]) -> zipfile.ZipFile | None:
    position = file.tell()
    with suppress(zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        end_record = zipfile._EndRecData(file)  # type: ignore[attr-defined]
        if end_record and end_record[zipfile._ECD_ENTRIES_TOTAL] <= _LARGEST_ZIP_LIST:  # type: ignore[attr-defined]
            archive = zipfile.ZipFile(file)
            if all(entry.compress_type != _DEFLATE64 for entry in archive.infolist()):
                return archive
    file.seek(position)
    return None


def _listed_chunks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    if entry.flag_bits & 1:
        raise Unreadable("it is locked with a password; unlock it first")
    try:
        member = archive.open(entry)
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
        raise Unreadable(f"it is damaged ({error})") from error
    yield from chunks_of(member, zipfile.BadZipFile)


def _streamed_zip_members(stream: Stream) -> Iterator[Member]:
    for name, _, chunks in _in_plain_words(stream_unzip.stream_unzip(stream)):
        member = Stream(_in_plain_words(chunks))
        if not name.endswith(b"/"):
            yield Member(_zip_name(name), None, member)
        for _ in member:  # the next member starts where this one ends
            pass


def _in_plain_words(items: Iterable[Any]) -> Iterator[Any]:
    try:
        yield from items
    except stream_unzip.TruncatedDataError as error:
        raise Unreadable("it is truncated") from error
    except stream_unzip.PasswordError as error:
        raise Unreadable("it is locked with a password; unlock it first") from error
    except stream_unzip.UnsupportedFeatureError as error:
        raise Unreadable("this kind of zip can be read only whole and on its own") from error
    except (stream_unzip.UnzipError, stream_unzip.NotStreamUnzippable) as error:
        raise Unreadable(f"it is damaged ({type(error).__name__})") from error


def _zip_name(name: bytes) -> str:
    """macOS writes UTF-8 without saying so."""
    try:
        return name.decode()
    except UnicodeDecodeError:
        return name.decode("cp437")
