"""Keeping and ordering rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Self

import polars as pl

from ddf_core.errors import PlanError, Site, require_count
from ddf_core.expr.aggregate_methods import per_key
from ddf_core.expr.base import column_term
from ddf_core.expr.compiler import type_of
from ddf_core.expr.functions.logic import conjuncts
from ddf_core.expr.terms import Term
from ddf_core.frame.base import ColumnLike, FrameBase, flattened
from ddf_core.kernels.packing import SortKey
from ddf_core.ops.filter import Filter
from ddf_core.ops.limit import Limit
from ddf_core.ops.node import Node
from ddf_core.ops.project import as_columns, choose
from ddf_core.ops.sort import Sort
from ddf_core.ops.windows.node import windowed


class RowMethods(FrameBase):
    def filter(self, condition: ColumnLike, *others: ColumnLike) -> Self:
        """The rows for which every condition is true, so not those for which one is null.

        >>> ddf.range(5).filter((col("id") > 1) & (col("id") != 3)).to_dict()
        {'id': [2, 4]}
        """
        site = Site.here("filter")
        plan, terms = windowed(self._plan, [column_term(each)[1] for each in (condition, *others)], site)
        parts: list[Term] = []
        for term in terms:
            parts += conjuncts(term) if type_of(term, plan.schema) == pl.Boolean else [term]
        return self._with(choose(Filter(site=site, inputs=(plan,), conditions=tuple(parts)), self.columns))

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
    terms = [column_term(key)[1] for key in flattened(keys)]
    plan, names = as_columns(*windowed(plan, terms, site), site, "sort_key")
    if not names:
        raise PlanError(f"{site.operator} needs at least one key.")
    flags = per_key("descending", descending, len(names)), per_key("nulls_last", nulls_last, len(names))
    by_name: dict[str, SortKey] = {}
    for key in map(SortKey, names, *flags):
        by_name.setdefault(key.name, key)
    return plan, tuple(by_name.values())
