"""Exact quantiles and distinct counts of a few large groups, whose rows stay spread over the tasks.

A quantile is found by radix selection. Each round counts the candidates by their next bits, and keeps
those in the cells that hold a wanted rank. The driver sees the counts, and the last few candidates.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl

from ddf_core.errors import Site
from ddf_core.expr.functions.aggregates import Holistic
from ddf_core.expr.functions.sketches import Codes, float_codes, floats_of
from ddf_core.ops.distinct import _FirstRows
from ddf_core.ops.reduction import reduce_by_key
from ddf_core.runtime.files import Sink
from ddf_core.runtime.flow import Context, Flow, Step
from ddf_core.runtime.job import Job
from ddf_core.runtime.primitives import store
from ddf_core.runtime.shuffle import half
from ddf_core.runtime.stage import Ending
from ddf_core.tables import Batches, concat

Integers: TypeAlias = npt.NDArray[np.int64]

GROUP = "__group"
_VALUE = "__value"
_CELL_BITS = 18
_LEAST_DIGIT_BITS = 8


def holistic_states(
    job: Job, flow: Flow, site: Site, wanted: Mapping[tuple[str, ...], Holistic], groups: int | None
) -> pl.DataFrame:
    """These states, for each number in the column GROUP; or for the whole frame, if `groups` is None."""
    labels, count = ([], 1) if groups is None else ([GROUP], groups)
    quantiles = {names: each for names, each in wanted.items() if each.fraction is not None}
    found = _quantiles(job, flow, site, quantiles, labels, count) if quantiles else {}
    for names, each in wanted.items():
        if each.fraction is None:
            found[names[0]] = pl.Series(_distinct_counts(job, flow, site, each.values, labels, count))
    return pl.DataFrame(found).with_row_index(GROUP) if labels else pl.DataFrame(found)


def _present(batch: pl.DataFrame, values: pl.Expr, labels: Sequence[str]) -> pl.DataFrame:
    return batch.select(*labels, values.alias(_VALUE)).drop_nulls(_VALUE)


def _groups_of(rows: pl.DataFrame) -> Integers:
    return rows[GROUP].to_numpy().astype(np.int64) if GROUP in rows else np.zeros(rows.height, np.int64)


def _counts(
    job: Job, flow: Flow, site: Site, cells_of: Callable[[pl.DataFrame], Integers], size: int
) -> Integers:
    """How many rows fall in each of `size` cells."""

    def count(batches: Batches, sinks: Sequence[Sink], context: Context) -> tuple[Integers, Integers]:
        counts = np.zeros(size, np.int64)
        for batch in batches:
            found = np.bincount(cells_of(batch))
            counts[: len(found)] += found
        return np.flatnonzero(counts), counts[counts > 0]

    totals = np.zeros(size, np.int64)
    for summary, _ in job.run(flow, Ending(site, count)):
        if summary.note is not None:
            totals[summary.note[0]] += summary.note[1]
    return totals


def _distinct_counts(
    job: Job, flow: Flow, site: Site, values: pl.Expr, labels: Sequence[str], groups: int
) -> Integers:
    pairs = flow.then(Step.each(site, functools.partial(_present, values=values, labels=labels)), "changed")
    distinct = reduce_by_key(job, pairs.with_layout(None), site, _FirstRows([*labels, _VALUE]))
    return _counts(job, distinct, half(site, "count distinct"), _groups_of, groups)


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
    fractions = np.array([[each.fraction] for each in wanted.values()])

    def candidates(batches: Batches, context: Context) -> Batches:
        for batch in batches:
            for index, values in enumerate(sources.values()):
                rows = _present(batch, values, labels)
                pool = _groups_of(rows)
                pool += index * groups
                yield pl.DataFrame({GROUP: pool, _VALUE: float_codes(rows[_VALUE])})

    search = _Search(job, half(site, "select"), flow.then(Step.stream(site, candidates), "changed"))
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


def _cells(shift: int, bits: int, rows: pl.DataFrame) -> Integers:
    cells: Integers = (rows[_VALUE].to_numpy() >> np.uint64(shift)).view(np.int64)
    cells &= 2**bits - 1
    cells |= rows[GROUP].to_numpy() << bits
    return cells


def _within(kept: Integers, size: int, shift: int, bits: int, rows: pl.DataFrame) -> pl.DataFrame:
    """The candidates in the kept cells, each of which becomes a pool."""
    is_kept = np.zeros(size, bool)
    is_kept[kept] = True
    cells = _cells(shift, bits, rows)
    chosen = np.flatnonzero(is_kept[cells])
    return pl.DataFrame({GROUP: np.searchsorted(kept, cells[chosen]), _VALUE: rows[_VALUE].gather(chosen)})


class _Search:
    def __init__(self, job: Job, site: Site, candidates: Flow) -> None:
        self._job, self._site, self._flow = job, site, candidates
        self._shift, self._bits = 64, 0
        self._counts: Integers = np.zeros(0, np.int64)

    def count(self, pools: int) -> Integers:
        """Count the candidates by pool and by their next bits, and give the size of each pool."""
        self._bits = min(self._shift, max(_CELL_BITS - (pools - 1).bit_length(), _LEAST_DIGIT_BITS))
        self._shift -= self._bits
        cells_of = functools.partial(_cells, self._shift, self._bits)
        self._counts = _counts(self._job, self._flow, self._site, cells_of, pools << self._bits)
        sizes: Integers = self._counts.reshape(pools, -1).sum(axis=1)
        return sizes

    def find(self, pools: Integers, ranks: Integers) -> Codes:
        """The code of each of these ranks within its pool, after `count`."""
        job = self._job
        codes = np.zeros(len(ranks), np.uint64)
        while True:
            before = np.concatenate([[0], self._counts.cumsum()])
            places = before[pools << self._bits] + ranks
            cells = np.searchsorted(before, places, side="right") - 1
            ranks = places - before[cells]
            codes |= (cells % 2**self._bits).astype(np.uint64) << np.uint64(self._shift)
            if not self._shift:
                return codes
            kept, pools = np.unique(cells, return_inverse=True)
            narrow = functools.partial(_within, kept, len(self._counts), self._shift, self._bits)
            self._flow = store(job, self._flow.then(Step.each(self._site, narrow), "changed"), self._site)
            if self._flow.size.rows <= job.tuning.bucket_rows:
                rest = concat(job.open(self._flow.files)).sort(GROUP, _VALUE)
                return rest[_VALUE].gather(np.searchsorted(rest[GROUP].to_numpy(), pools) + ranks).to_numpy()
            self.count(len(kept))
