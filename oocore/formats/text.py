"""Any text file, or a range of one, as pieces of UTF-8 that end at a boundary."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import NamedTuple, Self

from oocore.errors import OocoreError, OptionError
from oocore.formats.sources import Source
from oocore.formats.streams import READ, compression_of, plain_chunks, raw_chunks, refuse_binary

MOST_WORD_BYTES = 2**20
MOST_RECORD_BYTES = 2**27
END = 2**62
"""An offset that stands for the last line."""

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


class Boundary(NamedTuple):
    """Where text may be cut: after a match."""

    pattern: re.Pattern[bytes]
    reach: int  # how far to look for one
    unit: str


# A carriage return is a boundary only once the next byte is known not to be a line feed.
_LINE_END = rb"\n|\r(?=[^\n])"
_WIDE_SPACE = rb"\xe3\x80\x80|\xc2\xa0"
LINES = Boundary(re.compile(_LINE_END), MOST_RECORD_BYTES, "line")
SPACES = Boundary(re.compile(rb"[ \t]|%b|%b" % (_LINE_END, _WIDE_SPACE)), 4 * MOST_WORD_BYTES, "word")
NON_WORDS = SPACES._replace(
    pattern=re.compile(rb"[^\w'\r\x80-\xff]|\xe3\x80[\x81\x82]|%b|%b" % (_LINE_END, _WIDE_SPACE))
)


class Piece(NamedTuple):
    offset: int  # in the file as UTF-8
    data: bytes


def checked_encoding(name: str | None) -> str:
    try:
        b"a".decode(name or "utf-8", "ignore")
        return codecs.lookup(name or "utf-8").name.removesuffix("-sig")
    except (LookupError, ValueError):
        raise OptionError(f"--encoding {name} is unknown. Some common ones: utf-8, cp1252, latin-1, utf-16.") from None


@dataclass(frozen=True)
class Text:
    """The part of a file from the first boundary at or after `start` to the first at or after `stop`."""

    source: Source
    encoding: str = "utf-8"
    errors: str = "strict"
    start: int = 0
    stop: int | None = None

    def split(self, size: int) -> list[Self]:
        """Parts of about this many bytes, if the file can be entered in the middle."""
        count = -(-(self.source.size - self.start) // size)
        if count < 2 or not self._seekable():
            return [self]
        cuts = [self.start + (self.source.size - self.start) * part // count for part in range(count + 1)]
        return [replace(self, start=start, stop=stop) for start, stop in pairwise(cuts)]

    @property
    def size(self) -> int:
        return self.source.size if self.stop is None else self.stop - self.start

    def pieces(self, boundary: Boundary) -> Iterator[Piece]:
        """The file's last line gets a line feed if it lacks one."""
        if self.stop is None:
            offset, last, chunks = 0, True, self._decoded(plain_chunks(self.source), 0)
        else:
            offset, stop = self._cut(self.start, boundary), self._cut(self.stop, boundary)
            last, chunks = stop == self.source.size, self._decoded(raw_chunks(self.source, offset, stop), offset)
        pending, ended = bytearray(), True
        for chunk in chain(chunks, [None]):
            searched = len(pending)
            pending += chunk or b""
            end = len(pending) if chunk is None else _last_boundary(pending, max(searched - 3, 0), boundary)
            if not end and len(pending) > boundary.reach:
                raise self._too_long(offset, boundary)
            skip = 3 if offset == 0 and pending.startswith(codecs.BOM_UTF8) else 0
            skip = min(max(skip, self.start - offset), end)
            if data := bytes(memoryview(pending)[skip:end]):
                ended = data[-1] in b"\r\n"
                yield Piece(offset + skip, data + b"\n" if chunk is None and last and not ended else data)
                ended = ended or chunk is None
            offset += end
            del pending[:end]
        if last and not ended:
            yield Piece(offset, b"\n")

    def lines(self) -> Iterator[Piece]:
        """With their line ends."""
        for offset, data in self.pieces(LINES):
            for line in data.splitlines(keepends=True):
                yield Piece(offset, line)
                offset += len(line)

    def head(self, size: int = 2**16) -> str:
        """The start of the file, for telling its format. It may end anywhere."""
        return b"".join(self._recoded(size)).decode("utf-8-sig", "replace")

    def decode(self, piece: Piece) -> str:
        if (nul := piece.data.find(0)) >= 0:
            raise self.bad_byte(piece.offset + nul, 0)
        try:
            return piece.data.decode()
        except UnicodeDecodeError as error:
            raise self.bad_byte(piece.offset + error.start, piece.data[error.start]) from None

    def error(self, offset: int, message: str) -> OocoreError:
        return OocoreError(f"{self.place(offset)}: {message}")

    def place(self, offset: int) -> str:
        """The file and the line. Lines are counted only now, so that reading need not."""
        line, previous = 1, b""
        for chunk in self._recoded(offset):
            line += chunk.count(b"\n") + chunk.count(b"\r") - (previous + chunk).count(b"\r\n")
            previous = chunk[-1:] or previous
        line -= offset == END and previous in (b"\r", b"\n")
        return f"{self.source.name}, line {line}"

    def bad_byte(self, offset: int, byte: int, encoding: str = "utf-8") -> OocoreError:
        if byte == 0 and encoding == "utf-8":
            hint = f"If it is UTF-16, pass --encoding utf-16-le.{self.source.way_around}"
            return self.error(offset, f"a NUL byte, so this is not text. {hint}")
        hint = "Name the file's encoding with --encoding (cp1252 is common), or pass --encoding-errors replace."
        return self.error(offset, f"byte 0x{byte:02x} is not {encoding.upper()}. {hint}")

    def _recoded(self, size: int) -> Iterator[bytes]:
        """The first bytes, without an error for a wrong encoding."""
        lenient = replace(self, errors="ignore") if self.errors == "strict" else self
        for chunk in lenient._decoded(plain_chunks(self.source), 0):
            yield chunk[:size]
            if (size := size - len(chunk)) <= 0:
                return

    def _encoding(self, head: bytes) -> str:
        return next((name for mark, name in _MARKS.items() if head.startswith(mark)), self.encoding)

    def _seekable(self) -> bool:
        head = self.source.location.read(0, 512)
        refuse_binary(self.source, head)
        return not compression_of(head) and self._encoding(head) == "utf-8"

    def _decoded(self, chunks: Iterator[bytes], offset: int) -> Iterator[bytes]:
        """As UTF-8. What claims to be that already is left for its reader to check."""
        head = next(filter(None, chunks), b"")
        if offset == 0:
            refuse_binary(self.source, head)
        encoding = self._encoding(head) if offset == 0 else "utf-8"
        if encoding == "utf-8" and self.errors != "replace":
            yield from chain([head], chunks)
            return
        decoder = codecs.getincrementaldecoder(encoding)(self.errors)
        for chunk in chain([head], chunks, [None]):
            try:
                data = decoder.decode(chunk or b"", final=chunk is None).encode(errors="surrogatepass")
            except UnicodeDecodeError as error:
                sound = error.object[: error.start].decode(encoding, "ignore").encode(errors="surrogatepass")
                raise self.bad_byte(offset + len(sound), error.object[error.start], encoding) from None
            except UnicodeError as error:
                raise OocoreError(f"{self.source.name}: {error}. Try --encoding {encoding}-le.") from None
            offset += len(data)
            yield data

    def _cut(self, offset: int, boundary: Boundary) -> int:
        size = 4096
        while 0 < offset < self.source.size:
            if match := boundary.pattern.search(self.source.location.read(offset - 1, offset - 1 + size)):
                return offset - 1 + match.end()
            if offset - 1 + size >= self.source.size:
                return self.source.size
            if size > boundary.reach:
                raise self._too_long(offset, boundary)
            size = min(size * 16, boundary.reach + 1)
        return offset

    def _too_long(self, offset: int, boundary: Boundary) -> OocoreError:
        most = MOST_RECORD_BYTES if boundary is LINES else MOST_WORD_BYTES
        return self.error(offset, f"a {boundary.unit} is longer than the limit of {most // 2**20} MiB.")


def _last_boundary(data: bytearray, start: int, boundary: Boundary) -> int:
    """The end of a boundary near the end of the data, or 0 if there is none from `start` on."""
    for reach in (256, 2**13, 2 * READ, len(data)):
        first = max(len(data) - reach, start)
        if ends := [match.end() for match in boundary.pattern.finditer(data, first)]:
            return ends[-1]
        if first == start:
            break
    return 0
