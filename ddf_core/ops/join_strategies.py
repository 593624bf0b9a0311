"""How a join becomes stages: in place, by broadcast, or by hash shuffle, as measured sizes suggest."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from ddf_core.errors import Site
from ddf_core.kernels.joining import How, Joiner
from ddf_core.ops.positions import repartitioned
from ddf_core.runtime.files import batches_of
from ddf_core.runtime.flow import (
    Context,
    Fanout,
    Flow,
    Layout,
    Partition,
    Reader,
    RowEffect,
    Size,
    Step,
    format_bytes,
)
from ddf_core.runtime.job import Job
from ddf_core.runtime.primitives import broadcast, readable, single, store
from ddf_core.runtime.scattered import Scattered, Slices
from ddf_core.runtime.shuffle import (
    batch_cuts,
    gather,
    half,
    hash_router,
    plan_fanout,
    reducer_edges,
    scatter,
)
from ddf_core.tables import Batches, concat, gathered

Strategy: TypeAlias = Literal["auto", "broadcast", "hash"]
LEFT, RIGHT = 0, 1
_SIDE_NAMES = ("left", "right")
# A side may be copied to several tasks only if its unmatched rows are not part of the result.
COPYABLE: dict[How, tuple[int, ...]] = {
    "inner": (RIGHT, LEFT),
    "left": (RIGHT,),
    "semi": (RIGHT,),
    "anti": (RIGHT,),
    "right": (LEFT,),
    "full": (),
}
_MOST_TASKS_PER_SLOT_FOR_PAIRS = 16


@dataclass
class JoinRun:
    job: Job
    site: Site
    joiner: Joiner
    python: bool
    flows: list[Flow]

    def lower(self, strategy: Strategy) -> Flow:
        copyable = sorted(COPYABLE[self.joiner.how], key=lambda side: self.flows[side].size.bytes)
        if not self.joiner.left_keys:
            return self._all_pairs(copyable)
        if strategy == "broadcast":
            return self._broadcast(copyable[0], "it was asked for")
        if strategy == "hash":
            return self._hash([], "it was asked for")
        if self.job.tuning.skip_shuffles and (result := self._in_place()):
            return result
        for side in copyable:
            if self._is_small(side, self.flows[side].size):
                self.flows[side] = store(self.job, self.flows[side], half(self.site, "broadcast"))
                if self._is_small(side, self.flows[side].size):
                    return self._broadcast(side)
        if self.job.tuning.skip_shuffles and (result := self._moving_one_side()):
            return result
        sizes = " and ".join(format_bytes(flow.size.bytes) for flow in self.flows)
        reason = f"neither side may be broadcast at {sizes}" if copyable else "a full join keeps both sides"
        return self._hash(copyable, reason)

    @property
    def _size(self) -> Size:
        return self.flows[LEFT].size + self.flows[RIGHT].size

    def _keys(self, side: int) -> tuple[str, ...]:
        return tuple(self.joiner.right_keys if side == RIGHT else self.joiner.left_keys)

    def _is_small(self, side: int, size: Size) -> bool:
        """Whether copying this side to every task of the other moves less than shuffling both, and fits."""
        other = self.flows[1 - side]
        fits = size.bytes <= self.job.partition_bytes // 2
        # Each copy is also hashed again for each large batch, which rows this few keep cheap.
        is_quick = size.rows <= 4 * self.job.tuning.bucket_rows
        return fits and is_quick and size.bytes * (len(other) - 1) <= other.size.bytes

    def _placement(self, side: int) -> Fanout | None:
        layout = self.flows[side].layout
        return layout.hashing if layout and layout.keys == self._keys(side) else None

    def _layout(self, fanout: Fanout | None) -> Layout | None:
        """Keys that a join fills with nulls no longer say where their rows are."""
        for copied in COPYABLE[self.joiner.how]:
            if fanout and set(keys := self._keys(1 - copied)) <= set(self.joiner.output):
                return Layout(keys, fanout)
        return None

    @property
    def _effect(self) -> RowEffect:
        return "changed" if self.joiner.how in ("semi", "anti") else "multiplied"

    def _fits_one_task(self) -> bool:
        return all(len(flow) == 1 for flow in self.flows) and self._size.bytes <= self.job.partition_bytes

    def _in_place(self) -> Flow | None:
        if self._fits_one_task() and self.flows[RIGHT].size.may_grow:
            self.flows[RIGHT] = store(self.job, self.flows[RIGHT], half(self.site, "right side"))
        if self._fits_one_task():
            reason = "both sides are one small partition"
        elif self._placement(LEFT) and self._placement(LEFT) == self._placement(RIGHT):
            reason = "both sides are already partitioned on the keys"
        else:
            return None
        self.job.decide(self.site, "no shuffle", reason)
        return self._paired(LEFT, self.flows[RIGHT])

    def _moving_one_side(self) -> Flow | None:
        for placed in sorted((LEFT, RIGHT), key=lambda side: -self.flows[side].size.bytes):
            fanout, flow = self._placement(placed), self.flows[placed]
            # The placed side's partitions must be enough for the other's rows too.
            if fanout and 2 * len(flow) > self.job.partition_count(self.flows[1 - placed].size):
                reason = f"the {_SIDE_NAMES[placed]} is already partitioned on the keys"
                self.job.decide(self.site, "hash shuffle of one side", reason)
                moved = gather(self.job, self._scatter(1 - placed, fanout), self.site, fanout.edges)
                return self._paired(placed, moved)
        return None

    def _paired(self, kept: int, other: Flow) -> Flow:
        """Join each partition of one side to the other's partition of the same number."""
        other = readable(self.job, other, half(self.site, f"{_SIDE_NAMES[1 - kept]} side"))
        partitions = []
        for mine, its in zip(self.flows[kept].partitions, other.partitions, strict=True):
            apply = functools.partial(_join_to_other, self.joiner, kept, its.read)
            step = Step.stream(self.site, apply, self.python, its.files)
            partitions.append(replace(mine, size=mine.size + its.size).then(step, self._effect))
        return Flow(tuple(partitions), self._layout(self._placement(kept)))

    def _broadcast(self, side: int, reason: str = "") -> Flow:
        small = store(self.job, self.flows[side], half(self.site, "broadcast"))
        self.job.decide(
            self.site, "broadcast", reason or f"the {_SIDE_NAMES[side]} side is small: {small.size}"
        )
        flow = self._with_copy(side, small)
        return flow.with_layout(flow.layout and flow.layout.renamed({n: n for n in self.joiner.output}))

    def _with_copy(self, side: int, copied: Flow) -> Flow:
        files = broadcast(self.job, copied, half(self.site, "broadcast"))
        apply = functools.partial(_join_to_other, self.joiner, 1 - side, _read_copy)
        return self.flows[1 - side].then(Step.stream(self.site, apply, self.python, files), self._effect)

    def _all_pairs(self, copyable: Sequence[int]) -> Flow:
        """With no keys the work is the product of the sides, so that decides the number of tasks."""
        job, site = self.job, self.site
        if not copyable:
            job.decide(site, "one task", "a full join without keys must see all of both sides")
            self.flows = [single(job, flow, site) for flow in self.flows]
            return self._paired(LEFT, self.flows[RIGHT])
        side = copyable[0]
        copied = store(job, self.flows[side], half(site, "broadcast"))
        own, its = self.flows[1 - side].size, copied.size
        pairs = Size(own.rows * its.rows, own.bytes * its.rows + its.bytes * own.rows, exact=False)
        tasks = min(job.partition_count(pairs), _MOST_TASKS_PER_SLOT_FOR_PAIRS * job.slots, own.rows)
        if tasks > 2 * len(self.flows[1 - side]) or (tasks > 1 and len(self.flows[1 - side]) == 1):
            self.flows[1 - side] = repartitioned(job, self.flows[1 - side], site, tasks)
        job.decide(site, "broadcast", f"there are no keys; the {_SIDE_NAMES[side]} side has {its}")
        blocks = [copied]
        if self.joiner.how == "inner" and its.bytes > job.partition_bytes:
            self.flows[1 - side] = store(job, self.flows[1 - side], site)
            blocks = [Flow((partition,)) for partition in copied.partitions]
        joined = [partition for block in blocks for partition in self._with_copy(side, block).partitions]
        if self.joiner.condition is None:
            joined = [
                replace(partition, size=pairs.cut_to(pairs.rows // len(joined))) for partition in joined
            ]
        return Flow(tuple(joined))

    def _hash(self, copyable: Sequence[int], reason: str) -> Flow:
        fanout = plan_fanout(self.job, self._size)
        # A side of unknown size goes first: if it turns out small, the other need not move.
        sizes = [flow.size for flow in self.flows]
        first, second = sorted((LEFT, RIGHT), key=lambda side: (sizes[side].exact, sizes[side].bytes))
        sides = {first: self._scatter(first, fanout)}
        if first in copyable and self._is_small(first, sides[first].size):
            self.flows[first] = sides[first].as_flow()
            return self._broadcast(first)
        self.job.decide(self.site, "hash shuffle", reason)
        sides[second] = self._scatter(second, fanout)
        return self._reducers([sides[LEFT], sides[RIGHT]], fanout)

    def _scatter(self, side: int, fanout: Fanout) -> Scattered:
        site = half(self.site, f"shuffle {_SIDE_NAMES[side]}")
        return scatter(
            self.job, self.flows[side], site, hash_router(self._keys(side), fanout.buckets), fanout
        )

    def _reducers(self, sides: Sequence[Scattered], fanout: Fanout) -> Flow:
        job = self.job
        edges = reducer_edges(job, self.site, sides, fanout)
        hot = self._hot_buckets(sides)
        if hot:
            job.decide(
                self.site, "split hot keys", f"{len(hot)} of {fanout.buckets} buckets would overfill a task"
            )
            edges = tuple(sorted({*edges, *hot, *(bucket + 1 for bucket in hot)}))
        rows = sides[LEFT].rows + sides[RIGHT].rows
        partitions = []
        for first, stop in itertools.pairwise(edges):
            cuts = batch_cuts(job, rows, first, stop)
            (left, left_files), (right, right_files) = (side.slices(cuts) for side in sides)
            size = sides[LEFT].size_of(first, stop) + sides[RIGHT].size_of(first, stop)
            size = replace(size, exact=False, may_grow=self._effect == "multiplied")
            split_side, shares = hot.get(first, (LEFT, 1))
            for share in range(shares):
                both = [left, right]
                both[split_side] = replace(both[split_side], share=(share, shares))
                read, own = _ReadPairs(self.joiner, *both), size.cut_to(size.rows // shares)
                partitions.append(
                    Partition(self.site, read, own, left_files + right_files, python=self.python)
                )
        return Flow(tuple(partitions), None if hot else self._layout(Fanout(fanout.buckets, edges)))

    def _hot_buckets(self, sides: Sequence[Scattered]) -> dict[int, tuple[int, int]]:
        """For each bucket far above a fair share: the side to split, and into how many tasks."""
        total = sides[LEFT].size + sides[RIGHT].size
        fair = max(total.bytes // self.job.partition_count(total), 1)
        usual = total.bytes // len(sides[LEFT].bytes)
        hot = {}
        for copied in COPYABLE[self.joiner.how]:
            split, copy = sides[1 - copied].bytes, sides[copied].bytes
            for bucket in ((split > max(fair, 2 * usual)) & (split >= copy)).nonzero()[0].tolist():
                hot[bucket] = 1 - copied, -(-int(split[bucket]) // fair)
        return hot


@dataclass(frozen=True)
class _ReadPairs:
    joiner: Joiner
    left: Slices
    right: Slices

    def __call__(self, context: Context) -> Batches:
        split = self.left.file_count
        lefts, rights = self.left.read(context.sources[:split]), self.right.read(context.sources[split:])
        for left, right in zip(lefts, rights, strict=True):
            yield from self.joiner(concat(left).rechunk(), concat(right).rechunk())


def _read_copy(context: Context) -> Batches:
    return batches_of(context.sources)


def _join_to_other(
    joiner: Joiner, side: int, read_other: Reader, batches: Batches, context: Context
) -> Batches:
    """Join one side's batches to all of the other side, a part at a time if the kind of join allows."""
    other = concat(read_other(context)).rechunk()
    in_parts = 1 - side in COPYABLE[joiner.how]
    for part in gathered(batches, 4 * other.height) if in_parts else [concat(batches)]:
        yield from joiner(part, other) if side == LEFT else joiner(other, part)
