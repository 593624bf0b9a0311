"""The shuffle: rows go to many small buckets, and measured runs of buckets become partitions.

With slice reads, each map task writes one FILE and a reducer reads its buckets out of each. Without
them, a map task writes one FILE for each group of buckets, at most `max_outputs`, and merge levels
split the groups further until each is one reducer's.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl

from ddf_core.errors import Site
from ddf_core.runtime.driver import Handle
from ddf_core.runtime.files import Offsets, Run, Sink, Source
from ddf_core.runtime.flow import Context, Fanout, Flow, Layout, Partition, Size
from ddf_core.runtime.job import Job
from ddf_core.runtime.primitives import check_rows, stored_partition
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
    return Fanout(buckets, _even_edges(0, buckets, reducers))


def plan_fanout(job: Job, size: Size) -> Fanout:
    reducers = job.tuning.shuffle_partitions or job.partition_count(size)
    for_cache = min(size.rows // job.tuning.bucket_rows, _MOST_BUCKETS_FOR_CACHE)
    if size.may_grow:
        for_cache = _MOST_BUCKETS_FOR_CACHE  # A bucket cannot be split once its rows have been measured.
    # Spare buckets let measured sizes even out the reducers.
    return even_fanout(reducers * max(-(-for_cache // reducers), 4), reducers)


def _even_edges(first: int, stop: int, parts: int) -> tuple[int, ...]:
    parts = min(parts, stop - first)
    return tuple(first + (stop - first) * index // parts for index in range(parts + 1))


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
class _Group:
    """The FILEs, in map order, whose segments are the buckets from `first` to `stop`."""

    first: int
    stop: int
    files: tuple[Handle, ...]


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
            _write_groups(Run(batch, np.concatenate([[0], counts.cumsum()])), self.edges, sinks)
            sizes += [counts, -(-counts * size_of(batch) // max(batch.height, 1))]
        context.count("bytes_shuffled", int(sizes[1].sum()))
        return sizes


def _write_groups(run: Run, edges: Sequence[int], sinks: Sequence[Sink]) -> None:
    for sink, (first, stop) in zip(sinks, itertools.pairwise(edges), strict=False):
        sink.write(run.segments(first - edges[0], stop - edges[0]))


@dataclass(frozen=True)
class Slices:
    """Reads runs of buckets out of map outputs, each run as a list of pieces in map order."""

    cuts: tuple[int, ...]
    groups: tuple[tuple[int, int, int], ...]
    """Each group's first bucket, stop bucket and number of FILEs."""
    rows: int
    share: tuple[int, int] = (0, 1)
    """Of each piece, which one of how many even slices to take."""

    @property
    def file_count(self) -> int:
        return sum(count for _, _, count in self.groups)

    def read(self, sources: Sequence[Source]) -> Iterator[list[pl.DataFrame]]:
        remaining = iter(sources)
        runs: list[tuple[int, int, Run]] = []
        for first, stop, count in self.groups:
            low, high = max(first, self.cuts[0]), min(stop, self.cuts[-1])
            for source in itertools.islice(remaining, count):
                runs += [(low, high, run) for run in source.read(low - first, high - first)]
        check_rows(sum(run.frame.height for _, _, run in runs), self.rows)
        filled = [entry for entry in runs if entry[2].frame.height]
        for start, stop in itertools.pairwise(self.cuts):
            pieces = [
                self._own(run.rows(max(start, low) - low, min(stop, high) - low))
                for low, high, run in filled
                if low < stop and start < high
            ]
            yield pieces or [runs[0][2].frame.clear()]

    def _own(self, piece: pl.DataFrame) -> pl.DataFrame:
        index, count = self.share
        if count == 1:
            return piece
        start = piece.height * index // count
        return piece.slice(start, piece.height * (index + 1) // count - start)


@dataclass(frozen=True)
class Scattered:
    """A flow after the map side of a shuffle."""

    groups: tuple[_Group, ...]
    rows: Offsets
    bytes: Offsets
    exact: bool

    @property
    def size(self) -> Size:
        return self.size_of(0, len(self.rows))

    def size_of(self, first: int, stop: int) -> Size:
        return Size(int(self.rows[first:stop].sum()), int(self.bytes[first:stop].sum()), self.exact)

    def slices(self, cuts: Sequence[int]) -> tuple[Slices, tuple[Handle, ...]]:
        groups = [group for group in self.groups if group.first < cuts[-1] and cuts[0] < group.stop]
        shapes = tuple((group.first, group.stop, len(group.files)) for group in groups)
        # Reducers of one group share its tuple, or the driver would hold maps times reducers of references.
        files = groups[0].files if len(groups) == 1 else tuple(f for group in groups for f in group.files)
        return Slices(tuple(cuts), shapes, self.size_of(cuts[0], cuts[-1]).rows), files

    def as_flow(self) -> Flow:
        """The same rows as stored partitions, in no useful order."""
        return Flow(tuple(stored_partition(g.files, self.size_of(g.first, g.stop)) for g in self.groups))


def scatter(job: Job, flow: Flow, site: Site, route: Router, fanout: Fanout) -> Scattered:
    edges = (0, fanout.buckets) if job.slice_reads else _level_edges(job, fanout.edges)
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
    scattered = Scattered(_groups(edges, outputs), sizes[0], sizes[1], exact)
    return scattered if job.slice_reads else _merge_levels(job, site, scattered, fanout)


def _groups(edges: Sequence[int], outputs: Sequence[Sequence[Handle]]) -> tuple[_Group, ...]:
    by_group = zip(*outputs, strict=True)
    return tuple(
        _Group(*pair, files) for pair, files in zip(itertools.pairwise(edges), by_group, strict=False)
    )


def _level_edges(job: Job, edges: Sequence[int]) -> tuple[int, ...]:
    """The reducers' edges that this level splits at, so that all levels fan out about equally."""
    reducers = len(edges) - 1
    levels = next(count for count in itertools.count(1) if job.max_outputs**count >= reducers)
    fan = next(count for count in itertools.count(1) if count**levels >= reducers)
    return tuple(edges[index] for index in _even_edges(0, reducers, fan))


@dataclass(frozen=True)
class _Regroup:
    """The ending of a merge task, which splits one group's FILEs without routing their rows again."""

    edges: tuple[tuple[int, ...], ...]
    """For each task of the stage."""

    def __call__(self, batches: Batches, sinks: Sequence[Sink], context: Context) -> None:
        for batch in batches:
            run = Run(batch.drop(_BUCKET), np.searchsorted(batch[_BUCKET].to_numpy(), self._buckets(context)))
            _write_groups(run, self.edges[context.partition], sinks)
            context.count("bytes_shuffled", size_of(run.frame))

    def _buckets(self, context: Context) -> Offsets:
        edges = self.edges[context.partition]
        return np.arange(edges[-1] - edges[0] + 1)


_BUCKET = "__bucket"


def _read_with_buckets(context: Context) -> Batches:
    """Runs with their segments as a column. Neighbours are joined, so that runs do not shrink by level."""
    runs = (run for source in context.sources for run in source.read())
    for _, alike in itertools.groupby(runs, lambda run: run.frame.schema):
        frame = concat(
            run.frame.with_columns(
                pl.Series(_BUCKET, np.repeat(np.arange(len(run.offsets) - 1), np.diff(run.offsets)))
            )
            for run in alike
        )
        yield frame.sort(_BUCKET, maintain_order=True)


def _merge_levels(job: Job, site: Site, scattered: Scattered, fanout: Fanout) -> Scattered:
    while True:
        groups = scattered.groups
        splits = {}
        for group in groups:
            inside = [edge for edge in fanout.edges if group.first <= edge <= group.stop]
            size = scattered.size_of(group.first, group.stop)
            if len(inside) > 2 and (job.tuning.shuffle_partitions or size.bytes > job.partition_bytes):
                splits[group.first] = _level_edges(job, inside)
        if not splits:
            return scattered
        job.decide(site, "merge level", f"a task should write at most {job.max_outputs} FILEs")
        tasks = [(g, part) for g in groups if g.first in splits for part in _merge_tasks(job, scattered, g)]
        edges = tuple(splits[group.first] for group, _ in tasks)
        ending = Ending(Site("merge level", site.line), _Regroup(edges), max(map(len, edges)) - 1)
        outputs: dict[int, list[Sequence[Handle]]] = {first: [] for first in splits}
        done = job.run(Flow(tuple(partition for _, partition in tasks)), ending)
        for (group, _), (_, files) in zip(tasks, done, strict=True):
            outputs[group.first].append(files)
        finer = (_groups(splits[g.first], outputs[g.first]) if g.first in splits else [g] for g in groups)
        scattered = replace(scattered, groups=tuple(itertools.chain.from_iterable(finer)))


def _merge_tasks(job: Job, scattered: Scattered, group: _Group) -> Iterator[Partition]:
    size = scattered.size_of(group.first, group.stop)
    files = len(group.files)
    count = max(1, min(-(-size.bytes // job.partition_bytes), -(-files // 2)))
    for first, stop in itertools.pairwise(_even_edges(0, files, count)):
        share = size.cut_to(size.rows * (stop - first) // files)
        yield Partition(Site("shuffled rows"), _read_with_buckets, share, group.files[first:stop])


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
