"""Exact quantiles, distinct counts and modes of a few large groups, whose rows stay spread over the tasks.

A quantile is found by radix selection. Each round counts the candidates by their next bits, and keeps
those in the cells that hold a wanted rank. The driver sees the counts, and the last few candidates.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl

from ddf_core.errors import Site
from ddf_core.expr.functions.aggregates import ROW_COUNT, Holistic
from ddf_core.expr.functions.sketches import Codes, float_codes, floats_of
from ddf_core.expr.terms import Call
from ddf_core.kernels.arranging import looked_up
from ddf_core.ops.reduction import reduce_by_key
from ddf_core.ops.states import compile_aggregates
from ddf_core.runtime.files import Sink
from ddf_core.runtime.flow import Context, Flow, Step
from ddf_core.runtime.job import Job
from ddf_core.runtime.primitives import store, tree_reduce, whole
from ddf_core.runtime.shuffle import half
from ddf_core.runtime.stage import Ending
from ddf_core.tables import Batches, concat, empty
from ddf_core.types import Schema

Integers: TypeAlias = npt.NDArray[np.int64]
_Candidates: TypeAlias = Iterator[tuple[Integers, Codes]]
"""Runs of codes, with the pool of each or one pool for all."""

GROUP = "__group"
_VALUE, _TIMES = "__value", "__times"
_CACHED_ROWS = 2**15
_CELL_BITS = 18
_LEAST_DIGIT_BITS = 8


def holistic_states(
    job: Job, flow: Flow, site: Site, wanted: Mapping[tuple[str, ...], Holistic], schema: Schema, groups: int
) -> pl.DataFrame:
    """These states, for each number in the column GROUP; or for the whole frame, without that column."""
    labels = [GROUP] if GROUP in schema else []
    quantiles = {names: each for names, each in wanted.items() if isinstance(each.statistic, float)}
    found = _quantiles(job, flow, site, quantiles, labels, groups) if quantiles else {}
    for names, each in wanted.items():
        if names not in quantiles:
            found[names[0]] = _of_distinct_values(job, flow, site, each, schema, groups)
    return pl.DataFrame(found).with_row_index(GROUP) if labels else pl.DataFrame(found)


def _present(batch: pl.DataFrame, values: pl.Expr, labels: Sequence[str]) -> pl.DataFrame:
    return batch.select(*labels, values.alias(_VALUE)).drop_nulls(_VALUE)


def _groups_of(rows: pl.DataFrame) -> Integers:
    return rows[GROUP].to_numpy().astype(np.int64) if GROUP in rows else np.zeros(rows.height, np.int64)


def _counts(
    job: Job, flow: Flow, site: Site, cells_of: Callable[[pl.DataFrame], Iterable[Integers]], size: int
) -> Integers:
    """How many rows fall in each of `size` cells."""

    def count(batches: Batches, sinks: Sequence[Sink], context: Context) -> tuple[Integers, Integers]:
        counts = np.zeros(size, np.int64)
        for batch in batches:
            for cells in cells_of(batch):
                np.add.at(counts, cells, 1)
        return np.flatnonzero(counts), counts[counts > 0]

    totals = np.zeros(size, np.int64)
    for summary, _ in job.run(flow, Ending(site, count)):
        if summary.note is not None:
            totals[summary.note[0]] += summary.note[1]
    return totals


def _of_distinct_values(
    job: Job, flow: Flow, site: Site, wanted: Holistic, schema: Schema, groups: int
) -> pl.Series:
    """In two levels: first by group and value, which spreads the rows, and then by group."""
    labels = [GROUP] if GROUP in schema else []
    present = functools.partial(_present, values=wanted.values, labels=labels)
    no_rows = present(empty(schema))
    calls = {_TIMES: Call(ROW_COUNT, ())} if wanted.statistic == "mode" else {}
    states, finish = compile_aggregates(calls, no_rows.columns, no_rows.schema)
    distinct = reduce_by_key(
        job, flow.then(Step.each(site, present), "changed").with_layout(None), site, states
    )
    if not calls:
        return pl.Series(_counts(job, distinct, half(site, "count"), lambda rows: [_groups_of(rows)], groups))

    def most_frequent(counted: pl.DataFrame) -> pl.DataFrame:
        counted = counted.select(_TIMES, _VALUE, pl.Series(GROUP, _groups_of(counted)))
        leaders = counted.filter(pl.col(_TIMES) == pl.col(_TIMES).max().over(GROUP))
        return leaders.group_by(_TIMES, GROUP, maintain_order=True).agg(pl.col(_VALUE).min())

    candidates = distinct.then(Step.each(site, lambda batch: most_frequent(finish(batch))), "changed")
    best = tree_reduce(job, candidates, whole(site, most_frequent))
    modes = no_rows[_VALUE].extend_constant(None, groups)
    if found := job.open(store(job, best, site).files):
        leaders = most_frequent(concat(found))
        return looked_up(pl.select(pl.int_range(groups).alias(GROUP)), [GROUP], leaders)[_VALUE]
    return modes


def _quantiles(
    job: Job,
    flow: Flow,
    site: Site,
    wanted: Mapping[tuple[str, ...], Holistic],
    labels: Sequence[str],
    groups: int,
) -> dict[str, pl.Series]:
    """For each quantile, the values on either side of it and the number of values."""
    job.decide(site, "radix selection", "a quantile's rows are too many for one task")
    sources = {each.values.meta.serialize(): each.values for each in wanted.values()}
    # Each group of each column is a pool of candidates.
    firsts = [groups * list(sources).index(each.values.meta.serialize()) for each in wanted.values()]
    pools = np.add.outer(firsts, np.arange(groups))
    fractions = np.array([[each.statistic] for each in wanted.values()])

    def candidates(batch: pl.DataFrame) -> _Candidates:
        for index, values in enumerate(sources.values()):
            rows = _present(batch, values, labels)
            numbers = rows[_VALUE].to_numpy()
            members = rows[GROUP].to_numpy() if labels else None
            for start in range(0, max(rows.height, 1), _CACHED_ROWS):
                part = slice(start, start + _CACHED_ROWS)
                offsets = np.zeros(1, np.int64) if members is None else members[part].astype(np.int64)
                yield offsets + index * groups, float_codes(numbers[part])

    search = _Search(job, half(site, "select"), flow, candidates)
    sizes = search.count(len(sources) * groups)[pools]
    places = (sizes - 1) * fractions
    ranks = np.stack([np.floor(places), np.ceil(places)]).astype(np.int64)
    codes = np.zeros(ranks.shape, np.uint64)
    if (filled := np.broadcast_to(sizes > 0, ranks.shape)).any():
        codes[filled] = search.find(np.broadcast_to(pools, ranks.shape)[filled], ranks[filled])
    found = {}
    for index, (low, high, count) in enumerate(wanted):
        found[count] = pl.Series(sizes[index])
        found[low], found[high] = (floats_of(side[index]).set(found[count] == 0, None) for side in codes)
    return found


def _stored_candidates(batch: pl.DataFrame) -> _Candidates:
    yield batch[GROUP].to_numpy(), batch[_VALUE].to_numpy()


@dataclass(frozen=True)
class _Round:
    """A candidate's cell is its pool, and then `bits` of its code above the lowest `shift`."""

    read: Callable[[pl.DataFrame], _Candidates]
    shift: int = 64
    bits: int = 0

    def cells(self, batch: pl.DataFrame) -> Iterator[Integers]:
        return itertools.starmap(self._cells, self.read(batch))

    def within(self, kept: Integers, size: int, batch: pl.DataFrame) -> pl.DataFrame:
        """The candidates in the kept cells, each of which becomes a pool."""
        is_kept = np.zeros(size, bool)
        is_kept[kept] = True
        found = []
        for pools, codes in self.read(batch):
            cells = self._cells(pools, codes)
            chosen = np.flatnonzero(is_kept.take(cells))
            found.append((np.searchsorted(kept, cells[chosen]), codes[chosen]))
        return pl.DataFrame(
            dict(zip((GROUP, _VALUE), map(np.concatenate, zip(*found, strict=True)), strict=True))
        )

    def _cells(self, pools: Integers, codes: Codes) -> Integers:
        cells: Integers = (codes >> np.uint64(self.shift)).view(np.int64)
        cells &= 2**self.bits - 1
        cells |= pools << self.bits
        return cells


class _Search:
    def __init__(self, job: Job, site: Site, flow: Flow, read: Callable[[pl.DataFrame], _Candidates]) -> None:
        self._job, self._site, self._flow = job, site, flow
        self._round = _Round(read)
        self._counts: Integers = np.zeros(0, np.int64)

    def count(self, pools: int) -> Integers:
        """Count the candidates by pool and by their next bits, and give the size of each pool."""
        bits = min(self._round.shift, max(_CELL_BITS - (pools - 1).bit_length(), _LEAST_DIGIT_BITS))
        self._round = replace(self._round, shift=self._round.shift - bits, bits=bits)
        self._counts = _counts(self._job, self._flow, self._site, self._round.cells, pools << bits)
        sizes: Integers = self._counts.reshape(pools, -1).sum(axis=1)
        return sizes

    def find(self, pools: Integers, ranks: Integers) -> Codes:
        """The code of each of these ranks within its pool, after `count`."""
        job = self._job
        codes = np.zeros(len(ranks), np.uint64)
        while True:
            shift, bits = self._round.shift, self._round.bits
            before = np.concatenate([[0], self._counts.cumsum()])
            places = before[pools << bits] + ranks
            cells = np.searchsorted(before, places, side="right") - 1
            ranks = places - before[cells]
            codes |= (cells % 2**bits).astype(np.uint64) << np.uint64(shift)
            if not shift:
                return codes
            kept, pools = np.unique(cells, return_inverse=True)
            narrow = Step.each(self._site, functools.partial(self._round.within, kept, len(self._counts)))
            self._flow = store(job, self._flow.then(narrow, "changed"), self._site)
            if self._flow.size.rows <= job.tuning.bucket_rows:
                rest = concat(job.open(self._flow.files))
                members, last = rest[GROUP].to_numpy(), rest[_VALUE].to_numpy()
                for pool in range(len(kept)):
                    codes[pools == pool] = np.sort(last[members == pool])[ranks[pools == pool]]
                return codes
            self._round = replace(self._round, read=_stored_candidates)
            self.count(len(kept))
