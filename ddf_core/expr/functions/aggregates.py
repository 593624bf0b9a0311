"""Aggregates, each as a state that partitions compute on their own and then merge."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from ddf_core.errors import DataError
from ddf_core.expr.coercion import as_type, require, require_numbers
from ddf_core.expr.functions.arithmetic import overflow_message
from ddf_core.expr.terms import Function, Kernel, Kind, Typed
from ddf_core.types import MAX_PRECISION


@dataclass(frozen=True)
class Aggregation:
    partial: Sequence[pl.Expr]
    """From a group's rows to its state columns."""
    merge: Callable[..., Sequence[pl.Expr]] | None
    """From several states of a group, in order, to one. None if a group's rows must all meet."""
    finish: Callable[..., pl.Expr | Kernel] = lambda state: state.expr
    """From the typed state columns to the result, row by row."""
    needs_order: bool = False


def aggregate(name: str) -> Callable[[Callable[..., Aggregation]], Function]:
    return lambda lower: Function(name, lower, Kind.AGGREGATE)


def _sums(*states: pl.Expr) -> list[pl.Expr]:
    return [state.sum() for state in states]


def _count(value: pl.Expr) -> pl.Expr:
    return value.count().cast(pl.Int64)


@aggregate("count")
def ROW_COUNT() -> Aggregation:
    return Aggregation([pl.len().cast(pl.Int64)], _sums)


@aggregate("count")
def COUNT(value: Typed) -> Aggregation:
    return Aggregation([_count(value.expr)], _sums)


def _total(value: Typed) -> pl.Expr:
    """A sum that cannot wrap. Arrow has no 128-bit integer, so that state travels as a decimal."""
    if value.dtype.is_float():
        return as_type(value, pl.Float64).sum()
    if value.dtype.is_decimal():
        return value.expr.sum()
    wide = pl.Int128 if value.dtype in (pl.Int64, pl.UInt64, pl.Duration) else pl.Int64
    return value.expr.to_physical().cast(wide).sum().cast(pl.Decimal(MAX_PRECISION, 0))


def _narrowed(dtype: pl.DataType, totals: pl.Series) -> pl.Series:
    result = totals.to_physical().cast(pl.UInt64 if dtype == pl.UInt64 else pl.Int64, strict=False)
    if result.null_count() > totals.null_count():
        raise DataError(overflow_message(f"the sum {totals.filter(result.is_null()).drop_nulls()[0]}"))
    return result.cast(dtype)


@aggregate("sum")
def SUM(value: Typed) -> Aggregation:
    if value.dtype != pl.Duration:
        require_numbers(value)
    dtype = value.dtype if value.dtype in (pl.UInt64, pl.Duration) else pl.Int64()
    is_whole = not (value.dtype.is_float() or value.dtype.is_decimal())

    def finish(total: Typed, count: Typed) -> pl.Expr | Kernel:
        result = pl.when(count.expr > 0).then(total.expr)
        return Kernel(functools.partial(_narrowed, dtype), [result], dtype) if is_whole else result

    return Aggregation([_total(value), _count(value.expr)], _sums, finish)


@aggregate("mean")
def MEAN(value: Typed) -> Aggregation:
    if value.dtype in (pl.Duration, pl.Datetime):
        dtype = value.dtype
        ticks = Typed(value.expr.to_physical(), pl.Int64())
        return Aggregation(
            [_total(ticks), _count(value.expr)],
            _sums,
            lambda total, count: (total.expr.to_physical() // count.expr).cast(pl.Int64).cast(dtype),
        )
    require_numbers(value)
    return Aggregation(
        [_total(value), _count(value.expr)],
        _sums,
        lambda total, count: pl.when(count.expr > 0).then(total.expr.cast(pl.Float64) / count.expr),
    )


def _extreme(name: str, pick: Callable[[pl.Expr, bool], pl.Expr]) -> Function:
    def lower(value: Typed) -> Aggregation:
        require("values that have an order", lambda dtype: not dtype.is_nested(), value)
        is_float = value.dtype.is_float()
        return Aggregation([pick(value.expr, is_float)], lambda state: [pick(state, is_float)])

    return Function(name, lower, Kind.AGGREGATE)


MIN = _extreme("min", lambda values, _: values.min())
MAX = _extreme("max", lambda values, is_float: values.nan_max() if is_float else values.max())


def _merge_moments(count: pl.Expr, mean: pl.Expr, squares: pl.Expr) -> list[pl.Expr]:
    # Means are taken relative to one of them, so that equal means merge without rounding.
    anchor = mean.drop_nulls().first()
    overall = anchor + (count * (mean - anchor)).sum() / count.sum()
    return [count.sum(), overall, (squares + count * (mean - overall) ** 2).sum()]


def _spread(name: str, of_variance: Callable[[pl.Expr], pl.Expr]) -> Function:
    def lower(value: Typed, *, ddof: int) -> Aggregation:
        require_numbers(value)
        number = as_type(value, pl.Float64)
        return Aggregation(
            [_count(number), number.mean(), number.var(ddof=0) * number.count()],
            _merge_moments,
            lambda count, _, squares: pl.when(count.expr > ddof).then(
                of_variance(squares.expr / (count.expr - ddof))
            ),
        )

    return Function(name, lower, Kind.AGGREGATE)


VAR = _spread("var", lambda variance: variance)
STD = _spread("std", lambda variance: variance.sqrt())


def _positional(name: str, pick: Callable[[pl.Expr], pl.Expr]) -> Function:
    def lower(value: Typed) -> Aggregation:
        return Aggregation(
            [pick(value.expr), pl.len() > 0],
            lambda state, has_rows: [pick(state.filter(has_rows)), has_rows.any()],
            lambda state, _: state.expr,
            needs_order=True,
        )

    return Function(name, lower, Kind.AGGREGATE)


FIRST = _positional("first", pl.Expr.first)
LAST = _positional("last", pl.Expr.last)


@aggregate("any_value")
def ANY_VALUE(value: Typed) -> Aggregation:
    return Aggregation([value.expr.drop_nulls().first()], lambda state: [state.drop_nulls().first()])


@aggregate("n_unique")
def N_UNIQUE(value: Typed) -> Aggregation:
    return Aggregation([value.expr.drop_nulls().n_unique().cast(pl.Int64)], None)


@aggregate("quantile")
def QUANTILE(value: Typed, *, fraction: float) -> Aggregation:
    require_numbers(value)
    return Aggregation([as_type(value, pl.Float64).quantile(fraction, "linear")], None)
