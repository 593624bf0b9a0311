"""The FILEs between the two sides of a shuffle, and reading runs of buckets out of them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from ddf_core.runtime.driver import Handle
from ddf_core.runtime.files import Offsets, Run, Sink, Source
from ddf_core.runtime.flow import Flow, Size
from ddf_core.runtime.primitives import check_rows, stored_partition


@dataclass(frozen=True)
class Group:
    """The FILEs, in map order, whose segments are the buckets from `first` to `stop`."""

    first: int
    stop: int
    files: tuple[Handle, ...]


def groups_of(edges: Sequence[int], outputs: Sequence[Sequence[Handle]]) -> tuple[Group, ...]:
    by_group = zip(*outputs, strict=True)
    return tuple(
        Group(*pair, files) for pair, files in zip(itertools.pairwise(edges), by_group, strict=False)
    )


def write_groups(run: Run, edges: Sequence[int], sinks: Sequence[Sink]) -> None:
    for sink, (first, stop) in zip(sinks, itertools.pairwise(edges), strict=False):
        sink.write(run.segments(first - edges[0], stop - edges[0]))


def even_edges(first: int, stop: int, parts: int) -> tuple[int, ...]:
    parts = min(parts, stop - first)
    return tuple(first + (stop - first) * index // parts for index in range(parts + 1))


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

    groups: tuple[Group, ...]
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
