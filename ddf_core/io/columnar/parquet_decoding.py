"""Decoding pieces of Parquet files: local ones by Polars, which can filter as it goes, the rest by Arrow."""

from __future__ import annotations

import bisect
import functools
import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from ddf_core.io.columnar.row_groups import Rows
from ddf_core.io.locations import InputFile
from ddf_core.io.scan import Derivation
from ddf_core.io.selection import Rowset
from ddf_core.tables import from_arrow

_FOOTERS_KEPT = 8
_ARROW_BATCH_BYTES = 8 * 2**20
_ARROW_BUFFER_BYTES = 2**20


def opened(stream: pa.NativeFile, **options: Any) -> pq.ParquetFile:
    # Spark's INT96 timestamps go up to the year 9999, which nanoseconds cannot hold.
    return pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", **options)


def row_edges(groups: Iterable[Any]) -> list[int]:
    """The first row of each row group, and then the number of rows."""
    return [0, *itertools.accumulate(group.num_rows for group in groups)]


@dataclass(frozen=True, eq=False)
class Decoder:
    derived: Mapping[str, Derivation]
    keeps_footers: bool = False

    def by_polars(self, piece: Rows, names: Sequence[str]) -> Iterator[pl.LazyFrame]:
        piece.file.require_unchanged()
        rows = _scan([piece.file])
        if self.keeps_footers:
            now = os.stat(piece.file.location.path)
            rows = _parsed(piece.file, (now.st_ino, now.st_size, now.st_ctime_ns))
        yield self._with_derived(rows.slice(piece.start, piece.size.rows), names)

    def whole_files(self, files: Sequence[InputFile], names: Sequence[str]) -> pl.LazyFrame:
        return self._with_derived(_scan(files), names)

    def by_arrow(self, piece: Rows, names: Sequence[str]) -> Iterator[Rowset]:
        for table in _tables(piece, {source for name in names for source in self.sources_of(name)}):
            yield self._with_derived(table.lazy(), names) if self.derived else table

    def sources_of(self, name: str) -> Sequence[str]:
        return self.derived[name].sources if name in self.derived else [name]

    def _with_derived(self, rows: pl.LazyFrame, names: Sequence[str]) -> pl.LazyFrame:
        made = [self.derived[name].expr.alias(name) for name in names if name in self.derived]
        return rows.with_columns(made) if made else rows


def _scan(files: Sequence[InputFile]) -> pl.LazyFrame:
    # Statistics were used when the pieces were chosen, and with care for NaN.
    paths = [file.location.path for file in files]
    return pl.scan_parquet(paths, glob=False, hive_partitioning=False, use_statistics=False)


@functools.lru_cache(_FOOTERS_KEPT)
def _parsed(file: InputFile, version: object) -> pl.LazyFrame:
    """A scan that holds its file's footer, which each piece would else parse again."""
    rows = _scan([file])
    rows.collect_schema()
    return rows


def _tables(piece: Rows, names: Collection[str]) -> Iterator[pl.DataFrame]:
    """Fetches only the byte ranges of the wanted columns in the piece's row groups."""
    with piece.file.open() as stream:
        metadata = opened(stream).metadata
        edges = row_edges(map(metadata.row_group, range(metadata.num_row_groups)))
        start, stop = piece.start, piece.start + piece.size.rows
        first, last = bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop)
        fetching = {"buffer_size": _ARROW_BUFFER_BYTES} if piece.is_huge else {}
        parquet = opened(stream, metadata=metadata, pre_buffer=not piece.is_huge, **fetching)
        present = [name for name in parquet.schema_arrow.names if name in names]
        if not present:
            yield pl.DataFrame(height=piece.size.rows)
            return
        row = edges[first]
        batch_rows = min(max(_ARROW_BATCH_BYTES * piece.size.rows // (piece.size.bytes + 1), 1), stop - row)
        for batch in parquet.iter_batches(batch_rows, range(first, last), present, use_threads=False):
            if row + batch.num_rows > start:
                wanted = batch.slice(max(start - row, 0), stop - max(start, row))
                yield from_arrow(pa.Table.from_batches([wanted.select(present)]))
            if (row := row + batch.num_rows) >= stop:
                return
