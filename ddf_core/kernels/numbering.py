"""Numbering distinct values by hashing whole arrays, in place of a loop over a hash table."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl

Places: TypeAlias = npt.NDArray[np.intp]
Words: TypeAlias = npt.NDArray[np.uint64]

_GOLDEN_RATIO = 0x9E3779B97F4A7C15
_LEADING_ROWS, _CACHED_BITS = 2**13, 16
_ROWS_WORTH_A_CHUNK = 2**14
_LONGEST_INLINE_TEXT, _LONGEST_IN_ONE_WORD = 12, 4


class Numbering(NamedTuple):
    numbers: Places
    """For each row; equal exactly where the values are."""
    firsts: Places
    """The first row with each number."""


def number_words(words: Sequence[Words], attempt: int = 1) -> Numbering:
    """Rows are hashed to slots, and those that differ from the first row in their slot are hashed again."""
    rows = len(words[0])
    table = None
    if attempt == 1 and rows > 4 * _LEADING_ROWS:
        # If the leading rows repeat their keys, they have most keys, and the others need only be looked up.
        leading = _slots([word[:_LEADING_ROWS] for word in words], _CACHED_BITS, attempt)
        table, firsts = _slot_table(leading, _CACHED_BITS)
    if table is not None and 2 * len(firsts) < _LEADING_ROWS:
        numbers = table.astype(np.intp).take(_slots(words, _CACHED_BITS, attempt))
    else:
        bits = (2 * rows - 1).bit_length()
        slots = _slots(words, bits, attempt)
        table, firsts = _slot_table(slots, bits)
        numbers = table.take(slots).astype(np.intp)
    differs = functools.reduce(np.logical_or, (word[firsts].take(numbers) != word for word in words))
    if len(others := np.flatnonzero(differs)):
        later = number_words([word[others] for word in words], attempt + 1)
        numbers[others] = later.numbers + len(firsts)
        firsts = np.concatenate([firsts, others[later.firsts]])
    return Numbering(numbers, firsts)


def _slots(words: Sequence[Words], bits: int, attempt: int) -> Places:
    multiplier = np.uint64(pow(_GOLDEN_RATIO, attempt, 2**64))
    hashes = words[0] * multiplier
    for word in words[1:]:
        if attempt > 1:
            # Products alone would keep apart too few keys that differ only in their high bits.
            hashes ^= hashes >> np.uint64(32)
        hashes += word
        hashes *= multiplier
    hashes >>= np.uint64(64 - bits)
    return hashes.view(np.intp)


def _slot_table(slots: Places, bits: int) -> tuple[npt.NDArray[np.uint32], Places]:
    """A number for each slot that has rows, and the first row with each number."""
    table, rows = np.zeros(2**bits, np.uint32), np.arange(len(slots), dtype=np.uint32)
    # Of repeated assignments the last stays, so rows go in reverse.
    table[slots[::-1]] = rows[::-1]
    firsts = np.flatnonzero(table.take(slots) == rows)
    table[slots[firsts]] = rows[: len(firsts)]
    return table, firsts


def number_by_polars(values: pl.Series) -> Numbering:
    """For values of any type."""
    rows = values.to_frame("key").with_row_index("row")
    leaders = rows.select(pl.col("row").first().over("key")).to_series().to_numpy()
    is_first = leaders == np.arange(len(leaders))
    return Numbering(is_first.cumsum()[leaders] - 1, np.flatnonzero(is_first))


def text_identity(text: pl.Series) -> list[Words] | Numbering:
    """Of strings without nulls: short ones as words, and otherwise their numbering.

    Polars holds a string as a view of two words: its length, and then itself if short, or else its address.
    """
    text = text.rechunk() if text.n_chunks() * _ROWS_WORTH_A_CHUNK > text.len() else text
    chunks = [each.to_arrow(compat_level=pl.CompatLevel.newest()) for each in text.get_chunks() if each.len()]
    views = [np.frombuffer(each.buffers()[1], np.uint64, 2 * len(each), 16 * each.offset) for each in chunks]
    if 0 < 4 * sum(buffer.size for each in chunks for buffer in each.buffers()[2:]) < text.estimated_size():
        return _number_shared(text, views)
    longest = max(each.view(np.uint32)[::4].max() for each in views)
    if longest > _LONGEST_INLINE_TEXT:
        return _number_hashed(text)
    halves = (0, 1) if longest > _LONGEST_IN_ONE_WORD else (0,)
    return [np.concatenate([each[half::2] for each in views]) for half in halves]


def _number_shared(text: pl.Series, views: Sequence[Words]) -> Numbering:
    """After a dictionary or a join, a chunk's strings share a few views, so only one of each is compared."""
    by_view = [number_words([each[::2], each[1::2]]) for each in views]
    starts = np.cumsum([0, *(len(each.numbers) for each in by_view)])
    rows = np.concatenate([each.firsts + start for each, start in zip(by_view, starts, strict=False)])
    order = rows.argsort(kind="stable")
    by_value = _number_hashed(text.gather(rows[order]))
    of_views, numbers = np.empty_like(rows), np.empty(text.len(), np.intp)
    of_views[order] = by_value.numbers
    for each, start, stop in zip(by_view, starts, starts[1:], strict=False):
        of_views.take(each.numbers, out=numbers[start:stop], mode="wrap")
        of_views = of_views[len(each.firsts) :]
    return Numbering(numbers, rows[order[by_value.firsts]])


def _number_hashed(text: pl.Series) -> Numbering:
    by_hash = number_words([text.hash().to_numpy()])
    is_right = text.gather(by_hash.firsts).gather(by_hash.numbers).equals(text)
    return by_hash if is_right else number_by_polars(text)
