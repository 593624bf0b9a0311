"""Read, compute and shuffle only the columns that something uses."""

from __future__ import annotations

from collections.abc import Sequence, Set

from ddf_core.ops.node import Node
from ddf_core.ops.project import Project, choose
from ddf_core.traversal import bottom_up, fold


def prune_columns(roots: Sequence[Node]) -> Sequence[Node]:
    wanted: dict[Node, Set[str]] = {root: root.schema.keys() for root in roots}
    needs: dict[Node, Sequence[Set[str]]] = {}
    for node in reversed(bottom_up(roots)):
        needs[node] = node.needs(wanted[node])
        for child, names in zip(node.inputs, needs[node], strict=True):
            wanted[child] = wanted[child] | names if child in wanted else names

    def rebuild(node: Node, inputs: list[Node]) -> Node:
        if not isinstance(node, Project):
            inputs = list(map(_only, inputs, node.inputs, needs[node]))
        return node.pruned(inputs, wanted[node])

    return fold(roots, rebuild)


def _only(node: Node, original: Node, names: Set[str]) -> Node:
    return choose(node, (name for name in original.schema if name in names))
