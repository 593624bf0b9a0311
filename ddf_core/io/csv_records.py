"""Finding where a CSV record starts, from any offset, without reading the file from its beginning.

An even run of quotes never changes whether we are inside a quoted field. An odd run at the start of a
field flips that, and any other odd run leaves us outside, whichever side we were on. So it is enough
to look back as far as the nearest run of that last kind.
"""

from __future__ import annotations

import re

import pyarrow as pa

LONGEST_FIELD = 8 * 2**20
_FIRST_LOOK = 2**14
_QUOTE = ord('"')


class Records:
    def __init__(self, stream: pa.NativeFile, size: int, separator: str, first: int = 0) -> None:
        """`first` is the offset of a known record start, such as the one after the header."""
        self._stream, self._size, self._first = stream, size, first
        self._field_ends = separator.encode() + b"\r\n"

    def start_from(self, offset: int) -> int:
        """The first record start at or after `offset`; the file's size if there is none."""
        if offset <= self._first or offset >= self._size:
            return min(max(offset, self._first), self._size)
        look = _FIRST_LOOK
        while True:
            begin = max(self._first, offset - look)
            window = self._stream.read_at(min(offset + look, self._size) - begin, begin)
            position = offset - 1 - begin
            while position > 0 and window[position] == _QUOTE:
                position -= 1
            quoted = self._is_quoted(window, position, begin == self._first or look > LONGEST_FIELD)
            end = None if quoted is None else self._line_end(window, position, quoted)
            if end is not None:
                return begin + end
            if quoted is not None and offset + look >= self._size:
                return self._size
            look = look * 32 if look < LONGEST_FIELD // 32 else look + LONGEST_FIELD

    def ends_quoted(self, block: bytes) -> bool:
        """Whether a block that begins with a record ends inside a quoted field."""
        return bool(self._is_quoted(block, len(block), True))

    def _is_quoted(self, window: bytes, position: int, starts_outside: bool) -> bool | None:
        flipped = False
        while (last := window.rfind(b'"', 0, position)) >= 0:
            position = last
            while position and window[position - 1] == _QUOTE:
                position -= 1
            if not position and not starts_outside:
                return None
            if (last - position) % 2 == 0:
                if position and window[position - 1] not in self._field_ends:
                    return flipped
                flipped = not flipped
        return flipped if starts_outside else None

    def _line_end(self, window: bytes, position: int, quoted: bool) -> int | None:
        for match in _QUOTES_OR_LINE_END.finditer(window, position):
            if window[match.start()] != _QUOTE:
                if not quoted:
                    return match.end()
            elif len(match[0]) % 2:
                opens = match.start() == 0 or window[match.start() - 1] in self._field_ends
                quoted = opens and not quoted
        return None


_QUOTES_OR_LINE_END = re.compile(rb'"+|\r\n|\r|\n')
