"""Casts and value replacement."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

import polars as pl

from ddf_core.errors import DataError, PlanError, first_line
from ddf_core.expr.coercion import require
from ddf_core.expr.functions.logic import literal_column
from ddf_core.expr.terms import Kernel, Literal, Typed, row_wise
from ddf_core.types import common_type, type_name

_BOOLEAN_WORDS = {"true": True, "false": False, "t": True, "f": False, "1": True, "0": False}
_CLOCK = "%H:%M:%S%.f"
_MOMENT_FORMATS = (f"%Y-%m-%d {_CLOCK}", "%Y-%m-%d %H:%M", "%Y-%m-%d")


def parse_text(text: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Text as values of `dtype`, null where it does not parse. Dates and times are ISO 8601."""
    if dtype in (pl.String, pl.Binary):
        return text.cast(dtype)
    text = text.str.strip_chars()
    if dtype == pl.Boolean:
        return text.str.to_lowercase().replace_strict(_BOOLEAN_WORDS, default=None, return_dtype=pl.Boolean)
    if dtype == pl.Date:
        return text.str.to_date("%Y-%m-%d", strict=False)
    if dtype == pl.Time:
        return pl.coalesce(text.str.to_time(form, strict=False) for form in (_CLOCK, "%H:%M"))
    if isinstance(dtype, pl.Datetime):
        return _parse_moment(text.str.replace("T", " ", literal=True), dtype)
    return text.cast(dtype, strict=False)


def _parse_moment(text: pl.Expr, dtype: pl.Datetime) -> pl.Expr:
    parse = functools.partial(text.str.to_datetime, time_unit=dtype.time_unit, strict=False)
    wall_clock = pl.coalesce(parse(form) for form in _MOMENT_FORMATS)
    with_offset = pl.coalesce(parse(f"{form}%#z") for form in _MOMENT_FORMATS[:2])
    if dtype.time_zone is None:
        return pl.coalesce(wall_clock, with_offset.dt.replace_time_zone(None))
    in_zone = wall_clock.dt.replace_time_zone(dtype.time_zone, ambiguous="null", non_existent="null")
    return pl.coalesce(in_zone, with_offset.dt.convert_time_zone(dtype.time_zone))


def _converted(value: pl.Expr, source: pl.DataType, dtype: pl.DataType) -> pl.Expr:
    if source == pl.String:
        return parse_text(value, dtype)
    result = value.cast(dtype, strict=False)
    if dtype == pl.Float32 and source == pl.Float64:
        return pl.when(result.is_finite() | ~value.is_finite()).then(result)
    return result


@row_wise("try_cast")
def TRY_CAST(value: Typed, *, dtype: pl.DataType) -> pl.Expr:
    return _converted(value.expr, value.dtype, dtype)


def _cast(dtype: pl.DataType, values: pl.Series) -> pl.Series:
    if values.dtype.is_nested():
        return values.cast(dtype)
    result = values.to_frame("value").select(_converted(pl.col("value"), values.dtype, dtype)).to_series()
    if result.null_count() > values.null_count():
        culprit = values.filter(result.is_null() & values.is_not_null())[0]
        raise DataError(
            f"{culprit!r} cannot be cast to {type_name(dtype)}. try_cast gives null for such values."
        )
    return result


@row_wise("cast")
def CAST(value: Typed, *, dtype: pl.DataType) -> pl.Expr | Kernel:
    if common_type(value.dtype, dtype) == dtype and not dtype.is_temporal() and not dtype.is_decimal():
        return value.expr.cast(dtype)
    try:
        _cast(dtype, pl.Series([None], dtype=value.dtype))
    except pl.exceptions.PolarsError:
        raise PlanError(f"{type_name(value.dtype)} cannot be cast to {type_name(dtype)}.") from None
    return Kernel(functools.partial(_cast, dtype), [value.expr], dtype)


def _mapped(name: str, old: pl.Series, new: pl.Series, values: pl.Series) -> pl.Series:
    unmapped = values.filter(~values.is_in(old.drop_nulls().implode()))
    if unmapped.len():
        raise DataError(
            f"{name} holds {unmapped[0]!r}, which the mapping lacks. The mapping changes the type to "
            f"{type_name(new.dtype)}, so it must cover every value."
        )
    return values.replace_strict(old, new, default=None, return_dtype=new.dtype)


@row_wise("replace")
def REPLACE(value: Typed, *, old: Sequence[Literal], new: Sequence[Literal], name: str) -> pl.Expr | Kernel:
    compared, keys = literal_column(old, value)
    try:
        kept, replacements = literal_column(new, value)
    except PlanError:
        _, replacements = literal_column(new, Typed(pl.lit(None), pl.Null()))
        return Kernel(functools.partial(_mapped, name, keys, replacements), [compared], replacements.dtype)
    return compared.replace_strict(keys, replacements, default=kept, return_dtype=replacements.dtype)


@row_wise("replace")
def REPLACE_PATTERNS(value: Typed, *, patterns: Sequence[tuple[str, str | None]]) -> pl.Expr:
    """Each pattern's matches are replaced in turn; null as the replacement nulls the whole value."""
    require("text", lambda dtype: dtype == pl.String, value)
    text = value.expr.cast(pl.String)
    for pattern, replacement in patterns:
        try:
            pl.Series([""]).str.contains(pattern)
        except pl.exceptions.PolarsError as error:
            raise PlanError(f"{pattern!r} is not a regular expression: {first_line(error)}") from None
        if replacement is None:
            text = pl.when(~text.str.contains(pattern)).then(text)
        else:
            groups = re.sub(r"\\(\d+)", r"${\1}", replacement.replace("$", "$$"))
            text = text.str.replace_all(pattern, groups)
    return text
