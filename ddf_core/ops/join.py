"""The join node, and how each strategy becomes stages."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from ddf_core.errors import PlanError
from ddf_core.expr.terms import Term, columns_of
from ddf_core.kernels.joining import How, Joiner
from ddf_core.ops.filter import Sieve
from ddf_core.ops.node import Node
from ddf_core.runtime.files import batches_of
from ddf_core.runtime.flow import Context, Fanout, Flow, Layout, Partition, Size, Step, format_bytes
from ddf_core.runtime.job import Job
from ddf_core.runtime.primitives import broadcast, single, store
from ddf_core.runtime.shuffle import (
    Scattered,
    Slices,
    batch_cuts,
    gather,
    half,
    hash_router,
    plan_fanout,
    reducer_edges,
    scatter,
)
from ddf_core.tables import Batches, concat, gathered
from ddf_core.types import Schema

Strategy: TypeAlias = Literal["auto", "broadcast", "hash"]
_LEFT, _RIGHT = 0, 1
_SIDE_NAMES = ("left", "right")
# A side may be copied to several tasks only if its unmatched rows are not part of the result.
_COPYABLE: dict[How, tuple[int, ...]] = {
    "inner": (_RIGHT, _LEFT),
    "left": (_RIGHT,),
    "semi": (_RIGHT,),
    "anti": (_RIGHT,),
    "right": (_LEFT,),
    "full": (),
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Join(Node):
    """The inputs share no column name, and paired keys have the same type. No keys make a cross join."""

    how: How
    keys: tuple[tuple[str, ...], tuple[str, ...]]
    names: tuple[str, ...]
    conditions: tuple[Term, ...] = ()
    strategy: Strategy = "auto"

    @functools.cached_property
    def sieve(self) -> Sieve:
        return Sieve.compile(self.conditions, {**self.inputs[_LEFT].schema, **self.inputs[_RIGHT].schema})

    @property
    def runs_python(self) -> bool:
        return self.sieve.python

    def derive_schema(self) -> Schema:
        self.sieve  # noqa: B018 - compiling checks the conditions
        if self.strategy == "broadcast" and not _COPYABLE[self.how]:
            raise PlanError("A full join cannot broadcast, since it keeps the unmatched rows of both sides.")
        both = {**self.inputs[_LEFT].schema, **self.inputs[_RIGHT].schema}
        return {name: both[name] for name in self.names}

    def derive_order(self) -> bool:
        return False

    def needs(self, wanted: Set[str]) -> Sequence[Set[str]]:
        used = {*wanted, *self.keys[_LEFT], *self.keys[_RIGHT], *columns_of(*self.conditions)}
        return [used & node.schema.keys() for node in self.inputs]

    def pruned(self, inputs: Sequence[Node], wanted: Set[str]) -> Node:
        return self.over(inputs, names=tuple(name for name in self.names if name in wanted))

    def filter_below(self, predicate: Term) -> dict[int, Term] | None:
        names = set(columns_of(predicate))
        for copied in _COPYABLE[self.how]:
            if names <= self.inputs[1 - copied].schema.keys():
                return {1 - copied: predicate}
        return None

    def lower(self, job: Job, *flows: Flow) -> Flow:
        return _Lowering(self, job, list(flows)).run()


@dataclass
class _Lowering:
    join: Join
    job: Job
    flows: list[Flow]

    def run(self) -> Flow:
        join, job = self.join, self.job
        copyable = sorted(_COPYABLE[join.how], key=lambda side: self.flows[side].size.bytes)
        if join.strategy == "broadcast":
            return self._broadcast(copyable[0], "it was asked for")
        if join.strategy == "hash":
            return self._hash([], "it was asked for")
        if job.tuning.skip_shuffles and (result := self._without_shuffle()):
            return result
        for side in copyable:
            if self._is_small(side, self.flows[side].size):
                self.flows[side] = store(job, self.flows[side], half(join.site, "broadcast"))
                if self._is_small(side, self.flows[side].size):
                    return self._broadcast(side)
        sizes = " and ".join(format_bytes(flow.size.bytes) for flow in self.flows)
        reason = f"neither side may be broadcast at {sizes}" if copyable else "a full join keeps both sides"
        return self._hash(copyable, reason)

    @functools.cached_property
    def _joiner(self) -> Joiner:
        join, job = self.join, self.job
        row_bytes = sum(flow.size.bytes // max(flow.size.rows, 1) for flow in self.flows)
        most_rows = max(1, min(job.tuning.batch_rows, job.partition_bytes // max(row_bytes, 1)))
        return Joiner(join.how, *join.keys, join.names, join.sieve if join.conditions else None, most_rows)

    def _is_small(self, side: int, size: Size) -> bool:
        """Whether copying this side to every task of the other moves less than shuffling both, and fits."""
        other = self.flows[1 - side]
        fits = size.bytes <= self.job.partition_bytes // 2
        # Each copy is also hashed again for each large batch, which rows this few keep cheap.
        is_quick = size.rows <= 4 * self.job.tuning.bucket_rows
        return fits and is_quick and size.bytes * (len(other) - 1) <= other.size.bytes

    def _without_shuffle(self) -> Flow | None:
        left, right = self.flows
        fanouts = [self._placement(side) for side in (_LEFT, _RIGHT)]
        if len(left) == len(right) == 1 and (left.size + right.size).bytes <= self.job.partition_bytes:
            reason = "both sides are one small partition"
        elif fanouts[0] and fanouts[0] == fanouts[1]:
            reason = "both sides are already partitioned on the keys"
        else:
            return None
        self.job.decide(self.join.site, "no shuffle", reason)
        return self._paired(_LEFT, store(self.job, right, half(self.join.site, "right side")))

    def _placement(self, side: int) -> Fanout | None:
        layout = self.flows[side].layout
        return layout.hashing if layout and layout.keys == self.join.keys[side] else None

    def _paired(self, kept: int, other: Flow) -> Flow:
        """Join each partition of one side to the other's stored partition of the same number."""
        apply = functools.partial(_join_whole, self._joiner, kept)
        steps = (Step.stream(self.join.site, apply, self.join.runs_python, p.files) for p in other.partitions)
        pairs = zip(self.flows[kept].partitions, steps, other.partitions, strict=True)
        joined = (replace(mine, size=mine.size + its.size).then(step, "changed") for mine, step, its in pairs)
        return Flow(tuple(joined), self._layout(self._placement(kept)))

    def _layout(self, fanout: Fanout | None) -> Layout | None:
        """Keys that a join fills with nulls no longer say where their rows are."""
        for copied in _COPYABLE[self.join.how]:
            keys = self.join.keys[1 - copied]
            if fanout and set(keys) <= set(self.join.names):
                return Layout(keys, fanout)
        return None

    def _broadcast(self, side: int, reason: str = "") -> Flow:
        join, job = self.join, self.job
        small = store(job, self.flows[side], half(join.site, "broadcast"))
        files = broadcast(job, small, half(join.site, "broadcast"))
        job.decide(join.site, "broadcast", reason or f"the {_SIDE_NAMES[side]} side is small: {small.size}")
        apply = functools.partial(_join_streaming, self._joiner, 1 - side)
        flow = self.flows[1 - side].then(Step.stream(join.site, apply, join.runs_python, files), "changed")
        return flow.with_layout(flow.layout and flow.layout.renamed({name: name for name in join.names}))

    def _hash(self, copyable: Sequence[int], reason: str) -> Flow:
        join, job = self.join, self.job
        if not join.keys[_LEFT]:
            return self._broadcast(copyable[0], "there are no keys") if copyable else self._in_one_task()
        placed = [side for side in (_LEFT, _RIGHT) if self._placement(side) and job.tuning.skip_shuffles]
        if placed and join.strategy == "auto":
            return self._to_match(max(placed, key=lambda side: self.flows[side].size.bytes))
        fanout = plan_fanout(job, self.flows[_LEFT].size + self.flows[_RIGHT].size)
        # A side of unknown size goes first: if it turns out small, the other need not move.
        first, second = sorted(
            (_LEFT, _RIGHT), key=lambda s: (self.flows[s].size.exact, self.flows[s].size.bytes)
        )
        sides = {first: self._scatter(first, fanout)}
        if first in copyable and self._is_small(first, sides[first].size):
            self.flows[first] = sides[first].as_flow()
            return self._broadcast(first)
        job.decide(join.site, "hash shuffle", reason)
        sides[second] = self._scatter(second, fanout)
        return self._reducers([sides[_LEFT], sides[_RIGHT]], fanout)

    def _in_one_task(self) -> Flow:
        self.flows = [single(self.job, flow, self.join.site) for flow in self.flows]
        return self._paired(_LEFT, store(self.job, self.flows[_RIGHT], self.join.site))

    def _scatter(self, side: int, fanout: Fanout) -> Scattered:
        route = hash_router(self.join.keys[side], fanout.buckets)
        return scatter(
            self.job, self.flows[side], half(self.join.site, f"shuffle {_SIDE_NAMES[side]}"), route, fanout
        )

    def _to_match(self, placed: int) -> Flow:
        fanout = self._placement(placed)
        assert fanout is not None
        site = self.join.site
        self.job.decide(
            site, "hash shuffle of one side", f"the {_SIDE_NAMES[placed]} is already partitioned on the keys"
        )
        moved = gather(self.job, self._scatter(1 - placed, fanout), site, fanout.edges)
        return self._paired(placed, store(self.job, moved, half(site, "other side")))

    def _reducers(self, sides: Sequence[Scattered], fanout: Fanout) -> Flow:
        join, job = self.join, self.job
        edges = reducer_edges(job, join.site, sides, fanout)
        hot = self._hot_buckets(sides)
        if hot:
            job.decide(
                join.site, "split hot keys", f"{len(hot)} of {fanout.buckets} buckets would overfill a task"
            )
            edges = tuple(sorted({*edges, *hot, *(bucket + 1 for bucket in hot)}))
        rows = sides[_LEFT].rows + sides[_RIGHT].rows
        partitions = []
        for first, stop in itertools.pairwise(edges):
            cuts = batch_cuts(job, rows, first, stop)
            (left, left_files), (right, right_files) = (side.slices(cuts) for side in sides)
            size = replace(
                sides[_LEFT].size_of(first, stop) + sides[_RIGHT].size_of(first, stop), exact=False
            )
            split_side, shares = hot.get(first, (_LEFT, 1))
            for share in range(shares):
                both = [left, right]
                both[split_side] = replace(both[split_side], share=(share, shares))
                read = _ReadPairs(self._joiner, *both)
                own = size.cut_to(size.rows // shares)
                partitions.append(
                    Partition(join.site, read, own, left_files + right_files, python=join.runs_python)
                )
        return Flow(tuple(partitions), None if hot else self._layout(Fanout(fanout.buckets, edges)))

    def _hot_buckets(self, sides: Sequence[Scattered]) -> dict[int, tuple[int, int]]:
        """For each bucket far above a fair share: the side to split, and into how many tasks."""
        total = sides[_LEFT].size + sides[_RIGHT].size
        fair = max(total.bytes // self.job.partition_count(total), 1)
        usual = total.bytes // len(sides[_LEFT].bytes)
        hot = {}
        for copied in _COPYABLE[self.join.how]:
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
        pairs = zip(
            self.left.read(context.sources[:split]), self.right.read(context.sources[split:]), strict=True
        )
        for left, right in pairs:
            yield from self.joiner(concat(left).rechunk(), concat(right).rechunk())


def _join_streaming(joiner: Joiner, streamed: int, batches: Batches, context: Context) -> Batches:
    other = concat(batches_of(context.sources)).rechunk()
    for batch in gathered(batches, 4 * other.height):
        yield from joiner(batch, other) if streamed == _LEFT else joiner(other, batch)


def _join_whole(joiner: Joiner, streamed: int, batches: Batches, context: Context) -> Batches:
    return _join_streaming(joiner, streamed, iter([concat(batches)]), context)
