"""Keeping and ordering rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Self

import polars as pl

from ddf_core.errors import PlanError, Site, require_count
from ddf_core.expr.base import column_term
from ddf_core.expr.compiler import type_of
from ddf_core.expr.functions.logic import conjuncts
from ddf_core.frame.base import ColumnLike, FrameBase, flattened
from ddf_core.kernels.packing import SortKey
from ddf_core.ops.filter import Filter
from ddf_core.ops.limit import Limit
from ddf_core.ops.node import Node
from ddf_core.ops.project import as_columns, choose
from ddf_core.ops.sort import Sort


class RowMethods(FrameBase):
    def filter(self, condition: ColumnLike) -> Self:
        """The rows for which the condition is true, so not those for which it is null.

        >>> ddf.range(5).filter((col("id") > 1) & (col("id") != 3)).to_dict()
        {'id': [2, 4]}
        """
        _, term = column_term(condition)
        parts = conjuncts(term) if type_of(term, self._plan.schema) == pl.Boolean else [term]
        return self._with(Filter(site=Site.here("filter"), inputs=(self._plan,), conditions=tuple(parts)))

    def limit(self, n: int) -> Self:
        """The first `n` rows; any `n`, if the frame has no order.

        >>> ddf.range(10**12, partitions=4).limit(2).to_dict()
        {'id': [0, 1]}
        """
        return self._with(Limit(site=Site.here("limit"), inputs=(self._plan,), rows=require_count("n", n)))

    def sort(
        self,
        *keys: ColumnLike | Iterable[ColumnLike],
        descending: bool | Sequence[bool] = False,
        nulls_last: bool | Sequence[bool] = True,
    ) -> Self:
        """A stable sort. In a frame with no order, ties go by the other columns.

        >>> ddf.from_dict({"a": [2, None, 3]}).sort("a", descending=True).to_dict()
        {'a': [3, 2, None]}
        """
        site = Site.here("sort")
        plan, sort_keys = with_sort_keys(self._plan, keys, descending, nulls_last, site)
        return self._with(choose(Sort(site=site, inputs=(plan,), keys=sort_keys), self.columns))


def with_sort_keys(
    plan: Node,
    keys: Iterable[ColumnLike | Iterable[ColumnLike]],
    descending: bool | Sequence[bool],
    nulls_last: bool | Sequence[bool],
    site: Site,
) -> tuple[Node, tuple[SortKey, ...]]:
    """The plan with each key as a column, and those keys. A key that repeats counts the first time."""
    plan, names = as_columns(plan, [column_term(key)[1] for key in flattened(keys)], site, "sort_key")
    if not names:
        raise PlanError(f"{site.operator} needs at least one key.")
    flags = _per_key("descending", descending, len(names)), _per_key("nulls_last", nulls_last, len(names))
    by_name: dict[str, SortKey] = {}
    for key in map(SortKey, names, *flags):
        by_name.setdefault(key.name, key)
    return plan, tuple(by_name.values())


def _per_key(parameter: str, value: bool | Sequence[bool], count: int) -> list[bool]:
    flags = list(value) if isinstance(value, list | tuple) else [value] * count
    if len(flags) != count or any(flag not in (True, False) for flag in flags):
        raise PlanError(f"{parameter} must be True, False, or one of those for each of the {count} keys.")
    return [bool(flag) for flag in flags]
