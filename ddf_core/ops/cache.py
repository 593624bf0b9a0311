"""Keeping a frame's partitions on the workers between actions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ddf_core.errors import Site
from ddf_core.ops.node import Node
from ddf_core.runtime.driver import Driver
from ddf_core.runtime.flow import Flow
from ddf_core.runtime.job import Job
from ddf_core.runtime.primitives import store, stored_partition
from ddf_core.runtime.session import Session
from ddf_core.traversal import fold
from ddf_core.types import Schema


@dataclass
class Shelf:
    """What a cache holds. Every copy of its node shares it."""

    wanted: bool = True
    held: tuple[Driver, Flow] | None = None

    def clear(self) -> None:
        driver = self.held[0] if self.held else None
        self.wanted, self.held = False, None
        if driver:
            driver.free()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Cache(Node):
    shelf: Shelf

    def lower(self, job: Job, *flows: Flow) -> Flow:
        flow = store(job, flows[0], self.site)
        if job.driver and self.shelf.wanted:
            job.keep(flow)
            cached = (
                stored_partition(part.files, part.size, Site("cached rows")) for part in flow.partitions
            )
            self.shelf.held = job.driver, Flow(tuple(cached), flow.layout)
        return flow


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Stored(Node):
    """Partitions that an earlier action left on the workers."""

    flow: Flow
    declared: Schema
    has_order: bool

    def derive_schema(self) -> Schema:
        return self.declared

    def derive_order(self) -> bool:
        return self.has_order

    def lower(self, job: Job, *flows: Flow) -> Flow:
        return self.flow


def resolve_caches(roots: Sequence[Node], session: Session) -> list[Node]:
    """The plans with filled caches as leaves, and without the caches that were unpersisted."""
    filled: dict[Node, Flow] = {}

    def is_filled(node: Node) -> bool:
        if isinstance(node, Cache) and (held := node.shelf.held) and session.owns(held[0]):
            filled[node] = held[1]
        return node in filled

    def rebuild(node: Node, inputs: list[Node]) -> Node:
        if node in filled:
            return Stored(site=node.site, flow=filled[node], declared=node.schema, has_order=node.ordered)
        return inputs[0] if isinstance(node, Cache) and not node.shelf.wanted else node.over(inputs)

    return fold(roots, rebuild, stop=is_filled)
