"""Refusing to collect more than the driver can hold."""

from __future__ import annotations

import functools
import threading
from dataclasses import dataclass, field

from ddf_core.errors import DataError, Site
from ddf_core.ops.node import Node
from ddf_core.runtime.flow import Flow, format_bytes
from ddf_core.runtime.job import Job
from ddf_core.runtime.primitives import store
from ddf_core.runtime.resources import usable_memory
from ddf_core.tables import least_row_bytes

# The rest is for the engine, and for whatever the script does next.
_SHARE_FOR_RESULTS = 0.8
_SURELY_FITS = 2**24


@dataclass
class Collector:
    """Stores the results of one action. The caller will turn each byte into about `copies` bytes."""

    site: Site
    copies: int
    taken: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)

    def store(self, job: Job, plan: Node, flow: Flow) -> Flow:
        """Refuses before the last stage if the rows are counted, and else as soon as too many are made."""
        if flow.size.exact:
            self._require_room(flow.size.rows * least_row_bytes(plan.schema))
        self._take(sum(part.size.bytes for part in flow.partitions if part.stored))
        return store(job, flow, self.site, lambda size: self._take(size.bytes))

    @functools.cached_property
    def _room(self) -> int:
        return int(usable_memory() * _SHARE_FOR_RESULTS)

    def _take(self, count: int) -> None:
        with self.lock:
            self.taken += count
        self._require_room(self.taken)

    def _require_room(self, count: int) -> None:
        needed = count * self.copies
        if needed > _SURELY_FITS and needed > self._room:
            converted = f", which would take {format_bytes(needed)} in this form" if self.copies > 1 else ""
            raise DataError(
                f"{self.site} would bring at least {format_bytes(count)} to the driver{converted}. It has "
                f"room for {format_bytes(self._room)}. Write the frame with save.parquet(), loop over "
                "iter_batches(), or first make it smaller with filter, select, limit, sample or group_by."
            )
