"""Proving that a block of CSV is a plain grid, which is when Polars's parser can be trusted with it.

That parser pads short rows, skips the fields after the last one wanted, and reads `007` as 7. The proof
takes a fraction of its time because it works on bit masks, 64 bytes to a word.
"""

from __future__ import annotations

import functools

import numpy as np

from ddf_core.io.text.bit_masks import ONE, TOP, Marker, Positions, after, parity, positions_of

# Polars would take these for a compressed file or a byte-order mark, or skip them.
MISLEADING_STARTS = (
    b"x\x01",
    b"x^",
    b"x\x9c",
    b"x\xda",
    b"\x1f\x8b",
    b"(\xb5/\xfd",
    b"\xef\xbb\xbf",
    b"\n",
    b"\r",
)


class Grid:
    """`text` starts with a record and ends with a line feed."""

    def __init__(self, text: bytes, width: int, sep: str, quote: str | None) -> None:
        self.marker, self._width = Marker(text), width
        separators, feeds, returns = map(self.marker.equal, (sep, "\n", "\r"))
        self.is_plain = not text.startswith(MISLEADING_STARTS)
        if quote and quote.encode() in text:
            quotes = self.marker.equal(quote)
            inside = parity(quotes)
            edges = separators | feeds | quotes
            stray = quotes & inside & ~after(edges, first=True) | after(quotes & ~inside) & ~(edges | returns)
            self.is_plain &= not stray.any() and not inside[-1] >> TOP
            separators, feeds, returns = separators & ~inside, feeds & ~inside, returns & ~inside
        self.feeds, self.returns = feeds, returns
        self.delimiters = separators | feeds
        self.rows = int(np.bitwise_count(feeds).sum())
        fields = np.bitwise_count(self.delimiters).sum()
        self.is_plain &= bool(
            fields == self.rows * width and not (returns.max() and (after(returns) & ~feeds).any())
        )

    def has_uneven_rows(self) -> bool:
        """Whether long and short records make up for each other in the number of fields."""
        expected = np.arange(self._width - 1, self.rows * self._width, self._width)
        return not np.array_equal(self._field_numbers(self._ends), expected)

    def has_empty_row(self) -> bool:
        """Whether a record is nothing but separators."""
        if not (after(self.feeds, first=True) & (self.delimiters | self.returns)).any():
            return False
        lengths = np.diff(self._ends, prepend=-1) - (self.marker.bytes[self._ends - 1] == ord("\r"))
        return bool((lengths == self._width).any())

    def zero_padded_columns(self) -> set[int]:
        """The columns in which some run of digits, other than an exponent, has a zero before it."""
        digits = self.marker.digits()
        padded = after(self.marker.equal("0") & ~after(digits | self.marker.equal("."))) & digits
        if not padded.any():
            return set()
        positions = positions_of(padded)
        is_exponent = np.isin(self.marker.bytes[positions - 3], list(b"eE")) & np.isin(
            self.marker.bytes[positions - 2], list(b"+-")
        )
        return set(
            np.flatnonzero(np.bincount(self._field_numbers(positions[~is_exponent]) % self._width)).tolist()
        )

    @functools.cached_property
    def _ends(self) -> Positions:
        return positions_of(self.feeds)

    @functools.cached_property
    def _before(self) -> Positions:
        """The number of delimiters before each word."""
        counts = np.bitwise_count(self.delimiters)
        before: Positions = np.cumsum(counts, dtype=np.int32) - counts
        return before

    def _field_numbers(self, positions: Positions) -> Positions:
        words = positions >> 6
        lower = (ONE << (positions & 63).astype(np.uint64)) - ONE
        numbers: Positions = self._before[words] + np.bitwise_count(self.delimiters[words] & lower)
        return numbers
