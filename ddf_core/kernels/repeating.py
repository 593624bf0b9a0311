"""Repeating rows, in batches of bounded size however often one row repeats."""

from __future__ import annotations

import numpy as np
import polars as pl

from ddf_core.tables import Batches


def repeat_rows(frame: pl.DataFrame, times: pl.Series, batch_rows: int) -> Batches:
    """Each row as many times as `times` says, in order."""
    edges = np.concatenate([[0], times.to_numpy().cumsum(dtype=np.int64)])
    total = int(edges[-1])
    if not total:
        yield frame.clear()
    frame = frame.rechunk()
    for start in range(0, total, batch_rows):
        stop = min(start + batch_rows, total)
        first, last = np.searchsorted(edges, [start, stop - 1], side="right") - 1
        counts = np.diff(edges[first : last + 2].clip(start, stop))
        yield frame[np.repeat(np.arange(first, last + 1, dtype=np.uint32), counts)]
