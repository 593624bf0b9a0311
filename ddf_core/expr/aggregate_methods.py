"""The aggregate methods of an expression. Nulls are skipped unless a method says otherwise."""

from __future__ import annotations

from typing import Self

from ddf_core.errors import PlanError, require_count
from ddf_core.expr.base import ExprBase
from ddf_core.expr.functions import aggregates


class AggregateMethods(ExprBase):
    def count(self) -> Self:
        """How many values are not null."""
        return self._call(aggregates.COUNT)

    def sum(self) -> Self:
        """The sum, or null if there are no values. An integer sum raises if it overflows 64 bits."""
        return self._call(aggregates.SUM)

    def mean(self) -> Self:
        return self._call(aggregates.MEAN)

    def min(self) -> Self:
        return self._call(aggregates.MIN)

    def max(self) -> Self:
        """The largest value. NaN is above every number."""
        return self._call(aggregates.MAX)

    def var(self, ddof: int = 1) -> Self:
        return self._call(aggregates.VAR, ddof=require_count("ddof", ddof))

    def std(self, ddof: int = 1) -> Self:
        return self._call(aggregates.STD, ddof=require_count("ddof", ddof))

    def median(self) -> Self:
        return self.quantile(0.5)

    def quantile(self, quantile: float) -> Self:
        """The exact quantile, interpolated linearly."""
        if not isinstance(quantile, int | float) or not 0 <= quantile <= 1:
            raise PlanError(f"A quantile is a number from 0 to 1, not {quantile!r}.")
        return self._call(aggregates.QUANTILE, fraction=float(quantile))

    def n_unique(self) -> Self:
        return self._call(aggregates.N_UNIQUE)

    def first(self) -> Self:
        """The first row's value, null or not."""
        return self._call(aggregates.FIRST)

    def last(self) -> Self:
        """The last row's value, null or not."""
        return self._call(aggregates.LAST)

    def any_value(self) -> Self:
        """Some value that is not null."""
        return self._call(aggregates.ANY_VALUE)
