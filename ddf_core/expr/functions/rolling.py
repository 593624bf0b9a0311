"""Windows of a fixed number of rows."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from ddf_core.expr.coercion import as_type, require, require_numbers
from ddf_core.expr.functions.sketches import between
from ddf_core.expr.functions.windows import (
    VALUE,
    Groups,
    Scan,
    has_nan,
    restoring,
    scannable,
    summed,
    with_halo,
)
from ddf_core.expr.terms import Function, Kind, Typed


@dataclass(frozen=True)
class _Span:
    """The rows of a window, counted from its own."""

    before: int
    after: int
    min_samples: int

    def roll(
        self, method: Callable[..., pl.Expr], groups: Groups, values: pl.Expr = VALUE, **options: Any
    ) -> pl.Expr:
        """One of Polars's rolling methods, within each group."""
        size, center = self.before + 1 + self.after, self.after > 0
        return groups.each(
            method(values, window_size=size, min_samples=self.min_samples, center=center, **options)
        )

    def float_total(self, values: pl.Series, groups: Groups, *, averaged: bool) -> pl.Expr:
        """Polars subtracts each value that leaves, so a huge one spoils the rest of its partition."""
        present = values.is_not_null().to_numpy().astype(np.min_scalar_type(len(values)))
        with np.errstate(all="ignore"):
            totals, counts = self._sums(values.fill_null(0).to_numpy(), groups), self._sums(present, groups)
            result = pl.Series(totals / counts if averaged else totals)
        return pl.when(pl.lit(pl.Series(counts >= self.min_samples))).then(pl.lit(result))

    def _sums(self, values: npt.NDArray[Any], groups: Groups) -> npt.NDArray[Any]:
        """Adds runs of 1, 2, 4, ... rows, so that each sum is the same however the rows are split."""

        def add(target: npt.NDArray[Any], runs: npt.NDArray[Any], offset: int) -> None:
            later, earlier = slice(abs(offset), None), slice(0, max(len(values) - abs(offset), 0))
            to, source = (later, earlier) if offset >= 0 else (earlier, later)
            same = True if groups.starts is None else groups.labels[to] == groups.labels[source]
            np.add(target[to], runs[source], out=target[to], where=np.asarray(same))

        totals = np.zeros_like(values)
        for direction, start, rows in ((1, 0, self.before + 1), (-1, 1, self.after)):
            runs = values
            for bit in range(rows.bit_length()):
                if bit:
                    halves, runs = runs, runs.copy()
                    add(runs, halves, direction << (bit - 1))
                if rows >> bit & 1:
                    add(totals, runs, direction * (start + rows % (1 << bit)))
        return totals


def _rolling(name: str, build: Callable[..., Scan]) -> Function:
    def lower(value: Typed, *, window_size: int, min_samples: int, center: bool, **options: Any) -> Scan:
        after = (window_size - 1) // 2 if center else 0
        span = _Span(window_size - 1 - after, after, min_samples)
        return with_halo(build(value, span, **options), span.before, span.after)

    return Function(f"rolling_{name}", lower, Kind.ORDER_DEPENDENT)


def _floats(value: Typed) -> pl.Expr:
    require_numbers(value)
    return as_type(value, pl.Float64)


def _sum(value: Typed, span: _Span) -> Scan:
    if value.dtype.is_float():
        return summed(value, functools.partial(span.float_total, averaged=False))
    return summed(value, lambda _, groups: span.roll(pl.Expr.rolling_sum, groups))


def _mean(value: Typed, span: _Span) -> Scan:
    return Scan(_floats(value), functools.partial(span.float_total, averaged=True))


def _spread(method: Callable[..., pl.Expr], value: Typed, span: _Span, *, ddof: int) -> Scan:
    return Scan(_floats(value), lambda _, groups: span.roll(method, groups, ddof=ddof))


def _extreme(value: Typed, compute: Callable[[pl.Series, Groups], pl.Expr]) -> Scan:
    require("a number or a time", lambda t: t.is_numeric() or t.is_temporal() or t == pl.Boolean, value)
    if value.dtype.is_decimal():
        return Scan(value.expr.to_physical(), compute, finish=restoring(value.dtype))
    return Scan(scannable(value), compute)


def _max(value: Typed, span: _Span) -> Scan:
    return _extreme(value, lambda _, groups: span.roll(pl.Expr.rolling_max, groups))


def _min(value: Typed, span: _Span) -> Scan:
    def compute(values: pl.Series, groups: Groups) -> pl.Expr:
        lowest = functools.partial(span.roll, pl.Expr.rolling_min, groups)
        if not has_nan(values):
            return lowest()
        only_nan = lowest(VALUE.is_nan())
        return pl.when(only_nan).then(float("nan")).otherwise(lowest(VALUE.fill_nan(float("inf"))))

    return _extreme(value, compute)


def _quantile(value: Typed, span: _Span, *, fraction: float) -> Scan:
    def compute(values: pl.Series, groups: Groups) -> pl.Expr:
        def at(interpolation: str) -> pl.Expr:
            return span.roll(pl.Expr.rolling_quantile, groups, quantile=fraction, interpolation=interpolation)

        if values.is_finite().all():
            return at("linear")
        count = span.roll(pl.Expr.rolling_sum, groups, VALUE.is_not_null().cast(pl.Int64))
        return between(at("lower"), at("higher"), (count - 1) * fraction % 1)

    return Scan(_floats(value), compute)


SUM = _rolling("sum", _sum)
MEAN = _rolling("mean", _mean)
MAX = _rolling("max", _max)
MIN = _rolling("min", _min)
VAR = _rolling("var", functools.partial(_spread, pl.Expr.rolling_var))
STD = _rolling("std", functools.partial(_spread, pl.Expr.rolling_std))
QUANTILE = _rolling("quantile", _quantile)
