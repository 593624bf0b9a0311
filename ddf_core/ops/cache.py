"""Keeping a frame's partitions on the workers between actions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ddf_core.errors import PlanError, Site
from ddf_core.ops.node import Node
from ddf_core.runtime.driver import Driver
from ddf_core.runtime.flow import Flow, lowering_operator
from ddf_core.runtime.job import Job
from ddf_core.runtime.primitives import store, stored_partition
from ddf_core.runtime.session import Session
from ddf_core.traversal import fold
from ddf_core.types import Schema


@dataclass
class Shelf:
    """What a cache holds. Every copy of its node shares it."""

    wanted: bool = True
    held: Stored | None = None

    def clear(self) -> None:
        driver = self.held.owner if self.held else None
        self.wanted, self.held = False, None
        if driver:
            driver.free()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Cache(Node):
    shelf: Shelf

    def derive_depth(self) -> int:
        return 1

    def lower(self, job: Job, *flows: Flow) -> Flow:
        flow = store(job, flows[0], self.site)
        if job.driver and self.shelf.wanted:
            self.shelf.held = Stored.keeping(
                job, flow, Site("cached rows", self.site.line), self.schema, self.ordered
            )
        return flow


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Stored(Node):
    """Partitions that an earlier action left on the workers."""

    flow: Flow
    declared: Schema
    has_order: bool
    owner: Driver | None

    @classmethod
    def keeping(cls, job: Job, flow: Flow, site: Site, schema: Schema, ordered: bool) -> Stored:
        """A stored flow, made to outlive its action."""
        job.keep(flow)
        named = Flow(
            tuple(stored_partition(part.files, part.size, site) for part in flow.partitions), flow.layout
        )
        return cls(site=site, flow=named, declared=schema, has_order=ordered, owner=job.driver)

    def derive_schema(self) -> Schema:
        return self.declared

    def derive_order(self) -> bool:
        return self.has_order

    def lower(self, job: Job, *flows: Flow) -> Flow:
        if job.driver not in (None, self.owner):
            raise PlanError(
                f"This frame reads {self.site.operator} of another session, which alone can use it."
            )
        operator = lowering_operator.get()  # Each action numbers its operators anew.
        partitions = tuple(replace(part, operator=operator) for part in self.flow.partitions)
        return replace(self.flow, partitions=partitions)


def resolve_caches(roots: Sequence[Node], session: Session) -> list[Node]:
    """The plans with filled caches as leaves, and without the caches that were unpersisted."""
    filled: dict[Node, Stored] = {}

    def is_filled(node: Node) -> bool:
        if isinstance(node, Cache) and (held := node.shelf.held) and session.owns(held.owner):
            filled[node] = held
        return node in filled

    def rebuild(node: Node, inputs: list[Node]) -> Node:
        if node in filled:
            return filled[node]
        return inputs[0] if isinstance(node, Cache) and not node.shelf.wanted else node.over(inputs)

    return fold(roots, rebuild, stop=is_filled)
