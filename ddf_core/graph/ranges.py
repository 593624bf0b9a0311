"""Dealing vertices out to ranges, and finding them within one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ddf_core.graph.batches import Array

# Odd, so multiplying by it shuffles 64-bit numbers without a collision.
SHUFFLE = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Ranges:
    """An id is a range and a key within it.

    A signed integer's key is its high bits, so ids that are close together have keys that are too. Its range
    is its low bits, mixed with a hash of the key. Any other id is its own key.
    """

    bits: int
    id_type: pl.DataType
    key_type: pl.DataType

    def __len__(self) -> int:
        return 1 << self.bits

    def split(self, ids: pl.Series) -> tuple[Array, pl.Series]:
        """Each id's range and key."""
        keys = self.keys(ids)
        if self.id_type.is_signed_integer():
            return self._mixed(ids.to_numpy().astype(np.uint32), keys), keys
        return (ids.hash() % len(self)).cast(pl.UInt32).to_numpy(), keys

    def keys(self, ids: pl.Series) -> pl.Series:
        if not self.id_type.is_signed_integer():
            return ids
        return pl.Series(ids.name, ids.to_numpy() >> self.bits).cast(self.key_type)

    def ids(self, number: int, keys: pl.Series) -> pl.Series:
        """The ids of these keys in one range."""
        if not self.id_type.is_signed_integer():
            return keys
        low = self._mixed(np.full(keys.len(), number, np.uint32), keys)
        return pl.Series(keys.name, keys.to_numpy().astype(np.int64) << self.bits | low).cast(self.id_type)

    def _mixed(self, low: Array, keys: pl.Series) -> Array:
        """Doing this twice restores the low bits."""
        hashes = keys.to_numpy().astype(f"u{4 if self.key_type == pl.Int32 else 8}")
        width = 8 * hashes.itemsize
        hashes *= int(SHUFFLE) >> 64 - width
        hashes >>= width - self.bits
        low ^= hashes.astype(np.uint32, copy=False)
        low &= len(self) - 1
        return low


def _dense_span(keys: Sequence[pl.Series]) -> tuple[int, int] | None:
    """The least key and the span, if they are integers so close together that an array can look them up."""
    filled = [each for each in keys if each.len()]
    if not filled or not filled[0].dtype.is_signed_integer():
        return None
    low, high = min(int(each.min()) for each in filled), max(int(each.max()) for each in filled)  # type: ignore[arg-type]
    low = 0 if 0 <= low <= high // 2 else low
    return (low, high - low + 1) if high - low < 4 * sum(map(len, filled)) else None


def _offsets(keys: pl.Series, low: int) -> Array:
    values = keys.to_numpy().astype(np.int64, copy=False)
    return values - low if low else values


def places(known: pl.Series, wanted: pl.Series) -> Array:
    """Where each wanted key stands among the known ones, which are distinct."""
    if span := _dense_span([known, wanted]):
        table = np.empty(span[1], dtype=np.uint32)
        table[_offsets(known, span[0])] = np.arange(known.len(), dtype=np.uint32)
        return table.take(_offsets(wanted, span[0]))
    numbered = known.to_frame("id").with_columns(place=pl.int_range(pl.len(), dtype=pl.UInt32))
    return wanted.to_frame("id").join(numbered, "id", "left", maintain_order="left")["place"].to_numpy()


def tallied(rows: pl.DataFrame) -> pl.DataFrame:
    """Each distinct "id", in ascending order, with its sum of "count" and of any "weight", as floats.

    Counts are positive. Without that column, each row counts as one.
    """
    keys = rows["id"]
    span = _dense_span([keys])
    distinct = keys.clear() if span else keys.unique().sort()
    slots = _offsets(keys, span[0]) if span else places(distinct, keys).astype(np.intp)
    amounts = {"count": None, **{each.name: each.to_numpy() for each in rows.drop("id")}}
    sums = {name: np.bincount(slots, values) for name, values in amounts.items()}
    if span:
        used = np.flatnonzero(sums["count"] > 0)
        distinct = pl.Series(used + span[0]).cast(keys.dtype)
        sums = {name: values.take(used) for name, values in sums.items()}
    return pl.DataFrame(
        {"id": distinct, **{name: each.astype(float, copy=False) for name, each in sums.items()}}
    )
