"""Text files as blocks of whole records."""

from __future__ import annotations

import codecs
import contextlib
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from ddf_core.errors import DataError
from ddf_core.io.locations import InputFile
from ddf_core.io.text.decoding import (
    code_page,
    compression_of,
    decompressed,
    is_bytewise,
    telling_words,
    unicode_encoding,
)
from ddf_core.io.text.records import Framing, Lines

BLOCK_BYTES = 4 * 2**20
HEAD_BYTES = 2**16
_TAIL_BYTES = 2**13
_USUAL_COMPRESSION_RATIO = 5
_ASCII = bytes(range(128))
_WORDS_KEPT, _BYTES_AROUND = 256, 2**10


@dataclass(frozen=True)
class TextFile:
    """Offsets count the bytes after decompression, and after recoding to UTF-8 if that cannot wait."""

    file: InputFile
    compression: str | None
    encoding: str
    framing: Framing
    first: int = 0
    """The offset of the first record."""
    evidence: bytes = b""
    """Words from which a code page was guessed, if that was before the end of the file."""

    @classmethod
    def inspect(cls, file: InputFile, encoding: str | None, reach: int) -> TextFile:
        """The encoding is judged by the text within `reach` bytes."""
        with file.open() as stream:
            start = stream.read(16)
        text = cls(file, compression_of(file, start), "utf-8", Lines())
        text = replace(text, encoding=encoding) if encoding else text._judged_within(reach)
        if not text.is_splittable:
            with text._reading(0) as read:
                start = read(3)
        return replace(text, first=3) if start.startswith(codecs.BOM_UTF8) else text

    def _judged_within(self, reach: int) -> TextFile:
        """Unicode shows in the first text that is not ASCII. For a code page, any new letter may count."""
        evidence: dict[int, bytes] = {}
        offset, seen = 0, bytes(range(1, 128))
        with decompressed(self.file, self.compression) as stream:
            lines = io.BufferedReader(stream)
            while offset <= reach and (chunk := _whole_characters(lines)):
                if (not chunk.isascii() or (not offset and b"\0" in chunk[:4])) and (
                    new := chunk.translate(None, seen)
                ):
                    if not evidence and (name := unicode_encoding(chunk)):
                        return replace(self, encoding=name)
                    evidence[offset], seen = chunk, seen + bytes(set(new))
                offset += len(chunk)
            is_whole = not lines.read(1)
        if not evidence:
            return self

        def locate(word: bytes) -> str:
            return next(self.where(at + text.index(word)) for at, text in evidence.items() if word in text)

        judged = b" ".join(evidence.values())
        encoding = code_page(judged, locate)
        is_open = not is_whole and encoding != "utf-8" and is_bytewise(encoding)
        return replace(self, encoding=encoding, evidence=_summary(judged) if is_open else b"")

    @property
    def offset_encoding(self) -> str:
        return self.encoding if is_bytewise(self.encoding) else "utf-8"

    @property
    def is_splittable(self) -> bool:
        return not self.compression and is_bytewise(self.encoding) and isinstance(self.framing, Lines)

    @property
    def length(self) -> int:
        """The bytes of its records; an estimate unless it is splittable."""
        if self.is_splittable:
            return self.file.size - self.first
        return self.file.size * (_USUAL_COMPRESSION_RATIO if self.compression else 1)

    def head(self, size: int = HEAD_BYTES) -> tuple[str, bool]:
        """The text from the first record on, and whether that is all of it."""
        with self._reading(self.first) as read:
            start = read(size)
            return start.decode(self.offset_encoding, "surrogateescape"), len(start) < size and not read(1)

    def after(self, text: str) -> TextFile:
        """The file with this start of its head left out."""
        return replace(self, first=self.first + len(text.encode(self.offset_encoding, "surrogateescape")))

    def blocks(self, start: int, stop: int, size: int = BLOCK_BYTES, reach: int = 0) -> Iterator[Block]:
        """The records that start in this range of `length`. If it is not splittable, all of them.

        A short `reach` makes seeking cheap, but a block may then start inside a very long quoted field.
        """
        offset, end = self._start_from(self.first, start, reach), None
        is_cut_short = self.is_splittable and stop < self.length
        longest, rest = self.framing.longest, b""
        with self._reading(offset) as read:
            while True:
                wanted = min(max(size, len(rest)), longest - len(rest))
                if wanted <= 0:
                    raise DataError(
                        f"{self.where(offset)}: the record is longer than the limit of {longest >> 20} MiB. "
                        "Look for a quote or a bracket that is never closed."
                    )
                if is_cut_short and end is None and offset + len(rest) + wanted >= self.first + stop:
                    end = self._start_from(offset, stop, 0)
                if end is None:
                    wanted = self._to_line_end(offset + len(rest), wanted)
                else:
                    wanted = min(wanted, end - offset - len(rest))
                if wanted <= 0 or not (more := read(wanted)):
                    break
                text = rest + more
                cut = self.framing.last_end(text)
                if cut:
                    yield Block(self, offset, text[:cut])
                offset, rest = offset + cut, text[cut:]
        if rest:
            yield Block(self, offset, rest, is_last=True)

    def _to_line_end(self, start: int, length: int) -> int:
        """A length a little shorter that ends with a line, if that is cheap to find: it saves two copies."""
        is_long = BLOCK_BYTES // 8 <= length < self.file.size - start
        if not (is_long and self.is_splittable and self.file.location.is_local):
            return length
        with self.file.location.open() as stream:
            tail = stream.read_at(_TAIL_BYTES, start + length - _TAIL_BYTES)
        return length - len(tail.rpartition(b"\n")[2])

    def _start_from(self, known: int, position: int, reach: int) -> int:
        """The first record start at or after a position in `length`, given an earlier one."""
        if not position or not isinstance(self.framing, Lines):
            return known
        with self.file.open() as stream:
            span = range(known, self.file.size)
            return self.framing.start_from(stream, span, self.first + position, reach or self.framing.longest)

    @contextlib.contextmanager
    def _reading(self, offset: int) -> Iterator[Callable[[int], bytes]]:
        with self.file.location.reporting("read"), decompressed(self.file, self.compression) as stream:
            read = stream.read if is_bytewise(self.encoding) else self._recoding(stream.read)
            if self.compression or not is_bytewise(self.encoding):
                while offset and (skipped := read(min(offset, BLOCK_BYTES))):
                    offset -= len(skipped)
            else:
                stream.seek(offset)
            yield read

    def _recoding(self, read: Callable[[int], bytes]) -> Callable[[int], bytes]:
        chunks = codecs.iterdecode(iter(lambda: read(HEAD_BYTES), b""), self.encoding)
        held = bytearray()

        def recoded(size: int) -> bytes:
            try:
                while len(held) < size and (text := next(chunks, "")):
                    held.extend(text.encode())
            except UnicodeError as error:
                raise DataError(
                    f"{self.file} is not {self.encoding} text. Give the right encoding=."
                ) from error
            taken = bytes(held[:size])
            del held[:size]
            return taken

        return recoded

    def where(self, offset: int, further_lines: int = 0) -> str:
        """The file and line of an offset. It reads the file up to there, so it is only for errors."""
        lines, last = 1 + further_lines, b""
        with self._reading(0) as read:
            while offset > 0 and (text := read(min(offset, BLOCK_BYTES))):
                lines += _line_ends(text) - (last + text[:1] == b"\r\n")
                offset, last = offset - len(text), text[-1:]
        return f"{self.file}, line {lines}"


@dataclass(frozen=True)
class Block:
    source: TextFile
    offset: int
    content: bytes
    is_last: bool = False
    """Whether it is what was left after the last record known to be whole."""

    def text(self) -> str:
        if self.source.evidence:
            self._require_same_code_page()
        try:
            return self.content.decode(self.source.offset_encoding)
        except UnicodeDecodeError as error:
            raise DataError(
                f"{self.source.where(self.offset + error.start)}: the byte {self.content[error.start]:#x} is "
                f"not {self.source.encoding} text. Give the file's encoding, as in encoding='cp1252'."
            ) from error

    def _require_same_code_page(self) -> None:
        """Judges again if there are letters that the guess did not see."""
        source = self.source
        if not (new := set(self.content.translate(None, _ASCII + source.evidence))):
            return
        # The detector is slow, so it gets only the text around the first use of each new letter.
        firsts = sorted(map(self.content.index, new))
        late = b" ".join(_lines_around(self.content, at) for at in firsts)
        with contextlib.suppress(DataError):
            other = code_page(source.evidence + b" " + late, lambda _: "")
            if late.decode(other, "replace") == late.decode(source.encoding, "replace"):
                return
        word = next(word for word in telling_words(late) if new.intersection(word))
        shown = word.decode(source.encoding, "replace")[:40]
        raise DataError(
            f"{source.where(self.offset + firsts[0])}: {shown!r} does not look like the {source.encoding} "
            "that the file's start was taken for. Give the right encoding=, or save it in one encoding."
        )

    def utf8(self) -> bytes:
        """Not checked for being valid."""
        return self.content if self.source.offset_encoding == "utf-8" else self.text().encode()

    def where(self, position: int) -> str:
        """The file and line of a position in `text()`."""
        return self.source.where(self.offset, _line_ends(self.text()[:position].encode()))


def _summary(text: bytes) -> bytes:
    """The first words that are not ASCII, and any later one with a new letter."""
    kept: list[bytes] = []
    seen = set(_ASCII)
    for word in telling_words(text):
        if len(kept) < _WORDS_KEPT or not seen.issuperset(word):
            kept.append(word)
            seen.update(word)
    return b" ".join(kept)


def _lines_around(text: bytes, position: int) -> bytes:
    end = text.find(b"\n", position + _BYTES_AROUND)
    return text[text.rfind(b"\n", 0, position) + 1 : end if end >= 0 else len(text)]


def _whole_characters(lines: io.BufferedReader) -> bytes:
    """The next stretch of text. It ends with a line, or else not inside a character of UTF-8."""
    chunk = lines.read(HEAD_BYTES) + lines.readline(HEAD_BYTES)
    for _ in range(0 if chunk[-1:].isascii() else 3):
        chunk += lines.read(1) if b"\x80" <= lines.peek(1)[:1] < b"\xc0" else b""
    return chunk


def _line_ends(text: bytes) -> int:
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")
