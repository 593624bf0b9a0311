"""Branches that filter or join one columnar table each read it, which costs less than storing it whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ddf_core.io.scan import Scan
from ddf_core.ops.filter import Filter
from ddf_core.ops.join import Join
from ddf_core.ops.node import Node
from ddf_core.ops.project import Project
from ddf_core.traversal import bottom_up, fold, use_counts

_MOST_READS = 4


def split_shared_scans(roots: Sequence[Node]) -> Sequence[Node]:
    uses = use_counts(roots)
    narrowed: set[Node] = set()
    for node in reversed(bottom_up(roots)):
        if isinstance(node, Filter | Join) or (isinstance(node, Project) and node in narrowed):
            narrowed.update(node.inputs)
    split = {
        node
        for node in narrowed
        if isinstance(node, Scan) and node.dataset.is_columnar and 1 < uses[node] <= _MOST_READS
    }

    def rebuild(node: Node, inputs: list[Node]) -> Node:
        return node.over([replace(child) if child in split else child for child in inputs])

    return fold(roots, rebuild) if split else roots
