"""Running a vertex program, as rounds of the dataflow primitives over a graph's index."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl

from ddf_core.dataflow import Partitions, iterate, route
from ddf_core.graph.batches import Array, Columns, Turn
from ddf_core.graph.index import DST, PART, POSITION, SLOT, SRC, TARGET, unpacked
from ddf_core.graph.program import ACTIVE, Edges, Phase, Program, Vertices, series
from ddf_core.ops.custom import call_user
from ddf_core.tables import conform_column

_MESSAGE = "__message"
Sums = Mapping[str, Any]


def run(program: Program, index: Partitions) -> Partitions:
    """Each vertex's id and final state."""
    edges, mirrors, vertices, links = unpacked(index)
    if len(edges) == 1:
        return edges.zip(functools.partial(_in_one_task, program), vertices, links)
    count, start = len(edges), Turn(vertices.size.rows)
    state = vertices

    def stored(new: Partitions, turn: Turn) -> Sums:
        nonlocal state
        state, notes = new.stored_noting(lambda table: Vertices(program, table, table, turn).totals(turn))
        names = dict.fromkeys(name for note in notes for name in note)
        return {name: sum(note[name] for note in notes if name in note) for name in names}

    def exchange(phase: Phase, turn: Turn) -> Sums:
        shipped = route(state.zip(functools.partial(_to_mirrors, phase), vertices, links), TARGET, count)
        sent = route(shipped.zip(functools.partial(_along_edges, phase, turn), edges, mirrors), TARGET, count)
        return stored(
            sent.zip(functools.partial(_at_masters, program, phase, turn), state, vertices, links), turn
        )

    first = stored(vertices.zip(lambda fixed: Vertices(program, fixed, None, start).table()), start)
    _repeat(program, start.vertex_count, first, exchange)
    return state.zip(_result, vertices)


def _repeat(
    program: Program, vertex_count: int, first: Sums, exchange: Callable[[Phase, Turn], Sums]
) -> None:
    def one_round(before: tuple[int, Sums]) -> tuple[tuple[int, Sums], bool]:
        number, sums = before
        turn = Turn(vertex_count, number, sums)
        for phase in program.phases:
            # `explain` has no sums, and shows one round.
            if sums.get(ACTIVE) != 0:
                sums = exchange(phase, turn)
        return (number + 1, sums), not sums.get(ACTIVE) or bool(
            program.until and call_user(program.until, sums)
        )

    iterate(one_round, (1, first), program.max_iter)


def _in_one_task(
    program: Program, table: pl.DataFrame, fixed: pl.DataFrame, links: pl.DataFrame
) -> pl.DataFrame:
    """A graph of one partition needs no mirrors, and no round trip for each round."""
    start = Turn(fixed.height)
    vertices = Vertices(program, fixed, None, start)
    edges = Edges(
        table.with_columns(
            links[POSITION].cast(pl.Int64).gather(table[end]).alias(end) for end in (SRC, DST)
        ),
        Columns(fixed),
    )

    def exchange(phase: Phase, turn: Turn) -> Sums:
        vertices.receive(phase, *edges.send(phase, vertices.columns, vertices.active, turn), turn)
        return vertices.totals(turn)

    _repeat(program, fixed.height, vertices.totals(start), exchange)
    return _result(vertices.table(), fixed)


def _result(state: pl.DataFrame, fixed: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([fixed["id"], *state.drop(ACTIVE)])


def _to_mirrors(phase: Phase, state: pl.DataFrame, fixed: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """The columns that the edges will ask for; of the active vertices alone, if they ask for no others'."""
    if not (phase.entering or phase.destination_columns or state[ACTIVE].all()):
        links = links.filter(state[ACTIVE].gather(links[POSITION]))
    names = dict.fromkeys([ACTIVE, *phase.source_columns, *phase.destination_columns])
    values = pl.DataFrame([(state if name in state.columns else fixed)[name] for name in names])
    return values[links[POSITION]].with_columns(links[SLOT], links[PART].alias(TARGET))


class _BySlot(Columns):
    """The shipped columns, with a place for every mirror."""

    def __init__(self, shipped: pl.DataFrame, slots: int) -> None:
        super().__init__(shipped)
        self._slots = slots

    def __getitem__(self, name: str) -> Array:
        values = super().__getitem__(name)
        if len(values) == self._slots:
            return values  # Masters send in the order of the slots.
        every = np.zeros((self._slots, *values.shape[1:]), values.dtype)
        every[super().__getitem__(SLOT)] = values
        return every


def _along_edges(
    phase: Phase, turn: Turn, shipped: pl.DataFrame, edges: pl.DataFrame, mirrors: pl.DataFrame
) -> pl.DataFrame:
    all_active = shipped.height == mirrors.height and shipped[ACTIVE].all()
    active = None if all_active else shipped[SLOT].filter(shipped[ACTIVE]).to_numpy()
    slots, messages = Edges(edges, Columns(mirrors)).send(
        phase, _BySlot(shipped, mirrors.height), active, turn
    )
    addresses = mirrors.select(TARGET, PART, SLOT)
    sent = conform_column(series(_MESSAGE, messages), phase.message_type)
    return (addresses if len(slots) == mirrors.height else addresses[slots]).with_columns(sent)


def _at_masters(
    program: Program,
    phase: Phase,
    turn: Turn,
    sent: pl.DataFrame,
    state: pl.DataFrame,
    fixed: pl.DataFrame,
    links: pl.DataFrame,
) -> pl.DataFrame:
    vertices = Vertices(program, fixed, state, turn)
    positions = _positions(Columns(sent), Columns(links)) if sent.height else np.empty(0, np.int64)
    vertices.receive(phase, *phase.combiner(positions, sent[_MESSAGE].to_numpy(), fixed.height), turn)
    return vertices.table()


def _positions(sent: Columns, links: Columns) -> Array:
    """Each partition's mirrors of these masters have consecutive slots, and consecutive links."""
    parts = links[PART]
    firsts = np.searchsorted(parts, np.arange(parts[-1] + 1, dtype=parts.dtype))
    shifts = firsts - links[SLOT][firsts]
    return links[POSITION].take(shifts.take(sent[PART]) + sent[SLOT]).astype(np.intp)
