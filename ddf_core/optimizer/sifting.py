"""Have a reader test conditions itself, so that it decodes the other columns only for rows that pass."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ddf_core.expr.terms import Call, Term
from ddf_core.io.scan import Scan
from ddf_core.ops.filter import Filter
from ddf_core.ops.node import Node
from ddf_core.traversal import bottom_up, fold, use_counts


def sift_in_readers(roots: Sequence[Node]) -> Sequence[Node]:
    uses = use_counts(roots)
    shared: set[Node] = set()

    def rebuild(node: Node, inputs: list[Node]) -> Node:
        rebuilt = node.over(inputs)
        if isinstance(rebuilt, Filter) and rebuilt.input not in shared:
            rebuilt = _sifted(rebuilt)
        if uses[node] > 1:
            shared.add(rebuilt)
        return rebuilt

    return fold(roots, rebuild)


def _sifted(node: Filter) -> Node:
    scan = node.input
    if not isinstance(scan, Scan):
        return node
    taken = _testable(node.conditions, scan)
    if not taken:
        return node
    reading = replace(scan, conditions=(*scan.conditions, *taken))
    rest = tuple(term for term in node.conditions if term not in taken)
    return node.over([reading], conditions=rest) if rest else reading


def _testable(conditions: Sequence[Term], scan: Scan) -> list[Term]:
    """No two of a scan's conditions share a call, since a reader has no temporary column to hold it in."""
    taken, used = [], _calls(scan.conditions)
    for term in filter(scan.can_test, conditions):
        if used.isdisjoint(calls := _calls([term])):
            taken.append(term)
            used |= calls
    return taken


def _calls(terms: Sequence[Term]) -> set[Term]:
    return {term for term in bottom_up(terms) if isinstance(term, Call)}
