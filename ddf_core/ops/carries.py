"""Scans of the whole frame. Each partition stays where it is, and gets the carries of those around it."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import polars as pl

from ddf_core.errors import Site
from ddf_core.expr.functions.windows import Carry, Groups, Scan
from ddf_core.runtime.files import Sink
from ddf_core.runtime.flow import Context, Flow, Step
from ddf_core.runtime.job import Job
from ddf_core.runtime.primitives import store
from ddf_core.runtime.shuffle import half
from ddf_core.runtime.stage import Ending
from ddf_core.tables import Batches

Sides: TypeAlias = tuple[pl.Series, pl.Series]
"""Carries that go to later rows, and to earlier ones."""


def scan_whole_frame(job: Job, flow: Flow, site: Site, scans: Mapping[str, Scan]) -> Flow:
    """The flow with a column for each scan."""
    job.decide(site, "carries", "each partition needs only a few values from the others")
    flow = store(job, flow, site)
    notes = [
        summary.note
        for summary, _ in job.run(flow, Ending(half(site, "carry"), functools.partial(_note, scans)))
    ]
    arriving = {
        name: _arriving(scan, [note[name] for note in notes]) for name, scan in scans.items() if job.driver
    }
    partitions = []
    for index, partition in enumerate(flow.partitions):
        apply = functools.partial(_scanned, scans, {name: sides[index] for name, sides in arriving.items()})
        partitions.append(partition.then(Step.stream(site, apply), "same"))
    return replace(flow, partitions=tuple(partitions))


def _carried(carry: Carry | None, *runs: pl.Series) -> pl.Series:
    # Gathering copies the values, which a slice would leave tied to their whole column.
    carried = carry(pl.concat(runs)) if carry else runs[0].clear()
    return carried.gather(pl.int_range(carried.len(), eager=True))


def _leaving(scan: Scan, values: pl.Series) -> Sides:
    return _carried(scan.before, values), _carried(scan.after, values)


def _arriving(scan: Scan, leaving: Sequence[Sides], outer: Sides | None = None) -> list[Sides]:
    """What reaches each of consecutive runs of rows, from the other runs and from outside them."""
    first, last = outer or (leaving[0][0].clear(), leaving[0][0].clear())
    forward, backward = [first], [last]
    for (onward, _), (_, back) in zip(leaving[:-1], leaving[:0:-1], strict=True):
        forward.append(_carried(scan.before, forward[-1], onward))
        backward.append(_carried(scan.after, back, backward[-1]))
    return list(zip(forward, reversed(backward), strict=True))


def _note(
    scans: Mapping[str, Scan], batches: Batches, sinks: Sequence[Sink], context: Context
) -> dict[str, Sides]:
    held = list(batches)
    note = {}
    for name, scan in scans.items():
        onward, back = zip(*(_leaving(scan, scan.read(batch)) for batch in held), strict=True)
        note[name] = _carried(scan.before, *onward), _carried(scan.after, *back)
    return note


def _scanned(
    scans: Mapping[str, Scan], outer: Mapping[str, Sides], batches: Batches, context: Context
) -> Batches:
    held = list(batches)
    arriving = {
        name: _arriving(scan, [_leaving(scan, scan.read(batch)) for batch in held], outer[name])
        for name, scan in scans.items()
    }
    for index, batch in enumerate(held):
        results = {}
        for name, scan in scans.items():
            before, after = arriving[name][index]
            padded = pl.concat([before, scan.read(batch), after], rechunk=True)
            results[name] = scan(padded, Groups()).slice(before.len(), batch.height)
        yield batch.with_columns(**results)
