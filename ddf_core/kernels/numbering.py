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
    if attempt == 1 and (leading := _leading_keys(words)) is not None:
        slots, firsts = _slots(words, _CACHED_BITS, attempt), leading
        table = np.zeros(2**_CACHED_BITS, np.intp)
        table[slots[firsts]] = np.arange(len(firsts))
        numbers = table.take(slots)
    else:
        leaders, is_first = _slot_leaders(words, attempt)
        firsts, table = np.flatnonzero(is_first), np.empty(len(leaders), np.intp)
        table[firsts] = np.arange(len(firsts))
        numbers = table.take(leaders)
    differs = functools.reduce(np.logical_or, (word[firsts].take(numbers) != word for word in words))
    if len(others := np.flatnonzero(differs)):
        later = number_words([word[others] for word in words], attempt + 1)
        numbers[others] = later.numbers + len(firsts)
        firsts = np.concatenate([firsts, others[later.firsts]])
    return Numbering(numbers, firsts)


def are_first(words: Sequence[Words], attempt: int = 1) -> npt.NDArray[np.bool_]:
    """Whether each row is the first with its words. If most are, that is quicker than numbering them."""
    leaders, is_first = _slot_leaders(words, attempt)
    later = np.flatnonzero(~is_first)
    leaders = leaders[later].astype(np.intp)
    differs = functools.reduce(np.logical_or, (word[leaders] != word[later] for word in words))
    if len(others := later.compress(differs)):
        is_first[others] = are_first([word[others] for word in words], attempt + 1)
    return is_first


def _leading_keys(words: Sequence[Words]) -> Places | None:
    """The first rows in the slots of a small table, if the leading rows repeat so often that it may do."""
    if len(words[0]) <= 4 * _LEADING_ROWS:
        return None
    firsts = np.flatnonzero(_slot_leaders([word[:_LEADING_ROWS] for word in words], 1, _CACHED_BITS)[1])
    return firsts if 2 * len(firsts) < _LEADING_ROWS else None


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


def _slot_leaders(
    words: Sequence[Words], attempt: int, bits: int | None = None
) -> tuple[npt.NDArray[np.uint32], npt.NDArray[np.bool_]]:
    """The first row in each row's slot, and whether that is the row itself."""
    rows = np.arange(len(words[0]), dtype=np.uint32)
    bits = bits or (2 * len(rows) - 1).bit_length()
    slots, table = _slots(words, bits, attempt), np.empty(2**bits, np.uint32)
    # Of repeated assignments the last stays, so rows go in reverse.
    table[slots[::-1]] = rows[::-1]
    leaders = table.take(slots, mode="wrap")
    return leaders, leaders == rows


def number_by_polars(values: pl.Series) -> Numbering:
    """For values of any type."""
    rows = values.to_frame("key").with_row_index("row")
    leaders = rows.select(pl.col("row").first().over("key")).to_series().to_numpy()
    is_first = leaders == np.arange(len(leaders))
    return Numbering(is_first.cumsum()[leaders] - 1, np.flatnonzero(is_first))


def text_identity(text: pl.Series) -> list[Words] | Numbering:
    """Short strings as words, and otherwise their numbering. Null may pass for the empty string.

    Polars holds a string as a view of two words: its length, and then itself if short, or else its address.
    """
    text = text.rechunk() if text.n_chunks() * _ROWS_WORTH_A_CHUNK > text.len() else text
    views, held_bytes = zip(*(_views(chunk) for chunk in text.get_chunks() if chunk.len()), strict=True)
    if 0 < 4 * sum(held_bytes) < _LONGEST_INLINE_TEXT * text.len():
        return _number_shared(text, views)
    longest = max(each.view(np.uint32)[::4].max() for each in views)
    if longest > _LONGEST_INLINE_TEXT:
        return _number_hashed(text)
    halves = (0, 1) if longest > _LONGEST_IN_ONE_WORD else (0,)
    return [np.concatenate([each[half::2] for each in views]) for half in halves]


def _views(chunk: pl.Series) -> tuple[Words, int]:
    """Also the size of the text that they point into."""
    array = chunk.to_arrow(compat_level=pl.CompatLevel.newest())
    _, buffer, *characters = array.buffers()
    views = np.frombuffer(buffer, np.uint64, 2 * len(array), 16 * array.offset)
    if chunk.has_nulls():
        views = views.copy()
        views.reshape(-1, 2)[chunk.is_null().arg_true().to_numpy()] = 0
    return views, sum(each.size for each in characters)


def _number_shared(text: pl.Series, views: Sequence[Words]) -> Numbering:
    """After a dictionary or a join, a chunk's strings share a few views, so only one of each is compared."""
    by_view = [number_words([each[::2], each[1::2]]) for each in views]
    starts = np.cumsum([0, *(len(each.numbers) for each in by_view)])
    rows = np.concatenate([each.firsts + start for each, start in zip(by_view, starts, strict=False)])
    order = rows.argsort(kind="stable")
    by_value = _number_hashed(text.gather(rows[order]).fill_null(""))
    of_views, numbers = np.empty_like(rows), np.empty(text.len(), np.intp)
    of_views[order] = by_value.numbers
    for each, start, stop in zip(by_view, starts, starts[1:], strict=False):
        of_views.take(each.numbers, out=numbers[start:stop], mode="wrap")
        of_views = of_views[len(each.firsts) :]
    return Numbering(numbers, rows[order[by_value.firsts]])


def _number_hashed(text: pl.Series) -> Numbering:
    by_hash = number_words([text.hash().to_numpy()])
    leaders = by_hash.firsts.take(by_hash.numbers)
    later = np.flatnonzero(leaders != np.arange(len(leaders)))
    text = text.rechunk()
    is_right = text.gather(later).eq_missing(text.gather(leaders[later])).all()
    return by_hash if is_right else number_by_polars(text)
