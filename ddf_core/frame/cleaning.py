"""Dealing with nulls and unwanted values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

import polars as pl

from ddf_core.errors import PlanError, Site, require_count, require_option
from ddf_core.expr.coercion import adapt
from ddf_core.expr.functions.casting import REPLACE, REPLACE_PATTERNS
from ddf_core.expr.functions.logic import HAS_VALUES
from ddf_core.expr.literals import literal
from ddf_core.expr.terms import Call, Column, Term
from ddf_core.frame.base import FrameBase
from ddf_core.frame.columns import require_mapping
from ddf_core.ops.filter import Filter
from ddf_core.ops.project import assign
from ddf_core.types import common_type


class CleaningMethods(FrameBase):
    def dropna(
        self,
        subset: str | Iterable[str] | None = None,
        how: Literal["any", "all"] = "any",
        thresh: int | None = None,
    ) -> Self:
        """Without the rows that have any null, only nulls, or fewer than `thresh` values. NaN is a value.

        >>> ddf.from_dict({"a": [1, None, None], "b": [2, 3, None]}).dropna(how="all").count()
        2
        """
        names = self._names(subset)
        require_option("how", how, ("any", "all"))
        least = require_count("thresh", thresh) if thresh is not None else len(names) if how == "any" else 1
        if not names:
            return self
        condition = Call(HAS_VALUES, tuple(map(Column, names)), {"least": least})
        return self._with(Filter(site=Site.here("dropna"), inputs=(self._plan,), conditions=(condition,)))

    def replace(
        self, mapping: Mapping[Any, Any], subset: str | Iterable[str] | None = None, regex: bool = False
    ) -> Self:
        """Replace values, by default in every column that could hold them.

        If the new values are of another type, the column takes that type and a value not mapped raises.
        With `regex`, the keys are patterns, and their matches within text are replaced in turn.

        >>> ddf.from_dict({"sex": ["m", "f", None]}).replace({"m": 1, "f": 0}).to_dict()
        {'sex': [1, 0, None]}
        """
        require_mapping("replace", mapping)
        if regex and not all(
            isinstance(old, str) and isinstance(new, str | None) for old, new in mapping.items()
        ):
            raise PlanError("With regex=True, the mapping's keys and values must be strings.")
        terms: dict[str, Term] = {}
        for name in self._names(subset):
            fitting = {old: new for old, new in mapping.items() if could_hold(self._plan.schema[name], old)}
            if fitting:
                terms[name] = _replacement(name, fitting, regex)
            elif subset is not None and mapping:
                terms[name] = _replacement(name, mapping, regex)  # Compiling it names the mismatch.
        return self._with(assign(self._plan, terms, Site.here("replace")))


def could_hold(dtype: pl.DataType, value: Any) -> bool:
    try:
        return dtype != pl.Null and common_type(dtype, adapt(literal(value), dtype).dtype) is not None
    except PlanError:
        return False


def _replacement(name: str, mapping: Mapping[Any, Any], regex: bool) -> Term:
    if regex:
        return Call(REPLACE_PATTERNS, (Column(name),), {"patterns": tuple(mapping.items())})
    old, new = tuple(map(literal, mapping)), tuple(map(literal, mapping.values()))
    return Call(REPLACE, (Column(name),), {"old": old, "new": new, "name": f"Column {name!r}"})
