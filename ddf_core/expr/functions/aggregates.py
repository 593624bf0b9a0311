"""Aggregates, each as a state that partitions compute on their own and then merge."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import polars as pl

from ddf_core.errors import DataError
from ddf_core.expr.coercion import as_type, require, require_booleans, require_numbers
from ddf_core.expr.functions import folds
from ddf_core.expr.functions.arithmetic import overflow_message
from ddf_core.expr.functions.folds import Fold
from ddf_core.expr.terms import Function, Kernel, Kind, Typed


class Holistic(NamedTuple):
    """What to compute in stages of its own, for a group too large to meet in one task."""

    values: pl.Expr
    statistic: Literal["n_unique", "mode"] | float
    """A number is the fraction of a quantile."""


@dataclass(frozen=True)
class Aggregation:
    partial: Sequence[pl.Expr | Fold]
    """From a group's rows to its state columns."""
    merge: Callable[..., Sequence[pl.Expr | Fold]] | Holistic
    """From several states of a group, in order, to one."""
    finish: Callable[..., pl.Expr | Kernel] = lambda state: state.expr
    """From the typed state columns to the result, row by row."""
    compact: Callable[[pl.Series], pl.Series] | None = None
    """Shrinks the first state column, after `partial` and after `merge`."""


def aggregate(name: str) -> Callable[[Callable[..., Aggregation]], Function]:
    return lambda lower: Function(name, lower, Kind.AGGREGATE)


def _counts(count: pl.Expr) -> list[Fold]:
    return [Fold(folds.plain_total, [count])]


def joined(*lists: pl.Expr) -> list[pl.Expr]:
    """Merges states that are lists by putting them end to end."""
    return [each.explode(empty_as_null=False, keep_nulls=False).implode() for each in lists]


def count_of(value: pl.Expr) -> Fold:
    return Fold(folds.value_count, [value])


@aggregate("count")
def ROW_COUNT() -> Aggregation:
    return Aggregation([Fold(folds.row_count, [])], _counts)


@aggregate("count")
def COUNT(value: Typed) -> Aggregation:
    return Aggregation([count_of(value.expr)], _counts)


def _of_total(value: Typed, finish: Callable[[Typed, Typed], pl.Expr | Kernel]) -> Aggregation:
    """From a sum that cannot wrap, and the number of values in it."""
    total, addends = folds.exact_total, value.expr
    if value.dtype.is_float():
        total, addends = folds.plain_total, as_type(value, pl.Float64)
    elif not (value.dtype.is_integer() or value.dtype.is_decimal()):
        addends = addends.cast(pl.Int64)
    return Aggregation(
        [Fold(total, [addends]), count_of(value.expr)],
        lambda totals, counts: [Fold(total, [totals]), *_counts(counts)],
        finish,
    )


def narrowed(dtype: pl.DataType, totals: pl.Series) -> pl.Series:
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
        return Kernel(functools.partial(narrowed, dtype), [result], dtype) if is_whole else result

    return _of_total(value, finish)


def continuous(value: Typed) -> Typed:
    """Dates as timestamps, since a mean or a quantile may fall within a day."""
    return Typed(value.expr.cast(pl.Datetime("us")), pl.Datetime("us")) if value.dtype == pl.Date else value


@aggregate("mean")
def MEAN(value: Typed) -> Aggregation:
    value = continuous(value)
    if value.dtype in (pl.Duration, pl.Datetime):
        dtype = value.dtype
        return _of_total(
            value, lambda total, count: (total.expr.to_physical() // count.expr).cast(pl.Int64).cast(dtype)
        )
    require_numbers(value)
    return _of_total(
        value, lambda total, count: pl.when(count.expr > 0).then(total.expr.cast(pl.Float64) / count.expr)
    )


def comparable(value: Typed) -> pl.Expr:
    require("values that have an order", lambda dtype: not dtype.is_nested(), value)
    return value.expr


def _extreme(name: str, by_polars: Callable[[pl.Expr], pl.Expr]) -> Function:
    by_numpy = functools.partial(folds.extreme, highest=name == "max")

    def lower(value: Typed) -> Aggregation:
        is_plain = value.dtype.is_integer() or value.dtype.is_float() or value.dtype.is_temporal()

        def pick(values: pl.Expr) -> list[pl.Expr | Fold]:
            return [Fold(by_numpy, [values]) if is_plain else by_polars(values)]

        return Aggregation(pick(comparable(value)), pick)

    return Function(name, lower, Kind.AGGREGATE)


MIN = _extreme("min", pl.Expr.min)
MAX = _extreme("max", pl.Expr.max)


def _overall_mean(count: pl.Expr, mean: pl.Expr) -> pl.Expr:
    # Means are taken relative to one of them, so that equal means merge without rounding.
    anchor = mean.drop_nulls().first()
    return pl.when(count.sum() > 0).then(anchor + (count * (mean - anchor)).sum() / count.sum())


def _plain_number(value: Typed) -> pl.Expr:
    """Of a type that NumPy has."""
    return value.expr if value.dtype.is_integer() else as_type(value, pl.Float64)


def _merge_moments(count: pl.Expr, mean: pl.Expr, squares: pl.Expr) -> list[pl.Expr]:
    overall = _overall_mean(count, mean)
    return [count.sum(), overall, (squares + count * (mean - overall) ** 2).sum()]


def _spread(name: str, of_variance: Callable[[pl.Expr], pl.Expr]) -> Function:
    def lower(value: Typed, *, ddof: int) -> Aggregation:
        require_numbers(value)
        return Aggregation(
            [Fold(folds.moments, [_plain_number(value)], 3)],
            _merge_moments,
            lambda count, _, squares: pl.when(count.expr > ddof).then(
                of_variance(squares.expr / (count.expr - ddof))
            ),
        )

    return Function(name, lower, Kind.AGGREGATE)


VAR = _spread("var", lambda variance: variance)
STD = _spread("std", lambda variance: variance.sqrt())


def _merge_co_moments(*states: pl.Expr) -> list[pl.Expr]:
    count, x_mean, _, _, y_mean, _, products = states
    x, y = _merge_moments(*states[:3]), _merge_moments(*states[3:6])
    return [*x, *y, (products + count * (x_mean - x[1]) * (y_mean - y[1])).sum()]


def _joint(name: str, of_sums: Callable[..., pl.Expr]) -> Function:
    """Of the rows where both are present, from their count and their centred sums x², y² and xy."""

    def lower(a: Typed, b: Typed, *, ddof: int) -> Aggregation:
        require_numbers(a, b)

        def finish(*states: Typed) -> pl.Expr:
            count, _, x_squares, _, _, y_squares, products = (state.expr for state in states)
            return pl.when(count > ddof).then(of_sums(count - ddof, x_squares, y_squares, products))

        moments = Fold(folds.moments, [_plain_number(a), _plain_number(b)], 7)
        return Aggregation([moments], _merge_co_moments, finish)

    return Function(name, lower, Kind.AGGREGATE)


def _pearson(_: pl.Expr, x_squares: pl.Expr, y_squares: pl.Expr, products: pl.Expr) -> pl.Expr:
    # By the ratio, a column's correlation with itself is exactly 1. But it can overflow or underflow.
    ratio = y_squares / x_squares
    is_safe = ratio.is_between(1e-300, 1e300)
    scale = pl.when(is_safe).then(x_squares * ratio.sqrt()).otherwise(x_squares.sqrt() * y_squares.sqrt())
    return (
        pl.when((scale == 0) | scale.is_infinite())
        .then(float("nan"))
        .otherwise((products / scale).clip(-1, 1))
    )


COVARIANCE = _joint("covariance", lambda freedom, _, __, products: products / freedom)
CORRELATION = _joint("correlation", _pearson)


@aggregate("any_value")
def ANY_VALUE(value: Typed) -> Aggregation:
    return Aggregation([value.expr.drop_nulls().first()], lambda state: [state.drop_nulls().first()])


def _quantifier(name: str, holds: Callable[[pl.Expr], pl.Expr]) -> Function:
    def lower(value: Typed) -> Aggregation:
        require_booleans(value)
        return Aggregation([holds(as_type(value, pl.Boolean))], lambda state: [holds(state)])

    return Function(name, lower, Kind.AGGREGATE)


# As in SQL, both are null where there are no values.
ANY = _quantifier("any", pl.Expr.max)
ALL = _quantifier("all", pl.Expr.min)
