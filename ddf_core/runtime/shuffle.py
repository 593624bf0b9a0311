"""The shuffle: rows go to many small buckets, and measured runs of buckets become partitions.

With slice reads, each map task writes one FILE and a reducer reads its buckets out of each. Without
them, a map task writes one FILE for each group of buckets, at most `max_outputs`, and merge levels
split the groups further until each is one reducer's.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl

from ddf_core.errors import Site
from ddf_core.runtime.files import Offsets, Run, Sink
from ddf_core.runtime.flow import Context, Fanout, Flow, Layout, Partition, Size
from ddf_core.runtime.job import Job
from ddf_core.runtime.merge_levels import level_edges, merge_levels
from ddf_core.runtime.scattered import Scattered, Slices, even_edges, groups_of, write_groups
from ddf_core.runtime.stage import Ending
from ddf_core.tables import Batches, concat, keep, size_of

Buckets: TypeAlias = npt.NDArray[np.integer]
Router: TypeAlias = Callable[[pl.DataFrame, int, Context], Buckets]
"""The bucket of each row of a batch, given also its first row's position in the partition."""
Combine: TypeAlias = Callable[[list[pl.DataFrame]], pl.DataFrame]
"""Makes one batch of the pieces of some buckets. Rows with equal keys are all there, in the frame's order."""

_HASH_SEED = 0x5EED
_MOST_BUCKETS_FOR_CACHE = 256


def even_fanout(buckets: int, reducers: int) -> Fanout:
    return Fanout(buckets, even_edges(0, buckets, reducers))


def plan_fanout(job: Job, size: Size) -> Fanout:
    reducers = job.tuning.shuffle_partitions or job.partition_count(size)
    for_cache = min(size.rows // job.tuning.bucket_rows, _MOST_BUCKETS_FOR_CACHE)
    if size.may_grow:
        for_cache = _MOST_BUCKETS_FOR_CACHE  # A bucket cannot be split once its rows have been measured.
    # Spare buckets let measured sizes even out the reducers.
    return even_fanout(reducers * max(-(-for_cache // reducers), 4), reducers)


def hash_router(keys: Sequence[str], buckets: int) -> Router:
    def route(batch: pl.DataFrame, position: int, context: Context) -> Buckets:
        high_bits: npt.NDArray[np.uint64] = hash_keys(batch, keys).to_numpy() >> np.uint64(32)
        high_bits *= np.uint64(buckets)
        high_bits >>= np.uint64(32)
        return high_bits

    return route


def hash_keys(batch: pl.DataFrame, keys: Sequence[str]) -> pl.Series:
    return keep(batch, keys).hash_rows(_HASH_SEED)


@dataclass(frozen=True)
class _Split:
    """The ending of a map task. Its note is the rows and bytes of each bucket."""

    route: Router
    edges: tuple[int, ...]

    def __call__(self, batches: Batches, sinks: Sequence[Sink], context: Context) -> Offsets:
        buckets = self.edges[-1]
        sizes = np.zeros((2, buckets), dtype=np.int64)
        position = 0
        for index, batch in enumerate(batches):
            if index and not batch.height:
                continue
            routes = self.route(batch, position, context).astype(np.min_scalar_type(buckets - 1))
            counts = np.bincount(routes, minlength=buckets)
            position += batch.height
            if (routes[1:] < routes[:-1]).any():
                batch = batch.rechunk()[np.argsort(routes, kind="stable").astype(np.uint32)]
            write_groups(Run(batch, np.concatenate([[0], counts.cumsum()])), self.edges, sinks)
            sizes += [counts, -(-counts * size_of(batch) // max(batch.height, 1))]
        context.count("bytes_shuffled", int(sizes[1].sum()))
        return sizes


def scatter(job: Job, flow: Flow, site: Site, route: Router, fanout: Fanout) -> Scattered:
    edges = (0, fanout.buckets) if job.slice_reads else level_edges(job, fanout.edges)
    sizes = np.zeros((2, fanout.buckets), dtype=np.int64)
    outputs = []
    for summary, files in job.run(flow, Ending(site, _Split(route, edges), len(edges) - 1)):
        outputs.append(files)
        if summary.note is not None:
            sizes += summary.note
    if job.driver is None:
        for totals, total in zip(sizes, (flow.size.rows, flow.size.bytes), strict=True):
            totals += np.diff(np.arange(fanout.buckets + 1) * total // fanout.buckets)
    exact = job.driver is not None or flow.size.exact
    scattered = Scattered(groups_of(edges, outputs), sizes[0], sizes[1], exact)
    return scattered if job.slice_reads else merge_levels(job, site, scattered, fanout)


def reducer_edges(job: Job, site: Site, sides: Sequence[Scattered], fanout: Fanout) -> tuple[int, ...]:
    """Give each reducer a run of buckets of about the same measured size."""
    if job.tuning.shuffle_partitions:
        return fanout.edges
    total = sum((side.size for side in sides), Size(0, 0))
    count = job.partition_count(total)
    allowed = np.arange(fanout.buckets + 1)
    if not job.slice_reads and count <= len(fanout.edges):
        # A reducer fetches whole FILEs, so it takes whole groups.
        allowed = np.unique([0, *(group.stop for side in sides for group in side.groups)])
    weights = np.concatenate([[0], sum(side.bytes + side.rows for side in sides).cumsum()])[allowed]  # type: ignore[union-attr]
    goals = weights[-1] * np.arange(1, count) / count
    nearest = np.searchsorted((weights[:-1] + weights[1:]) / 2, goals)
    edges = tuple(sorted({0, *allowed[nearest].tolist(), fanout.buckets}))
    if len(edges) < len(fanout.edges):
        job.decide(
            site,
            "merge small pieces",
            f"{total} fill only {len(edges) - 1} of {len(fanout.edges) - 1} partitions",
        )
    return edges


def batch_cuts(job: Job, rows: Offsets, first: int, stop: int) -> list[int]:
    """Cut a reducer's buckets into batches that fit the caches."""
    cuts, held = [first], 0
    for bucket in range(first, stop):
        if held and held + rows[bucket] > job.tuning.bucket_rows:
            cuts.append(bucket)
            held = 0
        held += rows[bucket]
    return [*cuts, stop]


@dataclass(frozen=True)
class _ReadBuckets:
    slices: Slices
    combine: Combine

    def __call__(self, context: Context) -> Batches:
        return map(self.combine, self.slices.read(context.sources))


def gather(
    job: Job,
    scattered: Scattered,
    site: Site,
    edges: Sequence[int],
    combine: Combine = concat,
    *,
    keeps_rows: bool = False,
) -> Flow:
    """The reduce side: a partition for each run of buckets, whose batches are whole buckets, in order."""
    partitions = []
    for first, stop in itertools.pairwise(edges):
        slices, files = scattered.slices(batch_cuts(job, scattered.rows, first, stop))
        size = replace(
            scattered.size_of(first, stop), exact=scattered.exact and (keeps_rows or combine is concat)
        )
        partitions.append(Partition(site, _ReadBuckets(slices, combine), size, files))
    return Flow(tuple(partitions))


def hash_shuffle(
    job: Job,
    flow: Flow,
    site: Site,
    keys: Sequence[str],
    combine: Combine = concat,
    fanout: Fanout | None = None,
) -> Flow:
    """Bring equal keys into one batch. A given `fanout` fixes the partitions; else measured sizes do."""
    planned = fanout or plan_fanout(job, flow.size)
    scattered = scatter(job, flow, half(site, "shuffle"), hash_router(keys, planned.buckets), planned)
    edges = fanout.edges if fanout else reducer_edges(job, site, [scattered], planned)
    layout = Layout(tuple(keys), Fanout(planned.buckets, edges))
    return gather(job, scattered, site, edges, combine).with_layout(layout)


def half(site: Site, role: str) -> Site:
    """The site of one part of an operator that spans stages."""
    return Site(f"{site.operator} ({role})", site.line)


def shuffle_is_needless(job: Job, flow: Flow, site: Site, keys: Sequence[str]) -> bool:
    """Whether equal keys already share a partition. If so, the decision is recorded."""
    if not job.tuning.skip_shuffles:
        return False
    if len(flow) == 1 and flow.size.bytes <= job.partition_bytes:
        job.decide(site, "no shuffle", "the input is one small partition")
    elif flow.groups_by(keys):
        job.decide(site, "no shuffle", "the input is already partitioned on the keys")
    else:
        return False
    return True
