"""Clearing the rows of CSV whose numbers are short and plain by bit masks, which outrun any pattern."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping

import numpy as np

from ddf_core.io.csv.dialect import Dialect
from ddf_core.io.csv.grid import Grid
from ddf_core.io.text.bit_masks import Bits, Marker, after, through

# Each column costs a pass over the masks, and each block some hundred calls.
_MOST_COLUMNS, _LEAST_BYTES = 24, 2**18
_MOST_DOUBTS = 256


def doubtful_rows(text: bytes, dialect: Dialect, marks: Mapping[str, str]) -> bytes:
    """Some whole records of the text. The others are a plain grid, whose numbers are plain or missing.

    `marks` has the decimal mark of each column of numbers, which is empty for integers.
    """
    is_worthwhile = len(dialect.names) <= _MOST_COLUMNS and len(text) >= _LEAST_BYTES
    if not is_worthwhile or not text.endswith(b"\n") or (dialect.backslashes and b"\\" in text):
        return text
    grid = Grid(text, len(dialect.names), dialect.sep, dialect.quote)
    fields = _fields(grid, [marks.get(name) for name in dialect.names]) if grid.is_plain else None
    if fields is None:
        return text
    doubts = np.flatnonzero(_odd_bytes(grid.marker, fields) != 0) if fields else np.empty(0, np.intp)
    if len(doubts) > _MOST_DOUBTS:
        return text
    return _records_around(text, grid.feeds, doubts.tolist()) if len(doubts) else b""


def _fields(grid: Grid, marks: list[str | None]) -> dict[str, Bits] | None:
    """The bytes of the numbers with each mark. None if a record is too short, and so another too long."""
    inside, starts = ~grid.delimiters, after(grid.feeds, first=True)
    # What follows the last record is not one.
    word, bit = divmod(len(grid.marker.bytes), 64)
    starts[word] ^= np.uint64(1 << bit)
    spans: dict[str, Bits] = {}
    walked = len(marks) - (marks[-1] is None)
    for number, mark in enumerate(marks[:walked], 1):
        span = through(starts, inside)
        if mark is not None:
            spans[mark] = spans[mark] | span if mark in spans else span
        if number < len(marks) and (span & grid.feeds).max():
            return None
        if number < walked:
            starts = after(span & grid.delimiters)
    inside ^= grid.returns
    return {mark: span & inside for mark, span in spans.items()}


def _odd_bytes(marker: Marker, fields: Mapping[str, Bits]) -> Bits:
    """A byte in or just after each number that is more than a sign, 15 digits or fewer, and a fraction."""
    numbers, digits = functools.reduce(operator.or_, fields.values()), marker.digits()
    firsts, odd = numbers & ~after(numbers), numbers & ~digits
    if starts_oddly := (firsts & odd).max():
        signs = firsts & marker.equal("-")
        firsts ^= signs | after(signs)
        odd ^= signs
    whole = through(firsts, digits)
    for mark in filter(None, fields):
        odd ^= whole & fields[mark] & marker.equal(mark)
    if starts_oddly:
        odd |= firsts & ~digits
    odd |= after(firsts & marker.equal("0")) & digits
    whole &= digits
    # Sixteen digits in a row fill some byte of the mask.
    if whole.view(np.uint8).max() == 0xFF:
        for distance in (1, 2, 4, 8):
            whole &= after(whole, distance)
        odd |= whole
    return odd


def _records_around(text: bytes, feeds: Bits, words: list[int]) -> bytes:
    ending = np.flatnonzero(feeds != 0)

    def boundary(rank: int) -> int:
        if not 0 <= rank < len(ending):
            return 0 if rank < 0 else len(text)
        return 64 * int(ending[rank]) + int(feeds[ending[rank]]).bit_length()

    # From the last line end before a word to the last in a later one.
    ranks = dict.fromkeys(np.searchsorted(ending, words).tolist())
    return b"".join(text[boundary(rank - 1) : boundary(rank + 1)] for rank in ranks)
