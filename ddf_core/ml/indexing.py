"""Categories as numbers."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Literal

import polars as pl

from ddf_core.errors import DataError, Site, require_option
from ddf_core.expr.coercion import unified
from ddf_core.expr.expression import Expr, col
from ddf_core.expr.terms import Kernel, Typed, row_wise
from ddf_core.frame import DDF
from ddf_core.frame.actions import fetch
from ddf_core.ml.columnwise import ColumnTransformer


def _indices(name: str, categories: pl.Series, strict: bool, values: pl.Series) -> pl.Series:
    numbers = pl.int_range(categories.len(), eager=True)
    result = values.replace_strict(categories, numbers, default=None, return_dtype=pl.Int64)
    if strict and result.null_count() > values.null_count():
        unseen = values.filter(result.is_null()).drop_nulls()[0]
        raise DataError(
            f'Column {name!r} holds {unseen!r}, which fit did not see. handle_unknown="null" allows that.'
        )
    return result


@row_wise("index")
def _INDEX(value: Typed, *, name: str, categories: pl.Series, strict: bool) -> Kernel:
    [values, _], dtype = unified([value, Typed(pl.lit(None), categories.dtype)])
    return Kernel(functools.partial(_indices, name, categories.cast(dtype), strict), [values], pl.Int64())


class StringIndexer(ColumnTransformer):
    """Numbers each column's distinct values from 0, in sorted order. Nulls stay null.

    >>> from ddf_core.ml import StringIndexer
    >>> StringIndexer(columns=["port"]).fit_transform(ddf.from_dict({"port": ["S", "C", None]})).to_dict()
    {'port': [1, 0, None]}
    """

    def __init__(
        self,
        columns: str | Sequence[str],
        output: str | Sequence[str] | None = None,
        *,
        handle_unknown: Literal["error", "null"] = "error",
    ) -> None:
        super().__init__(columns, output)
        self.handle_unknown = require_option("handle_unknown", handle_unknown, ("error", "null"))

    def _learn(self, frame: DDF) -> None:
        plans = [frame.select(name).distinct()._plan for name in self.columns]
        self._categories_ = [
            table.to_series().drop_nulls().sort() for table in fetch(plans, Site.here("StringIndexer.fit"))
        ]
        self.categories_: list[list[Any]] = [values.to_list() for values in self._categories_]

    def _expression(self, index: int, frame: DDF) -> Expr:
        name = self.columns[index]
        strict = self.handle_unknown == "error"
        return col(name)._call(_INDEX, name=name, categories=self._categories_[index], strict=strict)
