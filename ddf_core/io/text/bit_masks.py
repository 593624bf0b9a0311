"""Sets of positions in a text, 64 bytes to a word, so that one operation speaks of them all."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

Bits: TypeAlias = NDArray[np.uint64]
Positions: TypeAlias = NDArray[Any]
ONE, TOP = np.uint64(1), np.uint64(63)
_FULL = ~np.uint64(0)


class Marker:
    """Makes the masks of one text. They have at least one spare bit at the end."""

    def __init__(self, text: bytes) -> None:
        self._text, self.bytes = text, np.frombuffer(text, np.uint8)
        # Polars compares straight into bits, three times as fast as NumPy compares and packs.
        self._series, self._words = pl.Series(self.bytes), len(text) // 64 + 1

    def equal(self, character: str) -> Bits:
        if character.encode() not in self._text:
            return np.zeros(self._words, np.uint64)
        return self._as_words(self._series == ord(character))

    def digits(self) -> Bits:
        found = self._as_words(self._series >= ord("0"))
        found &= self._as_words(self._series <= ord("9"))
        return found

    def _as_words(self, flags: pl.Series) -> Bits:
        words, size = np.empty(self._words, "<u8"), -(-flags.len() // 8)
        words.data.cast("B")[:size] = memoryview(flags.to_arrow().buffers()[1]).cast("B")[:size]
        words[-1] &= np.uint64(2 ** (flags.len() % 64) - 1)
        return words


def after(bits: Bits, distance: int = 1, first: bool = False) -> Bits:
    """The bytes that follow the marked ones."""
    shifted = bits << np.uint64(distance)
    shifted[1:] |= bits[:-1] >> np.uint64(64 - distance)
    shifted[0] |= np.uint64(first)
    return shifted


def through(starts: Bits, run: Bits) -> Bits:
    """The bytes from each start up to and including the first that is not in `run`.

    Adding a bit to a run of ones carries it to the run's end. So each run must end, and hold one start.
    """
    total = starts + run
    carries, is_any_full = total[:-1] < run[:-1], total.max() == _FULL
    total[1:] += carries
    if is_any_full and (passed := carries & (total[1:] == 0)).any():
        # The carry goes on through every word that is all ones, and ends in the next.
        is_full = total == _FULL
        sources, stops = np.flatnonzero(passed) + 1, np.flatnonzero(~is_full)
        ends = stops[np.searchsorted(stops, sources, "right")]
        steps = np.zeros(len(total) + 1, np.int64)
        steps[sources + 1] += 1
        steps[ends + 1] -= 1
        total += np.cumsum(steps[:-1]).view(np.uint64)
    total ^= run
    return total


def parity(bits: Bits) -> Bits:
    """The bytes with an odd number of marks up to and including them."""
    bits = bits.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        bits ^= bits << np.uint64(shift)
    bits[1:] ^= -np.bitwise_xor.accumulate(bits[:-1] >> TOP)
    return bits


def positions_of(bits: Bits) -> Positions:
    return np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little").view(np.bool_))
