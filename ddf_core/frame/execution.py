"""From plans to flows: optimize, then lower each node once, inputs first."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from ddf_core.errors import Site
from ddf_core.ops.cache import resolve_caches
from ddf_core.ops.node import Node
from ddf_core.optimizer import optimize
from ddf_core.runtime.flow import Flow
from ddf_core.runtime.job import Job
from ddf_core.runtime.primitives import store
from ddf_core.runtime.session import Session, current_session
from ddf_core.traversal import bottom_up, use_counts


@contextlib.contextmanager
def running(*plans: Node) -> Iterator[tuple[Job, list[Flow]]]:
    """One action: its job, and each plan's flow with all but the last stage run."""
    session = current_session()
    with session.job() as job:
        yield job, lower(session, job, plans)


def lower(session: Session, job: Job, plans: Sequence[Node]) -> list[Flow]:
    roots: Sequence[Node] = resolve_caches(plans, session)
    roots = optimize(roots) if job.tuning.optimize else roots
    order = bottom_up(roots)
    uses = use_counts(roots)
    before_python = _before_python(order)
    flows: dict[Node, Flow] = {}

    def take(node: Node) -> Flow:
        # Forgetting a flow at its last use is what frees its FILEs.
        uses[node] -= 1
        return flows[node] if uses[node] else flows.pop(node)

    for node in order:
        job.python_ahead = node in before_python
        flows[node] = node.lower(job, *map(take, node.inputs))
        if uses[node] > 1:
            flows[node] = store(
                job, flows[node], Site(f"share between {uses[node]} branches", node.site.line)
            )
    return [take(root) for root in roots]


def _before_python(order: Sequence[Node]) -> set[Node]:
    found: set[Node] = set()
    for node in reversed(order):
        if node in found or node.runs_python:
            found.update([node, *node.inputs])
    return found
