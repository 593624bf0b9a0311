"""Stable sorting, and finding which range between sampled boundaries each row falls in."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import polars as pl

from ddf_core.kernels.packing import SortKey, pack
from ddf_core.tables import column, columns, keep


def sort_rows(frame: pl.DataFrame, keys: Sequence[SortKey]) -> pl.DataFrame:
    keys = [key for key in keys if frame[key.name].dtype != pl.Null]
    if frame.height < 2 or not keys:
        return frame
    row_bits = (frame.height - 1).bit_length()
    packed = pack(frame, keys, row_bits)
    if packed is None:
        return frame.sort(
            columns(key.name for key in keys),
            descending=[key.descending for key in keys],
            nulls_last=[key.nulls_last for key in keys],
            maintain_order=True,
        )
    # With the row number in the low bits, NumPy's vectorised unstable sort is a stable argsort.
    packed |= np.arange(frame.height, dtype=np.uint64)
    packed.sort()
    packed &= np.uint64(2**row_bits - 1)
    return frame.rechunk()[packed.astype(np.uint32)]


def sort_breaking_ties(
    frame: pl.DataFrame, keys: Sequence[SortKey], others: Sequence[SortKey]
) -> pl.DataFrame:
    """Sort by `keys` and then `others`, looking at the others only if some keys are tied."""
    ordered = sort_rows(frame, keys)
    if not others:
        return ordered
    same = [column(key.name).eq_missing(column(key.name).shift()) for key in keys]
    tied = ordered.select(pl.all_horizontal(same).slice(1).any()).item()
    return sort_rows(ordered, [*keys, *others]) if tied else ordered


def top_rows(frame: pl.DataFrame, keys: Sequence[SortKey], count: int) -> pl.DataFrame:
    """The first `count` rows of the stable sort."""
    first = keys[0]
    values = frame[first.name]
    if frame.height > 4 * count > 0 and not values.dtype.is_nested() and values.dtype != pl.Null:
        present = values.drop_nulls()
        if present.len() > count:
            best = present.top_k(count) if first.descending else present.bottom_k(count)
            worst = best.sort(descending=first.descending).tail(1)
            near = values >= worst if first.descending else values <= worst
            frame = frame.filter(near.fill_null(not first.nulls_last))
    return sort_rows(frame, keys).head(count)


def distinct_rows(frame: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """The first row of each key, in the frame's order."""
    packed = pack(frame, [SortKey(key) for key in keys])
    if packed is not None and (span := int(packed.max(initial=0)) + 1) <= 2 * frame.height:
        # Keys this dense index an array. Of repeated assignments the last stays, so rows go in reverse.
        first = np.full(span, frame.height, dtype=np.uint32)
        first.put(packed.view(np.int64)[::-1], np.arange(frame.height, dtype=np.uint32)[::-1])
        kept = np.zeros(frame.height + 1, dtype=bool)
        kept[first] = True
        return frame.filter(pl.Series(kept[:-1]))
    if packed is not None and len(keys) > 1:
        return frame.filter(pl.Series(packed).is_first_distinct())
    return frame.unique(columns(keys), keep="first", maintain_order=True)


def range_of_rows(frame: pl.DataFrame, keys: Sequence[SortKey], bounds: pl.DataFrame) -> npt.NDArray[np.intp]:
    """For each row, how many of the sorted `bounds` it does not come before."""
    rows = np.zeros(frame.height, dtype=np.intp)
    marks = np.zeros(bounds.height, dtype=np.intp)
    for index, key in enumerate(keys):
        distinct = bounds[key.name].drop_nulls().unique().sort()
        if (
            len(keys) == 1
            and not key.descending
            and not (frame[key.name].has_nulls() or bounds[key.name].has_nulls())
        ):
            return _count_up_to(bounds[key.name], frame[key.name])
        width = 2 * distinct.len() + 3
        rows = rows * width + _rank(frame[key.name], distinct, key)
        marks = marks * width + _rank(bounds[key.name], distinct, key)
        if index + 1 < len(keys):
            # Renumbering keeps the combined ranks small, however many keys there are.
            known = pl.Series(np.unique(marks))
            rows, marks = (_rank(pl.Series(ranks), known, SortKey("")) for ranks in (rows, marks))
    return _count_up_to(pl.Series(marks), pl.Series(rows))


def _count_up_to(bounds: pl.Series, values: pl.Series) -> npt.NDArray[np.intp]:
    return bounds.search_sorted(values, side="right").to_numpy().astype(np.intp)


def _rank(values: pl.Series, distinct: pl.Series, key: SortKey) -> npt.NDArray[np.intp]:
    """Small integers that compare as the values do with `distinct`: even if equal to one, else odd."""
    top = 2 * distinct.len() + 2
    ranks = np.ones(values.len(), dtype=np.intp)
    if distinct.len():
        below = distinct.search_sorted(values, side="left")
        equal = (distinct.gather(below.clip(0, distinct.len() - 1)) == values).fill_null(False)
        ranks += 2 * below.to_numpy().astype(np.intp) + equal.to_numpy()
    if key.descending:
        ranks = top - ranks
    if values.has_nulls():
        ranks[values.is_null().to_numpy()] = top if key.nulls_last else 0
    return ranks


def telling_keys(bounds: pl.DataFrame, keys: Sequence[SortKey]) -> Sequence[SortKey]:
    """The fewest leading keys that tell the bounds apart; routing needs no others."""
    for count in range(1, len(keys)):
        if keep(bounds, (key.name for key in keys[:count])).n_unique() == bounds.height:
            return keys[:count]
    return keys
