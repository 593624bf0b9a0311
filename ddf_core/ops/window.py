"""Windows: columns that depend on the other rows of a group, or of the whole frame."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, replace

import polars as pl

from ddf_core.errors import PlanError, Site
from ddf_core.expr.functions.ordered import takes_order
from ddf_core.expr.functions.windows import Windowed, within
from ddf_core.expr.terms import Call, Column, Kind, Term, columns_of, spans_rows, substitute
from ddf_core.kernels.arranging import looked_up, sort_order
from ddf_core.kernels.packing import SortKey
from ddf_core.ops.carries import scan_whole_frame
from ddf_core.ops.distinct import decided_by_keys
from ddf_core.ops.grouped import SAMPLE_ROWS, fits_a_task, group_states, key_shares
from ddf_core.ops.node import Node
from ddf_core.ops.project import as_columns
from ddf_core.ops.round_trip import round_trip
from ddf_core.ops.sort import range_shuffle
from ddf_core.ops.states import refuse_unordered, tie_columns, with_ties_broken
from ddf_core.ops.window_levels import Aggregates, Level, WholeGroups, compile_levels, identity
from ddf_core.runtime.files import batches_of
from ddf_core.runtime.flow import Context, Flow, Step
from ddf_core.runtime.job import Job
from ddf_core.runtime.primitives import broadcast, store, whole
from ddf_core.runtime.shuffle import half, hash_shuffle, shuffle_is_needless
from ddf_core.tables import Batches, concat, keep
from ddf_core.traversal import bottom_up
from ddf_core.types import Schema, require_columns

_LONGEST_REACH = 2**20


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Window(Node):
    """Adds the `outputs` of its calls. Without keys, all the calls have one order, of plain columns."""

    keys: tuple[str, ...]
    calls: Mapping[str, Windowed]
    """Their arguments are row-wise, and may read earlier calls by name."""
    outputs: tuple[str, ...]

    @functools.cached_property
    def compiled(self) -> tuple[list[Level], Schema]:
        return compile_levels(self.calls, self.keys, self.input.schema)

    @property
    def levels(self) -> list[Level]:
        return self.compiled[0]

    @property
    def runs_python(self) -> bool:
        return any(level.arguments.python for level in self.levels)

    @property
    def ties(self) -> list[str]:
        return [] if self.ordered or not _any_scans(self.calls) else list(self.input.schema)

    def derive_schema(self) -> Schema:
        reach = max((scan.reach for level in self.levels for scan in level.scans.values()), default=0)
        if reach > _LONGEST_REACH and not self.keys:
            raise PlanError(
                f"A window without keys may reach {_LONGEST_REACH:,} rows from its own, not {reach:,}. "
                "Join the frame to itself on with_row_index instead."
            )
        return {**self.input.schema, **{name: self.compiled[1][name] for name in self.outputs}}

    def lower(self, job: Job, *flows: Flow) -> Flow:
        [flow], site = flows, self.site
        in_one_table = WholeGroups(self.levels, self.keys, self.ties, self.outputs)
        if (self.keys or fits_a_task(job, flow)) and shuffle_is_needless(job, flow, site, self.keys):
            return flow.then(whole(site, in_one_table, self.runs_python))
        if not self.keys and not any(call.order for call in self.calls.values()):
            return self._in_place(job, flow) or flow
        if not _any_scans(self.calls):
            flow, shares = key_shares(job, flow, site, self.keys, self.input.schema)
            has_few_groups = shares.height <= min(flow.size.rows, SAMPLE_ROWS) * 0.75
            if has_few_groups and (result := self._in_place(job, flow)):
                return result

        def away(rows: Flow) -> Flow:
            if not self.keys:
                return self._sorted(job, rows)
            job.decide(site, "hash shuffle", f"a window's rows may be in any of {len(rows)} partitions")
            return hash_shuffle(job, rows, site, self.keys).then(
                Step.each(site, in_one_table, self.runs_python)
            )

        if not self.ordered:
            return away(flow)
        read = {*self.keys, *columns_of(*self.calls.values())}
        return round_trip(job, flow, site, [n for n in self.input.schema if n in read], away, self.outputs)

    def _sorted(self, job: Job, flow: Flow) -> Flow:
        order = next(iter(self.levels[0].orders.values()))
        others = [SortKey(name) for name in self.ties if name not in {key.name for key in order}]

        def sort(pieces: list[pl.DataFrame]) -> pl.DataFrame:
            rows = concat(pieces).rechunk()
            return rows[sort_order(rows, order, others)]

        flow = range_shuffle(job, flow, self.site, [*order, *others], sort)
        return self._in_place(job, flow) or flow

    def _in_place(self, job: Job, flow: Flow) -> Flow | None:
        """Moves no row. None if the aggregates of the groups turn out too large to broadcast."""
        site = self.site
        for level in self.levels:
            flow = (
                flow.then(Step.each(site, level.arguments, level.arguments.python))
                if level.arguments.types
                else flow
            )
            flow = store(job, flow, site)
            stored = flow
            if level.scans:
                flow = scan_whole_frame(job, flow, site, level.scans).then(Step.each(site, level.finish))
            if level.aggregates:
                if (step := self._broadcast(job, stored, level.aggregates, level.schema)) is None:
                    return None
                flow = flow.then(step)
        extra = {name for level in self.levels for name in level.arguments.types} | self.calls.keys()
        outputs = self.outputs
        return flow.then(
            Step.each(site, lambda b: keep(b, [*(n for n in b.columns if n not in extra), *outputs]))
        )

    def _broadcast(self, job: Job, flow: Flow, aggregates: Aggregates, schema: Schema) -> Step | None:
        site, keys = half(self.site, "aggregate"), self.keys
        read = {*keys, *columns_of(*self.calls.values())}
        names = [name for name in schema if name in read or name not in self.input.schema]
        flow = flow.then(Step.each(site, lambda batch: keep(batch, names)))
        states = group_states(job, flow, site, aggregates.states, schema)
        results = store(job, states.then(Step.each(site, aggregates.results)), site)
        if keys and job.driver and results.size.bytes > job.partition_bytes // 2:
            return None
        job.decide(self.site, "broadcast", "the groups are few, so their aggregates go to the rows")
        apply = functools.partial(_with_results, keys)
        return Step.stream(self.site, apply, files=broadcast(job, results, site))

    def _needed(self, wanted: Set[str]) -> dict[str, Windowed]:
        names = set(wanted)
        for name, call in reversed(list(self.calls.items())):
            names.update(columns_of(call) if name in names else ())
        return {name: call for name, call in self.calls.items() if name in names}

    def needs(self, wanted: Set[str]) -> Sequence[Set[str]]:
        calls = self._needed(wanted)
        seen = {*wanted, *(self.keys if calls else ()), *columns_of(*calls.values())} - self.calls.keys()
        return [seen if self.ordered or not _any_scans(calls) else {*tie_columns(self.input.schema, seen)}]

    def pruned(self, inputs: Sequence[Node], wanted: Set[str]) -> Node:
        outputs = tuple(name for name in self.outputs if name in wanted)
        return self.over(inputs, calls=self._needed(wanted), outputs=outputs) if outputs else inputs[0]

    def filter_below(self, predicate: Term) -> dict[int, Term] | None:
        return {0: predicate} if self.keys and decided_by_keys(predicate, self.keys, self.schema) else None


def _any_scans(calls: Mapping[str, Windowed]) -> bool:
    return any(call.function.kind is not Kind.AGGREGATE for call in calls.values())


def _with_results(keys: Sequence[str], batches: Batches, context: Context) -> Batches:
    results = concat(batches_of(context.sources))
    return (looked_up(batch, keys, results) for batch in batches)


def windowed(node: Node, terms: Sequence[Term], site: Site) -> tuple[Node, list[Term]]:
    """The node with a further column for each window in the terms, and row-wise terms that read those."""
    if not any(map(spans_rows, bottom_up(terms))):
        return node, list(terms)
    require_columns(node.schema, columns_of(*terms))
    pending = within(terms, ())
    while calls := _next_calls(pending):
        node, made = _add_window(node, calls, site)
        pending = substitute(pending, made.__getitem__, made.__contains__)
    return node, pending


def _placement(call: Windowed) -> tuple[Term, ...]:
    """The terms that say where the call's rows must be."""
    return call.keys or (() if call.function.kind is Kind.AGGREGATE else call.order)


def _next_calls(terms: Sequence[Term]) -> list[Windowed]:
    """The innermost window, and all that can share its shuffle."""
    taken: list[Windowed] = []
    waiting: set[Term] = set()
    chosen: Hashable = None
    for term in bottom_up(terms):
        if any(child in waiting for child in term.inputs):
            waiting.add(term)
        elif isinstance(term, Windowed):
            parts = tuple(map(identity, _placement(term)))
            place = frozenset(parts) if term.keys else tuple(zip(parts, term.descending, strict=False))
            chosen = chosen if taken else place
            if place == chosen:
                taken.append(term)
            else:
                waiting.add(term)
    return taken


def _add_window(node: Node, calls: Sequence[Windowed], site: Site) -> tuple[Node, dict[Term, Term]]:
    prefix = f"window{len(node.schema)}_"
    placing = list({identity(term): term for term in _placement(calls[0])}.values())
    placed, names = as_columns(node, placing, site, f"{prefix}key")
    keys = tuple(names) if calls[0].keys else ()
    made: dict[Term, Term] = {call: Column(f"__{prefix}{index}") for index, call in enumerate(calls)}
    known = made | dict(zip(placing, map(Column, names), strict=True))
    arguments = iter(
        substitute([each for call in calls for each in call.arguments], known.__getitem__, known.__contains__)
    )
    flat = [replace(call, arguments=tuple(next(arguments) for _ in call.arguments)) for call in calls]
    bare = with_ties_broken([_given_order(call) for call in flat], calls[0].keys, node)
    bound = {}
    for index, (call, own) in enumerate(zip(flat, bare, strict=True)):
        is_scan = call.function.kind is not Kind.AGGREGATE
        if is_scan and not (call.order or node.ordered):
            refuse_unordered(calls[index].bare)
        bound[f"__{prefix}{index}"] = (
            Windowed.of(own, (), call.order, call.descending) if is_scan else Windowed.of(own)
        )
    return Window(site=site, inputs=(placed,), keys=keys, calls=bound, outputs=tuple(bound)), made


def _given_order(call: Windowed) -> Call:
    """An aggregate that goes by an order takes the window's after its own."""
    if not takes_order(call):
        return call.bare
    descending = (*call.options["descending"], *call.descending)
    return Call(call.function, (*call.bare.arguments, *call.order), {"descending": descending})
