"""The primitives that estimators and programming models are built on.

>>> from ddf_core import dataflow
>>> with dataflow.partitioned(ddf.range(5, partitions=2), "total", python=False) as numbers:
...     dataflow.tree_reduce(numbers, lambda batch: batch["id"].sum(), lambda a, b: a + b)
10
"""

from ddf_core.dataflow.dryad import Dataflow
from ddf_core.dataflow.frames import derived, partitioned
from ddf_core.dataflow.map_reduce import map_reduce
from ddf_core.dataflow.partitions import Broadcast, Partitions
from ddf_core.dataflow.primitives import Outcome, broadcast, iterate, route, shuffle, tree_reduce

__all__ = [
    "Broadcast",
    "Dataflow",
    "Outcome",
    "Partitions",
    "broadcast",
    "derived",
    "iterate",
    "map_reduce",
    "partitioned",
    "route",
    "shuffle",
    "tree_reduce",
]
