"""Rescaling numeric columns."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ddf_core.errors import DataError, PlanError
from ddf_core.expr.expression import Expr, col
from ddf_core.frame import DDF
from ddf_core.ml.columnwise import ColumnTransformer
from ddf_core.types import type_name


class StandardScaler(ColumnTransformer):
    """Subtracts the mean and divides by the population standard deviation. Nulls are skipped and stay null.

    >>> from ddf_core.ml import StandardScaler
    >>> StandardScaler(columns=["x"]).fit_transform(ddf.from_dict({"x": [1, 3]})).to_dict()
    {'x': [-1.0, 1.0]}
    """

    def __init__(
        self,
        columns: str | Sequence[str],
        output: str | Sequence[str] | None = None,
        *,
        with_mean: bool = True,
        with_std: bool = True,
    ) -> None:
        super().__init__(columns, output)
        self.with_mean, self.with_std = with_mean, with_std

    def _check(self, frame: DDF) -> None:
        super()._check(frame)
        for name in self.columns:
            if not (dtype := frame._plan.schema[name]).is_numeric():
                raise PlanError(f"Column {name!r} is {type_name(dtype)}; StandardScaler needs numbers.")

    def _learn(self, frame: DDF) -> None:
        moments = (each for c in map(col, self.columns) for each in (c.count(), c.mean(), c.var(ddof=0)))
        row = frame.agg(**{str(index): moment for index, moment in enumerate(moments)}).to_polars().row(0)
        counts, self.mean_, self.var_ = np.array(row, dtype=float).reshape(-1, 3).T
        for name, count, variance in zip(self.columns, counts, self.var_, strict=True):
            if not np.isfinite(variance):
                raise DataError(f"Column {name!r} holds {'NaN or an infinity' if count else 'no values'}.")
        self.n_samples_seen_ = counts.astype(int)
        # A constant column's variance is rounding noise, which must not be blown up.
        constant = self.var_ <= (8 * np.finfo(float).eps * self.mean_) ** 2
        self.scale_ = np.where(constant, 1.0, np.sqrt(self.var_))

    def _expression(self, index: int, frame: DDF) -> Expr:
        value = col(self.columns[index]).cast("float64")
        value = value - self.mean_[index] if self.with_mean else value
        return value / self.scale_[index] if self.with_std else value
