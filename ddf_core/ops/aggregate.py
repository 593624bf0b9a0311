"""Aggregating by keys, or over the whole frame."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace

import polars as pl

from ddf_core.errors import PlanError, Site
from ddf_core.expr.compiler import Program, checking, compile_terms
from ddf_core.expr.functions.aggregates import Aggregation
from ddf_core.expr.terms import Call, Column, Function, Kind, Term, Typed, columns_of, spans_rows, substitute
from ddf_core.ops.distinct import decided_by_keys
from ddf_core.ops.node import Node
from ddf_core.ops.project import as_columns, select
from ddf_core.ops.reduction import reduce_by_key
from ddf_core.runtime.flow import Context, Flow, Step
from ddf_core.runtime.job import Job
from ddf_core.runtime.primitives import resized, single, tree_reduce, whole
from ddf_core.runtime.shuffle import half
from ddf_core.tables import Batches, column, columns, concat, empty, keep
from ddf_core.traversal import bottom_up
from ddf_core.types import Schema, require_unique

_STATE = "__state"


@dataclass(frozen=True)
class _States:
    """The state columns of all of a node's aggregates, side by side."""

    keys: Sequence[str]
    partials: Sequence[pl.Expr]
    merges: Sequence[pl.Expr]
    mergeable: bool

    def partial(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self._grouped(rows, self.partials)

    def merge(self, states: pl.DataFrame) -> pl.DataFrame:
        return self._grouped(states, self.merges)

    def is_state(self, piece: pl.DataFrame) -> bool:
        return f"{_STATE}0" in piece.columns

    def _grouped(self, frame: pl.DataFrame, states: Sequence[pl.Expr]) -> pl.DataFrame:
        if not self.keys:
            return frame.select(states) if states else pl.DataFrame(height=1)
        return frame.rechunk().group_by(columns(self.keys), maintain_order=True).agg(states)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Aggregate(Node):
    keys: tuple[str, ...]
    calls: Mapping[str, Call]
    """Aggregates whose arguments are plain columns."""

    @functools.cached_property
    def compiled(self) -> tuple[_States, Program]:
        partials: list[pl.Expr] = []
        merges: list[pl.Expr] = []
        results: dict[str, Term] = {}
        aggregations = [bind(call, self.input) for call in self.calls.values()]
        for name, aggregation in zip(self.calls, aggregations, strict=True):
            names = [f"{_STATE}{len(partials) + index}" for index in range(len(aggregation.partial))]
            partials += map(pl.Expr.alias, aggregation.partial, names)
            if aggregation.merge:
                merges += map(pl.Expr.alias, aggregation.merge(*columns(names)), names)
            results[name] = Call(
                Function(self.calls[name].function.name, aggregation.finish), tuple(map(Column, names))
            )
        states = _States(self.keys, partials, merges, all(each.merge for each in aggregations))
        return states, compile_terms(results, states.partial(empty(self.input.schema)).schema)

    def derive_schema(self) -> Schema:
        return {**{key: self.input.schema[key] for key in self.keys}, **self.compiled[1].types}

    def derive_order(self) -> bool:
        return not self.keys

    def lower(self, job: Job, *flows: Flow) -> Flow:
        states, finish = self.compiled
        [flow] = flows
        flow = (
            reduce_by_key(job, flow, self.site, states) if self.keys else self._whole_frame(job, flow, states)
        )
        names = tuple(self.schema)
        return flow.then(Step.each(self.site, lambda batch: keep(finish(batch), names)))

    def _whole_frame(self, job: Job, flow: Flow, states: _States) -> Flow:
        if not states.mergeable:
            return resized(single(job, flow, self.site).then(whole(self.site, states.partial), "changed"), 1)
        if len(flow) > 1:
            job.decide(self.site, "tree reduce", "there are no keys, so each partition reduces to one row")
        site = half(self.site, "reduce first") if len(flow) > 1 else self.site
        flow = resized(flow.then(Step.stream(site, functools.partial(_one_state, states)), "changed"), 1)
        return resized(tree_reduce(job, flow, whole(self.site, states.merge)), 1).with_layout(None)

    def needs(self, wanted: Set[str]) -> Sequence[Set[str]]:
        return [{*self.keys, *columns_of(*(call for name, call in self.calls.items() if name in wanted))}]

    def pruned(self, inputs: Sequence[Node], wanted: Set[str]) -> Node:
        return self.over(inputs, calls={name: call for name, call in self.calls.items() if name in wanted})

    def filter_below(self, predicate: Term) -> dict[int, Term] | None:
        return {0: predicate} if self.keys and decided_by_keys(predicate, self.keys, self.schema) else None


def _one_state(states: _States, batches: Batches, context: Context) -> Batches:
    yield states.merge(concat(map(states.partial, batches)))


def bind(call: Call, node: Node) -> Aggregation:
    """How to compute an aggregate of plain columns of this node."""
    arguments = [
        Typed(column(name), node.schema[name]) for term in call.arguments for name in columns_of(term)
    ]
    with checking(call):
        aggregation: Aggregation = call.function.lower(*arguments, **call.options)
        if aggregation.needs_order and not node.ordered:
            raise PlanError(
                "this needs a row order, and a frame has none after a join, group_by or distinct. "
                "Sort the frame first, or give order_by=."
            )
    return aggregation


def aggregated(node: Node, keys: Mapping[str, Term], results: Mapping[str, Term], site: Site) -> Node:
    """Plan `results`, which are row-wise expressions of aggregates of row-wise expressions."""
    require_unique([*keys, *results])
    outer = bottom_up(results.values(), stop=spans_rows)
    calls = [term for term in outer if isinstance(term, Call) and spans_rows(term)]
    for term in outer:
        if isinstance(term, Column) and term.name not in keys:
            compile_terms({"": term}, node.schema)
            raise PlanError(
                f"Column {term.name!r} is neither a key nor inside an aggregate such as sum or first."
            )
    for call in calls:
        if call.function.kind is not Kind.AGGREGATE:
            raise PlanError(f"In {call!r}: expected an aggregate. Compute windows with with_columns first.")
    arguments = [argument for call in calls for argument in call.arguments]
    node, names = as_columns(node, [*keys.values(), *arguments], site, "input")
    key_names = dict(zip(keys, names, strict=False))
    plain = iter(names[len(keys) :])
    bound = {
        f"__result{index}": replace(call, arguments=tuple(Column(next(plain)) for _ in call.arguments))
        for index, call in enumerate(calls)
    }
    node = Aggregate(site=site, inputs=(node,), keys=tuple(dict.fromkeys(key_names.values())), calls=bound)
    made: dict[Term, Term] = {call: Column(name) for call, name in zip(calls, bound, strict=True)}
    made |= {term: Column(key_names[term.name]) for term in outer if isinstance(term, Column)}
    finished = substitute(list(results.values()), made.__getitem__, made.__contains__)
    named = {name: Column(source) for name, source in key_names.items()}
    return select(node, {**named, **dict(zip(results, finished, strict=True))}, site)
