"""Parquet files, split at row groups, or inside them when there are too few."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from ddf_core.errors import DataError, first_line
from ddf_core.io.columnar.parquet_decoding import Decoder, opened, row_edges
from ddf_core.io.columnar.row_groups import VIEW_BYTES, Rows, deal_rows, fixed_width, unified
from ddf_core.io.dataset import FileDataset, Piece
from ddf_core.io.locations import InputFile, Inputs
from ddf_core.io.scan import Derivation, Scan
from ddf_core.io.skipping import may_match
from ddf_core.runtime.flow import Size
from ddf_core.runtime.job import Job
from ddf_core.types import Schema, from_arrow_schema, trips_polars

_SAMPLED_GROUPS = 16
_ROWS_WORTH_STATISTICS = 2**15
# A text that is written out takes four bytes for its length alone.
_CODED_BYTES = 3
_FOOTER_BYTES_WORTH_KEEPING = range(2**13, 2**20)
_PARTITIONS_FETCHED, _LEAST_HUGE_BYTES = 3, 16 * 2**20


@dataclass(frozen=True, eq=False)
class _Columns:
    """The columns of a file. Files that agree on them share one of these."""

    fields: pa.Schema
    stored: Any
    is_local: bool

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
        is_legacy = any(
            leaf.physical_type == "INT96" or leaf.converted_type == "INTERVAL" for leaf in self.stored
        )
        return self.is_local and not is_legacy and not any(map(trips_polars, self.fields.types))


@dataclass(frozen=True)
class _Footer:
    file: InputFile
    columns: _Columns
    metadata: Any


class _RowGroup(NamedTuple):
    footer: _Footer
    start: int
    metadata: Any


def _row_groups(footers: Sequence[_Footer]) -> list[_RowGroup]:
    found = []
    for footer in footers:
        groups = list(map(footer.metadata.row_group, range(footer.metadata.num_row_groups)))
        found += [_RowGroup(footer, *each) for each in zip(row_edges(groups), groups, strict=False)]
    return found


def _footers(inputs: Inputs) -> list[_Footer]:
    seen: dict[tuple[bytes | None, bool], _Columns] = {}

    def footer_of(file: InputFile) -> _Footer:
        with file.open() as stream:
            try:
                parquet = opened(stream)
            except pa.ArrowInvalid as error:
                raise DataError(f"{file} is not a readable Parquet file: {first_line(error)}") from error
            metadata, is_local = parquet.metadata, file.location.is_local
            kind = (metadata.metadata or {}).get(b"ARROW:schema"), is_local
            columns = seen.get(kind)
            if columns is None or not columns.stored.equals(metadata.schema):
                columns = seen[kind] = _Columns(parquet.schema_arrow, metadata.schema, is_local)
            return _Footer(file, columns, metadata)

    return inputs.each(footer_of)


class _Sizer:
    """Makes pieces of the row groups of files with the same columns."""

    def __init__(self, columns: _Columns, schema: Schema, decoder: Decoder, job: Job) -> None:
        widths = {name: fixed_width(dtype) for name, dtype in schema.items()}
        leaves = {
            name: [leaf for source in decoder.sources_of(name) for leaf in columns.leaves.get(source, ())]
            for name in schema
        }
        self._row_bytes = sum(width or VIEW_BYTES for width in widths.values())
        self._leaves = set(itertools.chain(*leaves.values()))
        self._varying = [leaf for name in schema if not widths[name] for leaf in leaves[name]]
        self._decoder, self._suits_polars = decoder, columns.suits_polars
        self._most_fetched = max(_PARTITIONS_FETCHED * job.partition_bytes, _LEAST_HUGE_BYTES)

    def piece(self, file: InputFile, start: int, group: Any) -> Rows:
        rows, chunks = group.num_rows, {leaf: group.column(leaf) for leaf in self._leaves}
        varying = sum(max(chunks[n].total_uncompressed_size, 8 * chunks[n].num_values) for n in self._varying)
        size = Size(rows, rows * self._row_bytes + varying)
        stored_bytes = sum(chunk.total_compressed_size for chunk in chunks.values())
        # Either library fetches a row group's columns whole, unless Arrow is told to stream them.
        is_huge = stored_bytes > self._most_fetched
        if self._suits_polars and not is_huge:
            return Rows(file, self._decoder.by_polars, start, size, stored_bytes, self._decoder.whole_files)
        return Rows(file, self._decoder.by_arrow, start, size, stored_bytes, is_huge=is_huge)


def _leaf_count(dtype: pa.DataType) -> int:
    dtype = getattr(dtype, "storage_type", dtype)
    return sum(_leaf_count(dtype.field(index).type) for index in range(dtype.num_fields)) or 1


class ParquetDataset(FileDataset):
    is_columnar = True

    def __init__(self, inputs: Inputs) -> None:
        self._footers = _footers(inputs)
        self._kinds = {footer.columns for footer in self._footers}
        self._derived: Mapping[str, Derivation] = {}
        super().__init__(inputs, unified(inputs.files, [footer.columns.schema for footer in self._footers]))

    def dictionary_columns(self) -> set[str]:
        return self._decoded_alike(lambda dtype: dtype in (pa.string(), pa.large_string(), pa.string_view()))

    def number_columns(self) -> set[str]:
        return self._decoded_alike(
            lambda dtype: pa.types.is_integer(dtype) or dtype in (pa.float32(), pa.float64())
        )

    def _decoded_alike(self, is_wanted: Callable[[pa.DataType], bool]) -> set[str]:
        """The columns that Polars reads from every file, in the very type that they have here."""
        found = (
            {
                field.name
                for field in each.fields
                if is_wanted(field.type) and each.schema[field.name] == self.schema[field.name]
            }
            for each in self._kinds
        )
        return set.intersection(*found) if all(each.suits_polars for each in self._kinds) else set()

    def extremes(self, name: str) -> tuple[int, int] | None:
        groups = _row_groups(self._footers)
        if len(groups) * _ROWS_WORTH_STATISTICS > self.expected_rows():
            return None
        low, high = self._bounds(groups, name)
        return (
            None if low.has_nulls() or high.has_nulls() else cast("tuple[int, int]", (low.min(), high.max()))
        )

    def has_small_dictionaries(self, name: str) -> bool:
        chunks = [group.column(footer.columns.leaves[name][0]) for footer, _, group in self._sampled_groups]
        return bool(sum(each.total_uncompressed_size - _CODED_BYTES * each.num_values for each in chunks) < 0)

    def deriving(self, derived: Mapping[str, Derivation]) -> ParquetDataset:
        wider = copy.copy(self)
        wider._derived = derived
        wider.schema = {**self.schema, **{name: each.dtype for name, each in derived.items()}}
        return wider

    def expected_rows(self) -> int:
        return sum(footer.metadata.num_rows for footer in self._footers)

    def value_range(self, name: str) -> tuple[Any, Any] | None:
        low, high = self._bounds(self._sampled_groups, name)
        return None if low.null_count() == low.len() else (low.min(), high.max())

    @property
    def _sampled_groups(self) -> list[_RowGroup]:
        groups = _row_groups(self._footers)
        return groups[:: len(groups) // _SAMPLED_GROUPS + 1] + groups[-1:]

    def deal(self, positions: Sequence[int], scan: Scan, job: Job) -> list[list[Piece]]:
        footers = [self._footers[position] for position in positions]
        groups = _row_groups(footers)
        wanted = (
            may_match(scan.filters, len(groups), functools.partial(self._bounds, groups)) if groups else []
        )
        largest_footer = max((footer.metadata.serialized_size for footer in footers), default=0)
        decoder = Decoder(self._derived, keeps_footers=largest_footer in _FOOTER_BYTES_WORTH_KEEPING)
        sizers = {columns: _Sizer(columns, scan.schema, decoder, job) for columns in self._kinds}
        pieces = [
            sizers[footer.columns].piece(footer.file, start, group)
            for footer, start, group in itertools.compress(groups, wanted)
        ]
        lengths = {footer.file: footer.metadata.num_rows for footer in footers}
        return deal_rows(pieces, lengths, scan, job)

    def _bounds(self, groups: Sequence[_RowGroup], name: str) -> tuple[pl.Series, pl.Series]:
        dtype = self.schema[name]
        # Python's own dates and times cannot hold nanoseconds.
        is_fine = dtype in (pl.Time, pl.Duration) or getattr(dtype, "time_unit", None) == "ns"
        usable = not (is_fine or dtype.is_nested())
        leaves = {
            each: each.leaves[name][0] for each in self._kinds if usable and each.schema.get(name) == dtype
        }
        statistics = (
            group.column(leaves[footer.columns]).statistics if footer.columns in leaves else None
            for footer, _, group in groups
        )
        pairs = list(map(_extremes, statistics))
        low, high = (pl.Series([pair[end] for pair in pairs], dtype=dtype, strict=False) for end in (0, 1))
        return low, high


def _extremes(statistics: pq.Statistics | None) -> tuple[Any, Any]:
    try:
        return (statistics.min, statistics.max) if statistics and statistics.has_min_max else (None, None)
    except (OverflowError, UnicodeDecodeError):  # A year after 9999, or text that was cut inside a character.
        return None, None
