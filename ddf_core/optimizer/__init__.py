"""Rewrites that make a plan cheaper and leave its answer alone. Each rule has a file; this is their order."""

from __future__ import annotations

from collections.abc import Sequence

from ddf_core.ops.node import Node
from ddf_core.optimizer.columns import prune_columns
from ddf_core.optimizer.filters import push_filters
from ddf_core.optimizer.limits import push_limits
from ddf_core.optimizer.sifting import sift_in_readers
from ddf_core.optimizer.text import push_text_functions
from ddf_core.runtime.settings import Tuning

RULES = (push_filters, push_limits, sift_in_readers, push_text_functions, prune_columns)


def optimize(roots: Sequence[Node], tuning: Tuning | None = None) -> Sequence[Node]:
    for rule in RULES:
        roots = rule(roots)
    return roots
