"""Rewrites that make a plan cheaper and leave its answer alone. Each rule has a file; this is their order."""

from __future__ import annotations

from collections.abc import Sequence

from ddf_core.ops.node import Node
from ddf_core.optimizer.columns import prune_columns
from ddf_core.optimizer.filters import push_filters
from ddf_core.optimizer.limits import push_limits
from ddf_core.optimizer.text import push_text_functions

RULES = (push_filters, push_limits, push_text_functions, prune_columns)


def optimize(roots: Sequence[Node]) -> Sequence[Node]:
    for rule in RULES:
        roots = rule(roots)
    return roots
