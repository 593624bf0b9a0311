"""Parquet files, split at row groups, or inside them when there are too few."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from ddf_core.errors import DataError, first_line
from ddf_core.io.locations import InputFile
from ddf_core.io.scan import Scan
from ddf_core.io.skipping import may_match
from ddf_core.runtime.flow import Context, Reader, Size
from ddf_core.runtime.job import Job
from ddf_core.tables import Batches, cast_to, column, empty, gathered, keep, slices, to_arrow, unify
from ddf_core.types import Schema, from_arrow_schema, to_arrow_type

# What a value of no fixed width takes in memory besides its bytes.
_VIEW_BYTES = 16
_ROW_GROUP_ROWS = 2**19


@dataclass(frozen=True)
class _Footer:
    file: InputFile
    schema: Schema
    metadata: Any

    @functools.cached_property
    def leaves(self) -> dict[str, list[int]]:
        """Each column's chunk numbers; a nested column has several."""
        numbers = itertools.count()
        fields = self.metadata.schema.to_arrow_schema()
        return {field.name: list(itertools.islice(numbers, _leaf_count(field.type))) for field in fields}


def _leaf_count(dtype: pa.DataType) -> int:
    dtype = getattr(dtype, "storage_type", dtype)
    return sum(_leaf_count(dtype.field(index).type) for index in range(dtype.num_fields)) or 1


@dataclass(frozen=True)
class _Rows:
    """Consecutive rows of one file."""

    file: InputFile
    start: int
    size: Size
    stored_bytes: int

    def part(self, start: int, stop: int) -> _Rows:
        stored_bytes = self.stored_bytes * (stop - start) // self.size.rows
        return _Rows(self.file, self.start + start, self.size.cut_to(stop - start), stored_bytes)


def _read_footer(file: InputFile) -> _Footer:
    try:
        with file.open() as stream:
            metadata = pq.read_metadata(stream)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{file.path} is not a readable Parquet file: {first_line(error)}") from error
    return _Footer(file, from_arrow_schema(metadata.schema.to_arrow_schema()), metadata)


class ParquetDataset:
    def __init__(self, files: Sequence[InputFile]) -> None:
        with ThreadPoolExecutor(8) as pool:
            self._footers = list(pool.map(_read_footer, files))
        self.schema = unify([footer.schema for footer in self._footers])

    def split(self, scan: Scan, job: Job) -> list[tuple[Reader, Size]]:
        groups = [
            (footer, index) for footer in self._footers for index in range(footer.metadata.num_row_groups)
        ]
        wanted = may_match(scan.filters, len(groups), functools.partial(self._bounds, groups))
        pieces = list(itertools.compress(self._row_groups(scan.schema), wanted))
        pieces = list(_first_rows([piece for piece in pieces if piece.size.rows], scan.limit))
        count = scan.partition_count(job, _total(pieces))
        return [(_ReadRows(share, scan.schema), _total(share)) for share in _dealt(pieces, count)]

    def _row_groups(self, schema: Schema) -> Iterator[_Rows]:
        widths = {name: _fixed_width(dtype) for name, dtype in schema.items()}
        row_bytes = sum(width or _VIEW_BYTES for width in widths.values())
        for footer in self._footers:
            leaves = [(leaf, widths[name]) for name in schema for leaf in footer.leaves.get(name, ())]
            start = 0
            for group in map(footer.metadata.row_group, range(footer.metadata.num_row_groups)):
                chunks = [(group.column(leaf), width) for leaf, width in leaves]
                varying = sum(
                    max(c.total_uncompressed_size, 8 * c.num_values) for c, width in chunks if not width
                )
                size = Size(group.num_rows, group.num_rows * row_bytes + varying)
                yield _Rows(footer.file, start, size, sum(chunk.total_compressed_size for chunk, _ in chunks))
                start += group.num_rows

    def _bounds(self, groups: Sequence[tuple[_Footer, int]], name: str) -> tuple[pl.Series, pl.Series]:
        dtype = self.schema[name]
        # Python's own dates and times cannot hold nanoseconds.
        is_fine = dtype in (pl.Time, pl.Duration) or getattr(dtype, "time_unit", None) == "ns"
        usable = not (is_fine or dtype.is_nested())
        pairs = []
        for footer, index in groups:
            found = usable and footer.schema.get(name) == dtype
            statistics = (
                footer.metadata.row_group(index).column(footer.leaves[name][0]).statistics if found else None
            )
            pairs.append(
                (statistics.min, statistics.max) if statistics and statistics.has_min_max else (None, None)
            )
        low, high = (pl.Series([pair[end] for pair in pairs], dtype=dtype, strict=False) for end in (0, 1))
        return low, high


def _fixed_width(dtype: pl.DataType) -> int:
    if dtype.is_nested() or dtype in (pl.String, pl.Binary, pl.Null):
        return 0
    return int(max(to_arrow_type(dtype).bit_width // 8, 1))


def _total(pieces: Sequence[_Rows]) -> Size:
    return sum((piece.size for piece in pieces), Size(0, 0))


def _first_rows(pieces: Sequence[_Rows], limit: int | None) -> Iterator[_Rows]:
    for piece in pieces:
        if limit is not None and limit <= piece.size.rows:
            yield from [piece.part(0, limit)] * (limit > 0)
            return
        yield piece
        limit = None if limit is None else limit - piece.size.rows


def _dealt(pieces: Sequence[_Rows], count: int) -> list[list[_Rows]]:
    """`count` runs of about equal bytes. A row group is cut only if it is larger than a run."""
    share = sum(piece.size.bytes + piece.size.rows for piece in pieces) / count
    runs: list[list[_Rows]] = [[] for _ in range(count)]
    before = 0
    for piece in pieces:
        weight, rows = piece.size.bytes + piece.size.rows, piece.size.rows
        first, last = int(before / share), int((before + weight - 1) / share)
        if weight <= share:
            runs[min(int((before + weight / 2) / share), count - 1)].append(piece)
        else:
            edges = np.rint((np.arange(first, last + 2) * share - before) / weight * rows).clip(0, rows)
            edges[-1] = rows
            for run, (start, stop) in enumerate(itertools.pairwise(edges.astype(int).tolist()), first):
                runs[min(run, count - 1)] += [piece.part(start, stop)] * (stop > start)
        before += weight
    return runs


@dataclass(frozen=True)
class _ReadRows:
    pieces: Sequence[_Rows]
    schema: Schema

    def __call__(self, context: Context) -> Batches:
        if not self.pieces:
            yield empty(self.schema)
        tables = (self._read(piece, context) for piece in _joined(self.pieces, context.batch_rows))
        for table in gathered(tables, context.batch_rows // 4):
            yield from slices(table, context.batch_rows)

    def _read(self, piece: _Rows, context: Context) -> pl.DataFrame:
        piece.file.require_unchanged()
        context.count("bytes_read", piece.stored_bytes)
        if not self.schema:
            return pl.DataFrame(height=piece.size.rows)
        try:
            rows = pl.scan_parquet(piece.file.path, glob=False, hive_partitioning=False)
            present = rows.collect_schema()
            wanted = [column(name) for name in self.schema if name in present]
            table = rows.slice(piece.start, piece.size.rows).select(wanted).collect()
        except pl.exceptions.PolarsError as error:
            raise DataError(f"{piece.file.path} is damaged: {first_line(error)}") from error
        table = table if wanted else pl.DataFrame(height=piece.size.rows)
        missing = [pl.lit(None).alias(name) for name in self.schema if name not in present]
        return cast_to(keep(table.with_columns(missing), self.schema), self.schema)


def _joined(pieces: Sequence[_Rows], rows: int) -> Iterator[_Rows]:
    """Neighbouring row groups as one read of at least `rows` rows."""
    held = None
    for piece in pieces:
        if (
            held
            and (held.file, held.start + held.size.rows) == (piece.file, piece.start)
            and held.size.rows < rows
        ):
            held = replace(
                held, size=held.size + piece.size, stored_bytes=held.stored_bytes + piece.stored_bytes
            )
        else:
            yield from [held] if held else []
            held = piece
    yield from [held] if held else []


def write_parquet(batches: Batches, stream: pa.NativeFile, compression: str = "snappy") -> None:
    tables = gathered(batches, _ROW_GROUP_ROWS)
    first = next(tables)
    schema = to_arrow(first.clear()).schema
    with pq.ParquetWriter(
        stream, schema, compression=compression, use_dictionary=_repetitive(first)
    ) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(to_arrow(table), row_group_size=2 * _ROW_GROUP_ROWS)


def _repetitive(table: pl.DataFrame) -> list[str]:
    """The columns worth a dictionary. Trying one on the others costs a third of the time to write them."""
    sample = table.gather_every(max(1, table.height // 4096))
    flat = (values for values in sample if not values.dtype.is_nested() and values.dtype != pl.Null)
    return [values.name for values in flat if values.n_unique() < 0.8 * values.len()]
