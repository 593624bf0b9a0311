"""Parquet files, split at row groups, or inside them when there are too few."""

from __future__ import annotations

import base64
import bisect
import copy
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from ddf_core.errors import DataError, first_line
from ddf_core.io.dataset import FileDataset
from ddf_core.io.locations import InputFile, Inputs
from ddf_core.io.row_groups import VIEW_BYTES, Rows, deal_rows, fixed_width, unified
from ddf_core.io.scan import Derivation, Scan
from ddf_core.io.skipping import may_match
from ddf_core.runtime.flow import Size
from ddf_core.runtime.job import Job
from ddf_core.tables import Batches, columns, from_arrow, gathered, to_large_arrow
from ddf_core.types import Schema, from_arrow_schema, to_arrow_schema

_ROW_GROUP_ROWS = 2**19


@dataclass(frozen=True)
class _Footer:
    file: InputFile
    fields: pa.Schema
    metadata: Any

    @classmethod
    def of(cls, file: InputFile) -> _Footer:
        with file.open() as stream:
            try:
                opened = _opened(stream)
            except pa.ArrowInvalid as error:
                raise DataError(f"{file} is not a readable Parquet file: {first_line(error)}") from error
            return cls(file, opened.schema_arrow, opened.metadata)

    @functools.cached_property
    def schema(self) -> Schema:
        return from_arrow_schema(self.fields)

    @functools.cached_property
    def leaves(self) -> dict[str, list[int]]:
        """Each column's chunk numbers; a nested column has several."""
        numbers = itertools.count()
        return {field.name: list(itertools.islice(numbers, _leaf_count(field.type))) for field in self.fields}

    @functools.cached_property
    def suits_polars(self) -> bool:
        stored = (
            self.metadata.schema.column(leaf).physical_type for leaf in range(self.metadata.num_columns)
        )
        return self.file.location.is_local and "INT96" not in stored

    def row_groups(self, schema: Schema, derived: Mapping[str, Derivation]) -> Iterator[Rows]:
        widths = {name: fixed_width(dtype) for name, dtype in schema.items()}
        row_bytes = sum(width or VIEW_BYTES for width in widths.values())
        sources = {name: derived[name].source if name in derived else name for name in schema}
        leaves = [(leaf, widths[name]) for name in schema for leaf in self.leaves.get(sources[name], ())]
        load = functools.partial(_load_by_polars, derived) if self.suits_polars else _load_by_arrow
        start = 0
        for group in map(self.metadata.row_group, range(self.metadata.num_row_groups)):
            chunks = [(group.column(leaf), width) for leaf, width in leaves]
            varying = sum(
                max(c.total_uncompressed_size, 8 * c.num_values) for c, width in chunks if not width
            )
            size = Size(group.num_rows, group.num_rows * row_bytes + varying)
            yield Rows(self.file, load, start, size, sum(chunk.total_compressed_size for chunk, _ in chunks))
            start += group.num_rows


def _opened(stream: pa.NativeFile) -> pq.ParquetFile:
    # Spark's INT96 timestamps go up to the year 9999, which nanoseconds cannot hold.
    return pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", pre_buffer=True)


def _leaf_count(dtype: pa.DataType) -> int:
    dtype = getattr(dtype, "storage_type", dtype)
    return sum(_leaf_count(dtype.field(index).type) for index in range(dtype.num_fields)) or 1


class ParquetDataset(FileDataset):
    def __init__(self, inputs: Inputs) -> None:
        self._footers = inputs.each(_Footer.of)
        self._derived: Mapping[str, Derivation] = {}
        super().__init__(inputs, unified(inputs.files, [footer.schema for footer in self._footers]))

    def dictionary_columns(self) -> set[str]:
        if not all(footer.suits_polars for footer in self._footers):
            return set()
        plain = (pa.string(), pa.large_string())
        texts = ({field.name for field in footer.fields if field.type in plain} for footer in self._footers)
        return set.intersection(*texts)

    def deriving(self, derived: Mapping[str, Derivation]) -> ParquetDataset:
        wider = copy.copy(self)
        wider._derived = derived
        wider.schema = {**self.schema, **{name: each.dtype for name, each in derived.items()}}
        return wider

    def deal(self, positions: Sequence[int], scan: Scan, job: Job) -> list[list[Rows]]:
        footers = [self._footers[position] for position in positions]
        groups = [(footer, index) for footer in footers for index in range(footer.metadata.num_row_groups)]
        wanted = (
            may_match(scan.filters, len(groups), functools.partial(self._bounds, groups)) if groups else []
        )
        pieces = (piece for footer in footers for piece in footer.row_groups(scan.schema, self._derived))
        return deal_rows(list(itertools.compress(pieces, wanted)), scan, job)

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


def _load_by_polars(derived: Mapping[str, Derivation], piece: Rows, names: Sequence[str]) -> pl.DataFrame:
    piece.file.require_unchanged()
    try:
        rows = pl.scan_parquet(piece.file.location.path, glob=False, hive_partitioning=False)
        present = rows.collect_schema()
        wanted = columns(name for name in names if name in present)
        wanted += [derived[name].expr.alias(name) for name in names if name in derived]
        return rows.slice(piece.start, piece.size.rows).select(wanted).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DataError(f"{piece.file} is damaged: {first_line(error)}") from error


def _load_by_arrow(piece: Rows, names: Sequence[str]) -> pl.DataFrame:
    """Fetches only the byte ranges of the wanted columns in the piece's row groups."""
    with piece.file.open() as stream:
        opened = _opened(stream)
        counts = (opened.metadata.row_group(index).num_rows for index in range(opened.num_row_groups))
        edges = [0, *itertools.accumulate(counts)]
        first = bisect.bisect_right(edges, piece.start) - 1
        groups = range(first, bisect.bisect_left(edges, piece.start + piece.size.rows))
        present = [name for name in opened.schema_arrow.names if name in names]
        table = opened.read_row_groups(groups, present, use_threads=False).select(present)
    return from_arrow(table.slice(piece.start - edges[first], piece.size.rows))


def write_parquet(batches: Batches, stream: pa.NativeFile, compression: str = "snappy") -> None:
    tables = gathered(batches, _ROW_GROUP_ROWS)
    first = next(tables)
    options = {"compression": compression, "use_dictionary": _repetitive(first), "store_schema": False}
    with pq.ParquetWriter(stream, to_large_arrow(first.clear()).schema, **options) as writer:
        # Parquet is the same for either width of offsets, so the columns need no cast to be declared narrow.
        declared = to_arrow_schema(first.schema).serialize()
        writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(declared)})
        for table in itertools.chain([first], tables):
            writer.write_table(to_large_arrow(table), row_group_size=2 * _ROW_GROUP_ROWS)


def _repetitive(table: pl.DataFrame) -> list[str]:
    """The columns worth a dictionary. Trying one on the others costs a third of the time to write them."""
    sample = table.gather_every(max(1, table.height // 4096))
    flat = (values for values in sample if not values.dtype.is_nested() and values.dtype != pl.Null)
    return [values.name for values in flat if values.n_unique() < 0.8 * values.len()]
