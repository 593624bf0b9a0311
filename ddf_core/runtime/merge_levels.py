"""Splitting groups of buckets further, where a task may write fewer FILEs than there are reducers."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ddf_core.errors import Site
from ddf_core.runtime.driver import Handle
from ddf_core.runtime.files import Offsets, Run, Sink
from ddf_core.runtime.flow import Context, Fanout, Flow, Partition
from ddf_core.runtime.job import Job
from ddf_core.runtime.scattered import Group, Scattered, even_edges, groups_of, write_groups
from ddf_core.runtime.stage import Ending
from ddf_core.tables import Batches, concat, size_of

_BUCKET = "__bucket"


def level_edges(job: Job, edges: Sequence[int]) -> tuple[int, ...]:
    """The reducers' edges that this level splits at, so that all levels fan out about equally."""
    reducers = len(edges) - 1
    levels = next(count for count in itertools.count(1) if job.max_outputs**count >= reducers)
    fan = next(count for count in itertools.count(1) if count**levels >= reducers)
    return tuple(edges[index] for index in even_edges(0, reducers, fan))


@dataclass(frozen=True)
class _Regroup:
    """The ending of a merge task, which splits one group's FILEs without routing their rows again."""

    edges: tuple[tuple[int, ...], ...]
    """For each task of the stage."""

    def __call__(self, batches: Batches, sinks: Sequence[Sink], context: Context) -> None:
        for batch in batches:
            run = Run(batch.drop(_BUCKET), np.searchsorted(batch[_BUCKET].to_numpy(), self._buckets(context)))
            write_groups(run, self.edges[context.partition], sinks)
            context.count("bytes_shuffled", size_of(run.frame))

    def _buckets(self, context: Context) -> Offsets:
        edges = self.edges[context.partition]
        return np.arange(edges[-1] - edges[0] + 1)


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


def merge_levels(job: Job, site: Site, scattered: Scattered, fanout: Fanout) -> Scattered:
    while True:
        groups = scattered.groups
        splits = {}
        for group in groups:
            inside = [edge for edge in fanout.edges if group.first <= edge <= group.stop]
            size = scattered.size_of(group.first, group.stop)
            if len(inside) > 2 and (job.tuning.shuffle_partitions or size.bytes > job.partition_bytes):
                splits[group.first] = level_edges(job, inside)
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
        finer = (groups_of(splits[g.first], outputs[g.first]) if g.first in splits else [g] for g in groups)
        scattered = replace(scattered, groups=tuple(itertools.chain.from_iterable(finer)))


def _merge_tasks(job: Job, scattered: Scattered, group: Group) -> Iterator[Partition]:
    size = scattered.size_of(group.first, group.stop)
    files = len(group.files)
    count = max(1, min(-(-size.bytes // job.partition_bytes), -(-files // 2)))
    for first, stop in itertools.pairwise(even_edges(0, files, count)):
        share = size.cut_to(size.rows * (stop - first) // files)
        yield Partition(Site("shuffled rows"), _read_with_buckets, share, group.files[first:stop])
