"""Proving that a block of CSV is a plain grid, which is when Polars's parser can be trusted with it.

That parser pads short rows, skips the fields after the last one wanted, and reads `007` as 7. The proof
takes a fraction of its time because it works on bit masks, 64 bytes to a word.
"""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Bits: TypeAlias = NDArray[np.uint64]
Positions: TypeAlias = NDArray[Any]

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
_ONE, _TOP = np.uint64(1), np.uint64(63)


class Grid:
    """`text` starts with a record and ends with a line feed."""

    def __init__(self, text: bytes, width: int, sep: str, quote: str | None) -> None:
        self._bytes, self._width = np.frombuffer(text, np.uint8), width
        self._flags = np.zeros(len(text) + 64 - len(text) % 64, np.bool_)
        self._scratch = self._flags[: len(text)]
        separators, feeds = self._equal(sep), self._equal("\n")
        returns = self._equal("\r") if b"\r" in text else np.zeros_like(feeds)
        self.is_plain = not text.startswith(MISLEADING_STARTS)
        if quote and quote.encode() in text:
            quotes = self._equal(quote)
            inside = _parity(quotes)
            edges = separators | feeds | quotes
            stray = quotes & inside & ~_after(edges, first=True) | _after(quotes & ~inside) & ~(
                edges | returns
            )
            self.is_plain &= not stray.any() and not inside[-1] >> _TOP
            separators, feeds, returns = separators & ~inside, feeds & ~inside, returns & ~inside
        self._feeds, self._returns = feeds, returns
        self._delimiters = separators | feeds
        self.rows = int(np.bitwise_count(feeds).sum())
        fields = np.bitwise_count(self._delimiters).sum()
        self.is_plain &= bool(fields == self.rows * width and not (_after(returns) & ~feeds).any())

    def has_uneven_rows(self) -> bool:
        """Whether long and short records make up for each other in the number of fields."""
        expected = np.arange(self._width - 1, self.rows * self._width, self._width)
        return not np.array_equal(self._field_numbers(self._ends), expected)

    def has_empty_row(self) -> bool:
        """Whether a record is nothing but separators."""
        if not (_after(self._feeds, first=True) & (self._delimiters | self._returns)).any():
            return False
        lengths = np.diff(self._ends, prepend=-1) - (self._bytes[self._ends - 1] == ord("\r"))
        return bool((lengths == self._width).any())

    def zero_padded_columns(self) -> set[int]:
        """The columns in which some run of digits, other than an exponent, has a zero before it."""
        np.less(self._bytes - np.uint8(ord("0")), 10, out=self._scratch)
        digits = self._packed()
        padded = _after(self._equal("0") & ~_after(digits | self._equal("."))) & digits
        if not padded.any():
            return set()
        positions = _positions(padded)
        is_exponent = np.isin(self._bytes[positions - 3], list(b"eE")) & np.isin(
            self._bytes[positions - 2], list(b"+-")
        )
        return set(
            np.flatnonzero(np.bincount(self._field_numbers(positions[~is_exponent]) % self._width)).tolist()
        )

    @functools.cached_property
    def _ends(self) -> Positions:
        return _positions(self._feeds)

    @functools.cached_property
    def _before(self) -> Positions:
        """The number of delimiters before each word."""
        counts = np.bitwise_count(self._delimiters)
        before: Positions = np.cumsum(counts, dtype=np.int32) - counts
        return before

    def _equal(self, character: str) -> Bits:
        np.equal(self._bytes, ord(character), out=self._scratch)
        return self._packed()

    def _packed(self) -> Bits:
        return np.packbits(self._flags, bitorder="little").view("<u8")

    def _field_numbers(self, positions: Positions) -> Positions:
        words = positions >> 6
        lower = (_ONE << (positions & 63).astype(np.uint64)) - _ONE
        numbers: Positions = self._before[words] + np.bitwise_count(self._delimiters[words] & lower)
        return numbers


def _after(bits: Bits, first: bool = False) -> Bits:
    """The bytes that follow the marked ones."""
    shifted = bits << _ONE
    shifted[1:] |= bits[:-1] >> _TOP
    shifted[0] |= np.uint64(first)
    return shifted


def _parity(bits: Bits) -> Bits:
    """The bytes with an odd number of marks up to and including them."""
    bits = bits.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        bits ^= bits << np.uint64(shift)
    bits[1:] ^= -np.bitwise_xor.accumulate(bits[:-1] >> _TOP)
    return bits


def _positions(bits: Bits) -> Positions:
    return np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little").view(np.bool_))
