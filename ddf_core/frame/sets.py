"""Combining frames that have the same columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from ddf_core.errors import PlanError, Site, listing
from ddf_core.expr.functions.casting import CAST
from ddf_core.expr.terms import Call, Column, Term
from ddf_core.frame.base import FrameBase, plan_of
from ddf_core.ops.node import Node
from ddf_core.ops.project import select
from ddf_core.ops.union import Union
from ddf_core.tables import unify


class SetMethods(FrameBase):
    def union(self, *others: FrameBase) -> Self:
        """This frame's rows, then the others'. Columns are matched by position, and duplicates stay.

        >>> ddf.range(2).union(ddf.range(1)).to_dict()
        {'id': [0, 1, 0]}
        """
        site = Site.here("union")
        return self._with(Union(site=site, inputs=aligned([self._plan, *map(plan_of, others)], site)))


def aligned(plans: Sequence[Node], site: Site) -> tuple[Node, ...]:
    """The plans with the first one's names, by position, and with common types."""
    names = list(plans[0].schema)
    for plan in plans:
        if len(plan.schema) != len(names):
            raise PlanError(
                f"{site.operator} needs equally many columns: {listing(names)} and {listing(plan.schema)}."
            )
        if any(theirs != mine and theirs in names for mine, theirs in zip(names, plan.schema, strict=True)):
            raise PlanError(
                f"{site.operator} matches columns by position, but these are in another order: "
                f"{listing(names)} and {listing(plan.schema)}. Reorder them, or use union_by_name."
            )
    schema = unify([dict(zip(names, plan.schema.values(), strict=True)) for plan in plans])

    def conformed(plan: Node) -> Node:
        if list(plan.schema.items()) == list(schema.items()):
            return plan
        terms: dict[str, Term] = {}
        for (name, dtype), (source, found) in zip(schema.items(), plan.schema.items(), strict=True):
            terms[name] = (
                Column(source) if found == dtype else Call(CAST, (Column(source),), {"dtype": dtype})
            )
        return select(plan, terms, site)

    return tuple(map(conformed, plans))
