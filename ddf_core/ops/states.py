"""The states of several aggregates side by side: made from rows, merged, and turned into results."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import NamedTuple, NoReturn

import numpy as np
import polars as pl

from ddf_core.errors import PlanError
from ddf_core.expr.compiler import Program, checking, compile_terms
from ddf_core.expr.functions.aggregates import Aggregation, Holistic
from ddf_core.expr.functions.ordered import Pick, takes_order
from ddf_core.expr.functions.sketches import float_codes
from ddf_core.expr.terms import Call, Column, Function, Term, Typed, columns_of, spans_rows
from ddf_core.kernels.arranging import group_labels, inverse, sort_order
from ddf_core.kernels.packing import SortKey, pack
from ddf_core.kernels.sorting import distinct_rows
from ddf_core.ops.node import Node
from ddf_core.tables import column, columns, empty, keep
from ddf_core.traversal import bottom_up
from ddf_core.types import Schema

_STATE, _LABEL = "__state", "__label"


class _Ranking(NamedTuple):
    """An order of rows, of which each group keeps the first or the last."""

    keys: tuple[SortKey, ...]
    ties: tuple[SortKey, ...]
    last: bool

    def renamed(self, names: Mapping[str, str]) -> _Ranking:
        keys, ties = (tuple(key._replace(name=names[key.name]) for key in part) for part in self[:2])
        return _Ranking(keys, ties, self.last)

    def ranks(self, frame: pl.DataFrame, groups: Sequence[str]) -> pl.Series:
        """Numbers that order each group's rows. A tie is left only where its first row is the right one."""
        if self.ties and groups:
            # Rows of different groups need not be told apart.
            frame = frame.with_columns(group_labels(frame, groups).alias(_LABEL))
            return inverse(sort_order(frame, [SortKey(_LABEL), *self.keys], self.ties))
        packed = pack(frame, [*self.keys, *self.ties], frame.height.bit_length())
        if packed is not None:
            return pl.Series(packed | np.arange(frame.height, dtype=np.uint64))
        values = frame[self.keys[0].name]
        if values.dtype.is_float() and len(self.keys) == 1 and not (self.ties or self.last):
            codes = float_codes(values.cast(pl.Float64))
            codes = ~codes if self.keys[0].descending else codes
            codes[values.is_null().arg_true().to_numpy()] = 2**64 - 1
            return pl.Series(codes)
        return inverse(sort_order(frame, self.keys, self.ties))


@dataclass
class _Reduction:
    """One way from a table to a row of states for each key."""

    states: dict[str, pl.Expr] = field(default_factory=dict)
    rankings: dict[str, _Ranking] = field(default_factory=dict)
    compactions: dict[str, Callable[[pl.Series], pl.Series]] = field(default_factory=dict)

    def __call__(self, frame: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
        if self.rankings:
            frame = frame.with_columns(**{name: by.ranks(frame, keys) for name, by in self.rankings.items()})
        if not self.states:
            return distinct_rows(keep(frame, keys), keys) if keys else pl.DataFrame(height=1)
        query = _by_key(frame.rechunk(), keys, self.states) if keys else frame.lazy().select(**self.states)
        result = query.collect(engine="in-memory")
        for name, compact in self.compactions.items():
            result = result.with_columns(compact(result[name]).alias(name))
        return result


def _by_key(frame: pl.DataFrame, keys: Sequence[str], states: Mapping[str, pl.Expr]) -> pl.LazyFrame:
    packed = pack(frame, [SortKey(key) for key in keys]) if len(keys) > 1 else None
    if packed is None:
        return frame.lazy().group_by(columns(keys), maintain_order=True).agg(**states)
    groups = frame.with_columns(pl.Series(_LABEL, packed)).lazy().group_by(_LABEL, maintain_order=True)
    return groups.agg(*(key.first() for key in columns(keys)), **states).drop(_LABEL)


@dataclass(frozen=True)
class States:
    keys: Sequence[str]
    of_rows: _Reduction
    of_states: _Reduction
    holistic: Mapping[tuple[str, ...], Holistic]
    """The states that cannot be merged, by their columns."""

    @property
    def mergeable(self) -> bool:
        return not self.holistic

    def partial(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self.of_rows(rows, self.keys)

    def merge(self, states: pl.DataFrame) -> pl.DataFrame:
        return self.of_states(states, self.keys)

    def is_state(self, piece: pl.DataFrame) -> bool:
        return f"{_STATE}0" in piece.columns

    def mergeable_part(self, keys: Sequence[str]) -> States:
        rest = {name: state for name, state in self.of_rows.states.items() if name in self.of_states.states}
        return States(keys, replace(self.of_rows, states=rest), self.of_states, {})


def compile_aggregates(
    calls: Mapping[str, Call], keys: Sequence[str], schema: Schema
) -> tuple[States, Program]:
    """The states of aggregates of plain columns, and the program that adds their results to those."""
    builder = _Builder()
    results: dict[str, Term] = {}
    for name, call in calls.items():
        sources = [source for argument in call.arguments for source in columns_of(argument)]
        with checking(call):
            arguments = (Typed(column(source), schema[source]) for source in sources)
            how: Aggregation | Pick = call.function.lower(*arguments, **call.options)
        if isinstance(how, Pick):
            names = builder.pick(sources, call.options["descending"], how.last)
        else:
            names = builder.add(how)
        results[name] = Call(Function(call.function.name, how.finish), tuple(map(Column, names)))
    states = States(keys, builder.of_rows, builder.of_states, builder.holistic)
    return states, compile_terms(results, states.partial(empty(schema)).schema)


class _Builder:
    def __init__(self) -> None:
        self.of_rows, self.of_states = _Reduction(), _Reduction()
        self.holistic: dict[tuple[str, ...], Holistic] = {}
        self._picked: dict[_Ranking, dict[str, str]] = {}

    def _state(self, partial: pl.Expr) -> str:
        name = f"{_STATE}{len(self.of_rows.states)}"
        self.of_rows.states[name] = partial
        return name

    def add(self, aggregation: Aggregation) -> list[str]:
        names = list(map(self._state, aggregation.partial))
        if isinstance(aggregation.merge, Holistic):
            self.holistic[tuple(names)] = aggregation.merge
        else:
            self.of_states.states.update(zip(names, aggregation.merge(*columns(names)), strict=True))
        if aggregation.compact:
            self.of_rows.compactions[names[0]] = self.of_states.compactions[names[0]] = aggregation.compact
        return names

    def pick(self, sources: Sequence[str], descending: Sequence[bool], last: bool) -> list[str]:
        """Picks by the same order share its ranks and its state columns."""
        keys = tuple(map(SortKey, sources[1:], descending))
        ranking = _Ranking(keys, tuple(map(SortKey, sources[1 + len(keys) :])), last)
        picked = self._picked.setdefault(ranking, {})
        ranks = f"__ranks{list(self._picked).index(ranking)}"
        take = pl.Expr.max_by if last else pl.Expr.min_by
        for source in sources:
            if source not in picked:
                name = picked[source] = self._state(take(column(source), ranks))
                self.of_states.states[name] = take(pl.col(name), ranks)
        self.of_rows.rankings[ranks], self.of_states.rankings[ranks] = ranking, ranking.renamed(picked)
        return [picked[source] for source in sources]


def tie_columns(schema: Schema, seen: Set[str]) -> list[str]:
    """The columns that break ties. Those after the last one that is seen cannot change what is seen."""
    names = list(schema)
    return names[: max((index + 1 for index, name in enumerate(names) if name in seen), default=0)]


def with_ties_broken(calls: Sequence[Call], keys: Sequence[Term], node: Node) -> list[Call]:
    """The aggregates, with the node's columns after their order's keys if the node has no order."""
    picking = [call for call in calls if takes_order(call)]
    if node.ordered or not picking:
        return list(calls)
    values = [call.arguments[0] for call in picking]
    seen = set(columns_of(*values))
    reads_windows = any(map(spans_rows, bottom_up(values))) or not seen <= node.schema.keys()
    ties = tie_columns(node.schema, node.schema.keys() if reads_windows else seen)

    def broken(call: Call) -> Call:
        if len(call.arguments) == 1:
            refuse_unordered(call)
        settled = {term.name for term in (*keys, *call.arguments[1:]) if isinstance(term, Column)}
        return replace(call, arguments=(*call.arguments, *(Column(n) for n in ties if n not in settled)))

    return [broken(call) if takes_order(call) else call for call in calls]


def refuse_unordered(call: Call) -> NoReturn:
    fix = "give order_by=" if takes_order(call) else "add .over(order_by=...)"
    raise PlanError(
        f"In {call!r}: this needs a row order, and a frame has none after a join, group_by or distinct. "
        f"Sort the frame first, or {fix}."
    )
