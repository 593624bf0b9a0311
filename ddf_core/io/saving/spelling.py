"""Values that Polars would change as it turns them into text."""

from __future__ import annotations

from typing import Any

import polars as pl

from ddf_core.expr.coercion import TICKS_IN_A_DAY
from ddf_core.io.dataset import leaves_of, table_of

# No zone has been a fraction of a minute away from UTC since 1972.
_DAYS_UNTIL_WHOLE_MINUTES = 3 * 365


def with_exact_offsets(table: pl.DataFrame) -> pl.DataFrame:
    """In UTC, the columns whose offsets would be rounded to minutes."""
    zoned = [table[name] for name, dtype in table.schema.items() if _in_utc(dtype) != dtype]
    odd = {each.name for each in zoned if any(map(_has_odd_offset, leaves_of(each)))}
    if not odd:
        return table
    return table_of((each.cast(_in_utc(each.dtype)) if each.name in odd else each for each in table), 0)


def key_text(values: pl.Series) -> pl.Series:
    """As folder names have them."""
    if values.dtype == pl.Time:
        return values.dt.to_string("%H:%M:%S%.f")
    text = values.cast(pl.String)
    if _has_odd_offset(values):
        return values.cast(_in_utc(values.dtype)).cast(pl.String).zip_with(_is_odd(values), text)
    return text


def _has_odd_offset(values: pl.Series) -> bool:
    dtype: Any = values.dtype
    if _in_utc(dtype) == dtype:
        return False
    is_early = values.to_physical() < _DAYS_UNTIL_WHOLE_MINUTES * TICKS_IN_A_DAY[dtype.time_unit]
    return is_early.any() and _is_odd(values.filter(is_early)).any()


def _is_odd(moments: pl.Series) -> pl.Series:
    return moments.dt.second() != moments.dt.convert_time_zone("UTC").dt.second()


def _in_utc(dtype: Any) -> Any:
    if isinstance(dtype, pl.Struct):
        return pl.Struct({each.name: _in_utc(each.dtype) for each in dtype.fields})
    if isinstance(dtype, pl.List):
        return pl.List(_in_utc(dtype.inner))
    if isinstance(dtype, pl.Array):
        return pl.Array(_in_utc(dtype.inner), dtype.size)
    return pl.Datetime(dtype.time_unit, "UTC") if getattr(dtype, "time_zone", None) else dtype
