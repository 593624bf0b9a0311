"""Zoned timestamps that Polars's writers of text would move."""

from __future__ import annotations

from typing import Any

import polars as pl

from ddf_core.expr.functions.declaring import evaluate
from ddf_core.expr.functions.printing import has_odd_offset
from ddf_core.io.dataset import table_of
from ddf_core.tables import leaves_of


def with_exact_offsets(table: pl.DataFrame) -> pl.DataFrame:
    """In UTC, the columns whose offsets would be rounded to minutes."""
    zoned = [table[name] for name, dtype in table.schema.items() if _in_utc(dtype) != dtype]
    odd = {each.name for each in zoned if any(map(_has_odd_offset, leaves_of(each)))}
    if not odd:
        return table
    return table_of((each.cast(_in_utc(each.dtype)) if each.name in odd else each for each in table), 0)


def _has_odd_offset(values: pl.Series) -> bool:
    dtype = values.dtype
    return _in_utc(dtype) != dtype and evaluate(lambda moment: has_odd_offset(moment, dtype), values).any()


def _in_utc(dtype: Any) -> Any:
    if isinstance(dtype, pl.Struct):
        return pl.Struct({each.name: _in_utc(each.dtype) for each in dtype.fields})
    if isinstance(dtype, pl.List):
        return pl.List(_in_utc(dtype.inner))
    if isinstance(dtype, pl.Array):
        return pl.Array(_in_utc(dtype.inner), dtype.size)
    return pl.Datetime(dtype.time_unit, "UTC") if getattr(dtype, "time_zone", None) else dtype
