"""A graph on a vertex cut: edges are spread evenly, and a vertex has a mirror wherever it has an edge.

Partition `i` of each of its four parts:

- `edges`: the slots of each edge's two mirrors, sorted by source, and its attributes.
- `mirrors`: by slot, each mirror's id, its degrees there, and the partition of its master.
- `vertices`: by position, the masters, with their degrees and attributes.
- `links`: for each mirror of these masters, its partition and slot, and its master's position.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ddf_core.dataflow import Partitions, derived, route
from ddf_core.errors import DataError
from ddf_core.frame import DDF
from ddf_core.graph.batches import Array
from ddf_core.kernels.packing import SortKey
from ddf_core.kernels.sorting import sort_rows
from ddf_core.types import Schema

SRC, DST = "__src", "__dst"
TARGET, PART, SLOT, POSITION, NUMBER = "__target", "__part", "__slot", "__position", "__number"
DEGREES: Schema = {"out_degree": pl.Int64(), "in_degree": pl.Int64(), "out_weight": pl.Float64()}
# Beyond this, a grid repays its shuffle: it bounds a vertex's mirrors by twice the root of the partitions.
_MOST_UNSHUFFLED = 8


@dataclass(frozen=True)
class Index:
    parts: DDF
    """The four parts' partitions, end to end, for `unpacked`. They are cached as one, because parts from two
    actions, such as two threads' or an interrupted one and the next, may come from different cuts."""
    edge_schema: Schema
    vertex_schema: Schema

    @classmethod
    def of(cls, edges: DDF, listed: DDF) -> Index:
        """`edges` has SRC, DST and attributes; `listed` has `id` and attributes. The ids have one type."""
        edge_schema = {**edges._plan.schema, SRC: pl.Int64(), DST: pl.Int64()}
        parts = derived([edges, listed], _indexed, edge_schema, "index the graph", python=False)
        return cls(parts.cache(), edge_schema, {**listed._plan.schema, **DEGREES, NUMBER: pl.Int64()})


def unpacked(parts: Partitions) -> list[Partitions]:
    """The edges, mirrors, vertices and links."""
    count = len(parts) // 4
    return [parts[first : first + count] for first in range(0, len(parts), count)]


def _indexed(edges: Partitions, listed: Partitions) -> Partitions:
    placed = _placed(edges)
    # Where there are more vertices than edges, partitions without edges share them.
    missing = listed.job.partition_count(listed.size) - len(placed)
    placed = sum([placed[:1].map(pl.DataFrame.clear)] * missing, placed).stored()
    mirrors = placed.zip(functools.partial(_mirrors, len(placed)), numbered=True).stored()
    arrived = route(mirrors, TARGET, len(placed)).stored()
    vertices = _masters(arrived, listed).stored()
    slotted = placed.zip(functools.partial(_slotted, len(placed) > _MOST_UNSHUFFLED), mirrors)
    return slotted + mirrors + vertices + arrived.zip(_links, vertices)


def _spread(ids: pl.Series, count: int, seed: int = 0) -> pl.Series:
    return ((ids.hash(seed) // 2**32 * count) // 2**32).cast(pl.UInt32).alias(TARGET)


def _placed(rows: Partitions) -> Partitions:
    count = rows.job.partition_count(rows.size)
    if count <= _MOST_UNSHUFFLED or not rows.size.exact:
        rows = rows.balanced()
        count = len(rows)
    if count <= _MOST_UNSHUFFLED:
        return rows
    # Sparse edges have twice as many mirrors, which take more room than they do.
    side = math.isqrt(2 * count - 1) + 1

    def in_grid(batch: pl.DataFrame) -> pl.DataFrame:
        return batch.with_columns(_spread(batch[SRC], side, 1) * side + _spread(batch[DST], side, 2))

    return route(rows.map(in_grid), TARGET, side * side).map(lambda batch: batch.drop(TARGET))


def _dense_range(ids: Sequence[pl.Series]) -> tuple[int, int] | None:
    """The least id and the span, if the ids are integers so close together that an array can look them up."""
    filled = [each for each in ids if each.len()]
    if not filled or not filled[0].dtype.is_signed_integer():
        return None
    low, high = min(int(each.min()) for each in filled), max(int(each.max()) for each in filled)  # type: ignore[arg-type]
    low = 0 if 0 <= low <= high // 2 else low
    return (low, high - low + 1) if high - low < 4 * sum(map(len, filled)) else None


def _offsets(ids: pl.Series, low: int) -> Array:
    values = ids.cast(pl.Int64).to_numpy()
    return values - low if low else values


def places(known: pl.Series, *wanted: pl.Series) -> list[Array]:
    """Where each wanted id stands among the known ones, which are distinct."""
    if span := _dense_range([known, *wanted]):
        table = np.empty(span[1], dtype=np.uint32)
        table[_offsets(known, span[0])] = np.arange(known.len())
        return [table.take(_offsets(ids, span[0])).astype(np.int64) for ids in wanted]
    numbered = known.to_frame("id").with_columns(place=pl.int_range(pl.len()))
    found = (ids.to_frame("id").join(numbered, "id", "left", maintain_order="left") for ids in wanted)
    return [each["place"].to_numpy() for each in found]


def _distinct(*ids: pl.Series) -> pl.Series:
    """In ascending order."""
    if span := _dense_range(ids):
        seen = np.zeros(span[1], dtype=bool)
        for each in ids:
            seen[_offsets(each, span[0])] = True
        return pl.Series("id", np.flatnonzero(seen) + span[0]).cast(ids[0].dtype)
    return pl.concat([each.unique() for each in ids]).unique().sort().alias("id")


def _mirrors(count: int, part: int, edges: pl.DataFrame) -> pl.DataFrame:
    if edges[SRC].has_nulls() or edges[DST].has_nulls():
        raise DataError("An edge has a null source or destination. Remove such edges with dropna.")
    if "weight" in edges.columns and not edges["weight"].is_finite().fill_null(False).all():
        raise DataError("An edge's weight is null, NaN or infinite.")
    ends = edges[SRC].rechunk(), edges[DST].rechunk()
    ids = _distinct(*ends)
    mirrors = sort_rows(pl.DataFrame([ids, _spread(ids, count)]), [SortKey(TARGET)])
    sources, destinations = places(mirrors["id"], *ends)
    degrees = {
        name: np.bincount(slots, minlength=ids.len()).astype(np.uint32)
        for name, slots in (("out_degree", sources), ("in_degree", destinations))
    }
    if "weight" in edges.columns:
        degrees["out_weight"] = np.bincount(sources, edges["weight"].to_numpy(), ids.len()).astype(float)
    address = {PART: np.full(ids.len(), part, np.uint32), SLOT: np.arange(ids.len(), dtype=np.uint32)}
    return mirrors.with_columns(**degrees, **address)


def _slotted(narrow: bool, edges: pl.DataFrame, mirrors: pl.DataFrame) -> pl.DataFrame:
    """`narrow` slots take half the room, but must be widened in every round."""
    dtype = pl.UInt32 if narrow else pl.Int64
    sources, destinations = places(mirrors["id"], edges[SRC], edges[DST])
    if edges.width > 2:
        slots = edges.with_columns(pl.Series(SRC, sources, dtype), pl.Series(DST, destinations, dtype))
        return sort_rows(slots, [SortKey(SRC)]).rechunk()
    # With no attributes to carry along, the pairs themselves are sorted, as one integer each.
    pairs = sources << 32
    pairs |= destinations
    pairs.sort()
    return pl.DataFrame({SRC: pairs >> 32, DST: pairs & (2**32 - 1)}).cast(dtype)


def _masters(arrived: Partitions, listed: Partitions) -> Partitions:
    def addressed(batch: pl.DataFrame) -> pl.DataFrame:
        if batch["id"].has_nulls():
            raise DataError("A vertex has a null id.")
        return batch.with_columns(_spread(batch["id"], count))

    count = len(arrived)
    return arrived.zip(_vertices, route(listed.map(addressed), TARGET, count), numbered=True)


def _vertices(part: int, mirrors: pl.DataFrame, listed: pl.DataFrame) -> pl.DataFrame:
    if (repeated := listed["id"].filter(listed["id"].is_duplicated())).len():
        raise DataError(f"The vertex {repeated[0]!r} is listed more than once.")
    ids = _distinct(mirrors["id"], listed["id"])
    [positions] = places(ids, mirrors["id"])
    vertices = ids.to_frame()
    if listed.width > 2:
        vertices = vertices.join(listed.drop(TARGET), "id", "left", maintain_order="left")
    counted = {"out_weight": mirrors["out_degree"], **mirrors.to_dict()}
    degrees = (
        pl.Series(name, np.bincount(positions, counted[name].to_numpy(), ids.len())).cast(dtype)
        for name, dtype in DEGREES.items()
    )
    return vertices.with_columns(*degrees, pl.Series(NUMBER, np.arange(ids.len()) + (part << 32))).rechunk()


def _links(mirrors: pl.DataFrame, vertices: pl.DataFrame) -> pl.DataFrame:
    [positions] = places(vertices["id"], mirrors["id"])
    return mirrors.select(PART, SLOT).with_columns(pl.Series(POSITION, positions, pl.UInt32)).rechunk()
