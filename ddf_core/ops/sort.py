"""Sorting: ranges from a sample, then each range on its own; or the top rows, when a limit follows."""

from __future__ import annotations

import functools
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ddf_core.errors import Site
from ddf_core.expr.terms import Term
from ddf_core.kernels.packing import SortKey
from ddf_core.kernels.sorting import range_of_rows, sort_breaking_ties, sort_rows, telling_keys, top_rows
from ddf_core.ops.node import Node
from ddf_core.runtime.flow import Context, Fanout, Flow, Layout, Step
from ddf_core.runtime.job import Job
from ddf_core.runtime.primitives import resized, single, store_noting, tree_reduce, whole
from ddf_core.runtime.shuffle import Buckets, Combine, gather, half, plan_fanout, reducer_edges, scatter
from ddf_core.tables import Batches, compacted, concat, keep
from ddf_core.types import Schema, require_columns

_POSITION, _WEIGHT = "__position", "__weight"
_SAMPLES_PER_BUCKET = 32
_MOST_TOP_ROWS = 2**17


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sort(Node):
    """Stable. An input without an order has its ties broken by the other columns, from left to right."""

    keys: tuple[SortKey, ...]
    limit: int | None = None

    keeps_rows = True

    def derive_schema(self) -> Schema:
        require_columns(self.input.schema, (key.name for key in self.keys))
        return self.input.schema

    def derive_order(self) -> bool:
        return True

    @property
    def tie_breakers(self) -> list[SortKey]:
        used = {key.name for key in self.keys}
        return [] if self.input.ordered else [SortKey(name) for name in self.schema if name not in used]

    def lower(self, job: Job, *flows: Flow) -> Flow:
        [flow] = flows
        site, keys, others = self.site, self.keys, self.tie_breakers
        if self.limit is not None and self.limit <= _MOST_TOP_ROWS and job.tuning.reduce_first is not False:
            job.decide(site, "top-k before the shuffle", f"only the first {self.limit:,} rows are wanted")
            top = Step.stream(half(site, "top-k"), functools.partial(_top, [*keys, *others], self.limit))
            return resized(tree_reduce(job, resized(flow.then(top, "changed"), self.limit), top), self.limit)
        sort = functools.partial(sort_breaking_ties, keys=keys, others=others)
        return range_shuffle(job, flow, site, [*keys, *others], lambda pieces: sort(concat(pieces)))

    def needs(self, wanted: Set[str]) -> Sequence[Set[str]]:
        # Tie-breakers after the last wanted column cannot change what is seen.
        others = [key.name for key in self.tie_breakers]
        last = max((index for index, name in enumerate(others) if name in wanted), default=-1)
        return [wanted | {key.name for key in self.keys} | set(others[: last + 1])]

    def filter_below(self, predicate: Term) -> dict[int, Term] | None:
        return {0: predicate} if self.limit is None else None

    def given_limit(self, rows: int) -> Node:
        return replace(self, limit=rows if self.limit is None else min(rows, self.limit))


def _is_small(job: Job, flow: Flow) -> bool:
    # Above a few buckets, sorting each in the caches repays the pass that splits them.
    fits = flow.size.rows <= 4 * job.tuning.bucket_rows and job.partition_count(flow.size) == 1
    is_sure = flow.size.exact or (len(flow) == 1 and not flow.size.may_grow)
    return job.tuning.skip_shuffles and fits and is_sure


def _in_one_batch(job: Job, flow: Flow, site: Site, combine: Combine) -> Flow:
    job.decide(site, "no shuffle", f"{flow.size} make one small partition")
    return single(job, flow, site).then(whole(site, lambda rows: combine([rows]))).with_layout(None)


def _top(keys: Sequence[SortKey], rows: int, batches: Batches, context: Context) -> Batches:
    best = top_rows(next(batches), keys, rows)
    for batch in batches:
        best = top_rows(concat([best, top_rows(batch, keys, rows)]), keys, rows)
    yield best


def range_shuffle(
    job: Job,
    flow: Flow,
    site: Site,
    keys: Sequence[SortKey],
    combine: Combine,
    *,
    split_ties: bool = True,
    fanout: Fanout | None = None,
) -> Flow:
    """Partitions, and batches within them, that follow each other in key order.

    With `split_ties`, a key that would overfill a bucket is spread over several, in the frame's order.
    """
    if fanout is None and _is_small(job, flow):
        return _in_one_batch(job, flow, site, combine)
    expected = (fanout or plan_fanout(job, replace(flow.size, may_grow=False))).buckets
    per_partition = _SAMPLES_PER_BUCKET * max(expected // len(flow), 2)
    stride = max(1, flow.size.rows // len(flow) // per_partition)
    sampler = functools.partial(_sample, [key.name for key in keys], stride, per_partition)
    flow, samples = store_noting(job, flow, half(site, "sample"), sampler)
    if fanout is None and _is_small(job, flow):
        return _in_one_batch(job, flow, site, combine)
    planned = fanout or plan_fanout(job, flow.size)
    job.decide(site, "range shuffle", f"{flow.size} must be ordered across partitions")
    ranked = [*keys, SortKey(_POSITION)] if split_ties else list(keys)
    bounds = _bounds(concat(samples), ranked, planned.buckets) if samples else pl.DataFrame()
    ranked = list(telling_keys(bounds, ranked)) if samples else list(keys)
    if ranked[-1].name == _POSITION:
        job.decide(site, "split hot keys", "the sample shows keys that would overfill a bucket")
    scattered = scatter(job, flow, half(site, "shuffle"), functools.partial(_route, ranked, bounds), planned)
    edges = fanout.edges if fanout else reducer_edges(job, site, [scattered], planned)
    layout = None if ranked[-1].name == _POSITION else Layout(tuple(key.name for key in ranked))
    return gather(job, scattered, site, edges, combine, keeps_rows=True).with_layout(layout)


def _positions(rows: Buckets, position: int, context: Context) -> pl.Series:
    return pl.Series(_POSITION, rows + ((context.partition << 40) + position))


def _sample(
    names: Sequence[str], stride: int, most: int, batch: pl.DataFrame, position: int, context: Context
) -> pl.DataFrame:
    """Rows at random, each with the number of rows that it stands for."""
    # The stride comes from an estimate. Were that far too low, the driver would get every key.
    count = min(batch.height, most, max(batch.height // stride, _SAMPLES_PER_BUCKET))
    rows = np.random.default_rng([context.partition, position]).choice(batch.height, count, replace=False)
    weight = pl.lit(batch.height / max(count, 1)).alias(_WEIGHT)
    return compacted(keep(batch, dict.fromkeys(names))[rows]).with_columns(
        _positions(rows, position, context), weight
    )


def _bounds(sample: pl.DataFrame, keys: Sequence[SortKey], buckets: int) -> pl.DataFrame:
    if not sample.height:
        return sample
    sample = sort_rows(sample, keys)
    reached = sample[_WEIGHT].cum_sum().to_numpy()
    rows = np.searchsorted(reached, reached[-1] * np.arange(1, buckets) / buckets, side="right")
    return sample[np.unique(rows.clip(0, sample.height - 1))]


def _route(
    keys: Sequence[SortKey], bounds: pl.DataFrame, batch: pl.DataFrame, position: int, context: Context
) -> Buckets:
    if keys[-1].name == _POSITION:
        batch = batch.with_columns(_positions(np.arange(batch.height), position, context))
    return range_of_rows(batch, keys, bounds)


def with_fixed_order(node: Node, site: Site) -> Node:
    """The node, sorted by all its columns if it has no order, so that positions are the same everywhere."""
    if node.ordered or not node.schema:
        return node
    return Sort(site=half(site, "order"), inputs=(node,), keys=(SortKey(next(iter(node.schema))),))
