"""Finding the rows that have equal keys, with whole-array operations in place of a loop over a hash table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl

from ddf_core.kernels.packing import SortKey, pack
from ddf_core.tables import keep

Places: TypeAlias = npt.NDArray[np.integer[Any]]
_Words: TypeAlias = npt.NDArray[np.uint64]

_GOLDEN_RATIO = 0x9E3779B97F4A7C15
_LONGEST_INLINE_TEXT = 12
_SLOTS_PER_ROW = 2
_ROWS_WORTH_A_CHUNK = 2**14


class Labels(NamedTuple):
    of_rows: Places
    """Equal where the keys are, and less than `span`. Not every number need be used."""
    span: int
    firsts: Places
    """The first row of each group, ascending."""


def label_rows(frame: pl.DataFrame, keys: Sequence[str]) -> Labels:
    """Nulls are equal, as are NaNs, and -0.0 and 0.0."""
    words = _words(keep(frame, keys))
    if len(words) == 1 and (span := int(words[0].max(initial=0)) + 1) <= _SLOTS_PER_ROW * frame.height + 1:
        # Keys this dense are labels already.
        labels = words[0].view(np.int64)
        table = np.full(span, frame.height, np.uint32)
        np.minimum.at(table, labels, np.arange(frame.height, dtype=np.uint32))
        return Labels(labels, span, np.sort(table.compress(table < frame.height)).astype(np.intp))
    leaders, firsts = _leaders(words)
    return Labels(_spread(np.arange(len(firsts)), leaders, firsts), len(firsts), firsts)


def distinct_rows(frame: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """The first row of each key, in the frame's order."""
    return rows_at(frame, label_rows(frame, keys).firsts)


def rows_at(frame: pl.DataFrame, ascending: Places) -> pl.DataFrame:
    if len(ascending) == frame.height:
        return frame
    # Gathering from many chunks is slower for each row than copying them together.
    return (frame.rechunk() if len(ascending) > frame.height // 16 else frame)[ascending.astype(np.uint32)]


def _words(keys: pl.DataFrame) -> list[_Words]:
    """A few integers for each row, which are equal exactly where the keys are."""
    if not keys.height:
        return [np.zeros(0, np.uint64)]
    words: list[_Words] = []
    whole: list[pl.Series] = []
    for values in (each.alias("key") for each in keys):
        if values.dtype.is_integer() or values.dtype.is_temporal() or values.dtype == pl.Boolean:
            whole.append(values)
        elif values.dtype.is_decimal() and (digits := _short_digits(values)) is not None:
            whole.append(digits)
        elif values.dtype.is_float() or values.dtype == pl.String:
            whole += [values.is_null()] if values.has_nulls() else []
            words += _float_words(values) if values.dtype.is_float() else _text_words(values)
        else:
            whole.append(pl.Series(_leaders_by_polars(values)))
    return [*_packed(whole), *words]


def _short_digits(decimals: pl.Series) -> pl.Series | None:
    digits = decimals.to_physical().cast(pl.Int64, strict=False)
    return digits if digits.null_count() == decimals.null_count() else None


def _packed(whole: Sequence[pl.Series]) -> list[_Words]:
    if not whole:
        return []
    first = whole[0]
    if len(whole) == 1 and first.dtype == pl.Int64 and not first.has_nulls():
        numbers = first.to_numpy()
        return [(numbers - low if (low := numbers.min()) else numbers).view(np.uint64)]
    frame = pl.DataFrame({str(index): values for index, values in enumerate(whole)})
    if (packed := pack(frame, [SortKey(name) for name in frame.columns])) is not None:
        return [packed]
    if len(whole) == 1:
        return _packed([first.is_null(), first.to_physical().fill_null(strategy="min")])
    return [*_packed(whole[: len(whole) // 2]), *_packed(whole[len(whole) // 2 :])]


def _float_words(values: pl.Series) -> list[_Words]:
    floats = np.add(values.to_numpy(), 0.0, dtype=np.float64)
    floats[np.isnan(floats)] = np.nan
    return [floats.view(np.uint64)]


def _text_words(text: pl.Series) -> list[_Words]:
    """Polars holds a string as a view of 16 bytes: its length, and then itself if short, or its address."""
    text = text.fill_null("") if text.has_nulls() else text
    text = text.rechunk() if text.n_chunks() * _ROWS_WORTH_A_CHUNK > text.len() else text
    arrays = [chunk.to_arrow(compat_level=pl.CompatLevel.newest()) for chunk in text.get_chunks()]
    views = [np.frombuffer(each.buffers()[1], np.uint64, 2 * len(each), 16 * each.offset) for each in arrays]
    longest = max(each.view(np.uint32)[::4].max(initial=0) for each in views)
    if longest <= _LONGEST_INLINE_TEXT:
        halves = (0, 1) if longest > 4 else (0,)
        return [np.concatenate([each[half::2] for each in views]) for half in halves]
    if 4 * sum(buffer.size for each in arrays for buffer in each.buffers()[2:]) > text.estimated_size():
        return [_text_leaders(text).astype(np.uint64)]
    # These strings share a few addresses, as after a dictionary or a join, so one of each is compared.
    found = [_leaders([each[::2], each[1::2]]) for each in views]
    starts = np.cumsum([0, *map(len, arrays)])
    rows = np.concatenate([firsts + start for (_, firsts), start in zip(found, starts, strict=False)])
    codes = _text_leaders(text.gather(rows)).astype(np.uint64)
    by_chunk = np.split(codes, np.cumsum([len(firsts) for _, firsts in found]))
    return [np.concatenate([_spread(own, *each) for own, each in zip(by_chunk, found, strict=False)])]


def _text_leaders(text: pl.Series) -> Places:
    leaders, _ = _leaders([text.hash().to_numpy()])
    return leaders if text.rechunk().gather(leaders).equals(text) else _leaders_by_polars(text)


def _spread(of_firsts: npt.NDArray[Any], leaders: Places, firsts: Places) -> npt.NDArray[Any]:
    """Each row gets the number of its leader."""
    numbers = np.empty(len(leaders), of_firsts.dtype)
    numbers[firsts] = of_firsts
    return numbers[leaders]


def _leaders(words: Sequence[_Words], attempt: int = 1) -> tuple[Places, Places]:
    """For each row, the first one with the same words; and those first rows.

    Rows are hashed to slots. The few that differ from the first row in their slot are hashed again.
    """
    rows = np.arange(len(words[0]), dtype=np.uint32)
    bits = (_SLOTS_PER_ROW * len(rows) - 1).bit_length()
    slots = _hashed(words, np.uint64(pow(_GOLDEN_RATIO, attempt, 2**64)), bits)
    table = np.empty(2**bits, np.uint32)
    # Of repeated assignments the last stays, so rows go in reverse.
    table[slots[::-1]] = rows[::-1]
    leaders = table[slots].astype(np.intp)
    differs = words[0][leaders] != words[0]
    for word in words[1:]:
        differs |= word[leaders] != word
    if len(others := np.flatnonzero(differs)):
        leaders[others] = others[_leaders([word[others] for word in words], attempt + 1)[0]]
    return leaders, np.flatnonzero(leaders == rows)


def _hashed(words: Sequence[_Words], multiplier: np.uint64, bits: int) -> Places:
    hashes = words[0] * multiplier
    for word in words[1:]:
        hashes ^= hashes >> np.uint64(32)
        hashes += word
        hashes *= multiplier
    hashes >>= np.uint64(64 - bits)
    return hashes.view(np.int64)


def _leaders_by_polars(values: pl.Series) -> Places:
    leaders = values.to_frame("key").with_row_index("row").select(pl.col("row").first().over("key"))
    return leaders.to_series().to_numpy()
