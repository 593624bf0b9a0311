"""Partitions: their number, keeping them between actions, and running one's own code on each."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Self

import pyarrow as pa

from ddf_core.errors import PlanError, Site, require_count
from ddf_core.frame.base import FrameBase
from ddf_core.ops.cache import Cache, Shelf
from ddf_core.ops.custom import MapPartitions, TableFormat, TableFunction
from ddf_core.ops.positions import Repartition
from ddf_core.types import TypeLike, parse_schema

MOST_PARTITIONS = 100_000


class LayoutMethods(FrameBase):
    def repartition(self, n: int) -> Self:
        """`n` partitions of even size, in the same order.

        >>> ddf.range(7).repartition(3).partition_sizes()
        [2, 2, 3]
        """
        count = require_partitions(require_count("n", n, 1)) or 1
        return self._with(Repartition(site=Site.here("repartition"), inputs=(self._plan,), count=count))

    def cache(self) -> Self:
        """Keep this frame's rows on the workers, from the next action on. Marks and returns this very frame.

        >>> numbers = ddf.range(3).cache()
        >>> numbers.count(), numbers.explain().splitlines()[-1].strip()
        (3, 'cached rows')
        """
        if not isinstance(self._plan, Cache):
            self._plan = Cache(site=Site.here("cache"), inputs=(self._plan,), shelf=Shelf())
        self._plan.shelf.wanted = True
        return self

    def unpersist(self) -> Self:
        """Free what `cache` kept. This frame, and those made from it, are computed anew from now on.

        >>> ddf.range(3).cache().unpersist().count()
        3
        """
        if isinstance(self._plan, Cache):
            self._plan.shelf.clear()
        return self

    def map_partitions(
        self,
        function: Callable[[Any], Any],
        schema: pa.Schema | Mapping[str, TypeLike],
        format: TableFormat = "pandas",
    ) -> Self:
        """Call a function on each partition that has rows. It returns a table with the columns of `schema`.

        >>> ddf.range(3).map_partitions(lambda part: part.assign(id=part.id * 2), {"id": int}).to_dict()
        {'id': [0, 2, 4]}
        """
        wrapped = TableFunction(function, parse_schema(schema), format)
        return self._with(
            MapPartitions(site=Site.here("map_partitions"), inputs=(self._plan,), function=wrapped)
        )


def require_partitions(partitions: int | None) -> int | None:
    if partitions is not None and require_count("partitions", partitions, 1) > MOST_PARTITIONS:
        raise PlanError(f"A frame can be given at most {MOST_PARTITIONS:,} partitions, not {partitions:,}.")
    return None if partitions is None else int(partitions)
