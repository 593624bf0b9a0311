"""Values as text, where Polars's own cast would change them."""

from __future__ import annotations

from typing import Any

import polars as pl

from ddf_core.expr.coercion import TICKS_IN_A_DAY

CLOCK = "%H:%M:%S%.f"
# No zone has been a fraction of a minute away from UTC since 1972.
_DAYS_UNTIL_WHOLE_MINUTES = 3 * 365


def printed(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Polars drops a time's fraction of a second, and rounds a zone's offset to minutes."""
    if dtype == pl.Time:
        return value.dt.to_string(CLOCK)
    if getattr(dtype, "time_zone", None) in (None, "UTC"):
        return value.cast(pl.String)
    in_utc = pl.when(has_odd_offset(value, dtype)).then(value).dt.convert_time_zone("UTC")
    return pl.coalesce(in_utc.cast(pl.String), value.cast(pl.String))


def has_odd_offset(moment: pl.Expr, dtype: Any) -> pl.Expr:
    """True where its zone was no whole number of minutes from UTC, and else false or null."""
    is_early = moment.to_physical() < _DAYS_UNTIL_WHOLE_MINUTES * TICKS_IN_A_DAY[dtype.time_unit]
    early = pl.when(is_early).then(moment)
    return early.dt.second() != early.dt.convert_time_zone("UTC").dt.second()
