"""The join node."""

from __future__ import annotations

import functools
from collections.abc import Sequence, Set
from dataclasses import dataclass

from ddf_core.errors import PlanError
from ddf_core.expr.terms import Term, columns_of
from ddf_core.kernels.joining import How, Joiner
from ddf_core.ops.filter import Sieve
from ddf_core.ops.join_strategies import COPYABLE, LEFT, RIGHT, JoinRun, Strategy
from ddf_core.ops.node import Node
from ddf_core.runtime.flow import Flow
from ddf_core.runtime.job import Job
from ddf_core.types import Schema


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Join(Node):
    """The inputs share no column name, and paired keys have the same type. No keys make a cross join."""

    how: How
    keys: tuple[tuple[str, ...], tuple[str, ...]]
    names: tuple[str, ...]
    conditions: tuple[Term, ...] = ()
    strategy: Strategy = "auto"

    @functools.cached_property
    def sieve(self) -> Sieve:
        return Sieve.compile(self.conditions, {**self.inputs[LEFT].schema, **self.inputs[RIGHT].schema})

    @property
    def runs_python(self) -> bool:
        return self.sieve.python

    def derive_schema(self) -> Schema:
        self.sieve  # noqa: B018 - compiling checks the conditions
        if self.strategy == "broadcast" and not COPYABLE[self.how]:
            raise PlanError("A full join cannot broadcast, since it keeps the unmatched rows of both sides.")
        both = {**self.inputs[LEFT].schema, **self.inputs[RIGHT].schema}
        return {name: both[name] for name in self.names}

    def derive_order(self) -> bool:
        return False

    def needs(self, wanted: Set[str]) -> Sequence[Set[str]]:
        used = {*wanted, *self.keys[LEFT], *self.keys[RIGHT], *columns_of(*self.conditions)}
        return [used & node.schema.keys() for node in self.inputs]

    def pruned(self, inputs: Sequence[Node], wanted: Set[str]) -> Node:
        return self.over(inputs, names=tuple(name for name in self.names if name in wanted))

    def filter_below(self, predicate: Term) -> dict[int, Term] | None:
        names = set(columns_of(predicate))
        for copied in COPYABLE[self.how]:
            if names <= self.inputs[1 - copied].schema.keys():
                return {1 - copied: predicate}
        return None

    def lower(self, job: Job, *flows: Flow) -> Flow:
        row_bytes = sum(flow.size.bytes // max(flow.size.rows, 1) for flow in flows)
        most_rows = max(1, min(job.tuning.batch_rows, job.partition_bytes // max(row_bytes, 1)))
        joiner = Joiner(self.how, *self.keys, self.names, self.sieve if self.conditions else None, most_rows)
        return JoinRun(job, self.site, joiner, self.runs_python, list(flows)).lower(self.strategy)
