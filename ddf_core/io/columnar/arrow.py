"""Arrow IPC files (Feather version 2), split at record batches or inside them, and IPC streams."""

from __future__ import annotations

import bisect
import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl
import pyarrow as pa

from ddf_core.errors import DataError, first_line
from ddf_core.io.columnar.row_groups import VIEW_BYTES, Rows, deal_rows, fixed_width, unified
from ddf_core.io.dataset import FileDataset, Piece
from ddf_core.io.locations import InputFile, Inputs
from ddf_core.io.scan import Scan
from ddf_core.io.selection import Rowset
from ddf_core.runtime.flow import Size
from ddf_core.runtime.job import Job
from ddf_core.tables import Batches, from_arrow, to_arrow
from ddf_core.types import Schema, from_arrow_schema, trips_polars

_FILE_SIGNATURE = b"ARROW1"


@contextlib.contextmanager
def _opened(file: InputFile) -> Iterator[pa.NativeFile]:
    """Mapped if it is local, so that the rows which are only counted or skipped are never read."""
    with (
        file.open() as stream,
        pa.memory_map(file.location.path) if file.location.is_local else stream as source,
    ):
        yield source


def _reader(stream: pa.NativeFile, fields: Sequence[int] = ()) -> pa.ipc.RecordBatchFileReader:
    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=list(fields))
    is_file = stream.read_at(len(_FILE_SIGNATURE), 0) == _FILE_SIGNATURE
    stream.seek(0)
    return (pa.ipc.open_file if is_file else pa.ipc.open_stream)(stream, options=options)


def _batches(stream: pa.NativeFile, fields: Sequence[int], first: int = 0) -> Iterator[pa.RecordBatch]:
    reader = _reader(stream, fields)
    if isinstance(reader, pa.ipc.RecordBatchFileReader):
        return map(reader.get_batch, range(first, reader.num_record_batches))
    return itertools.islice(reader, first, None)


@dataclass(frozen=True)
class _Index:
    file: InputFile
    schema: Schema
    batch_rows: Sequence[int]
    suits_polars: bool

    @classmethod
    def of(cls, file: InputFile) -> _Index:
        with _opened(file) as stream:
            try:
                reader = _reader(stream)
            except pa.ArrowInvalid as error:
                raise DataError(f"{file} is not a readable Arrow file: {first_line(error)}") from error
            schema = from_arrow_schema(reader.schema)
            # Polars would keep a file's dictionaries for as long as the process lives.
            is_flat = not any(pa.types.is_dictionary(each) or each.num_fields for each in reader.schema.types)
            is_seekable = file.location.is_local and isinstance(reader, pa.ipc.RecordBatchFileReader)
            # The footer has no row counts, so they are taken from the narrowest column.
            widths = [fixed_width(dtype) or 2 * VIEW_BYTES for dtype in schema.values()]
            narrowest = [widths.index(min(widths))] if widths else []
            if is_seekable and reader.num_record_batches == 1:
                rows = [reader.count_rows()]
            else:
                rows = [batch.num_rows for batch in _batches(stream, narrowest)]
            return cls(
                file,
                schema,
                rows,
                is_flat and is_seekable and not any(map(trips_polars, reader.schema.types)),
            )

    def pieces(self, schema: Schema) -> Iterator[Rows]:
        total = max(sum(self.batch_rows), 1)
        spare = max(self.file.size / total - sum(map(fixed_width, self.schema.values())), 0)
        varying = spare / max(sum(not fixed_width(dtype) for dtype in self.schema.values()), 1)
        row_bytes = sum(fixed_width(dtype) or VIEW_BYTES + varying for dtype in schema.values())
        fields = [index for index, name in enumerate(self.schema) if name in schema]
        edges = [0, *itertools.accumulate(self.batch_rows)]
        load = _Loader(fields, edges, self.suits_polars)
        # Files are read together only if each has all the columns, in the same types.
        is_usual = all(self.schema.get(name) == dtype for name, dtype in schema.items())
        load_files = _scan if self.suits_polars and is_usual else None
        for start, rows in zip(edges, self.batch_rows, strict=False):
            size = Size(rows, int(rows * row_bytes))
            yield Rows(self.file, load, start, size, size.bytes, load_files)


@dataclass(frozen=True)
class _Loader:
    fields: Sequence[int]
    edges: Sequence[int]
    """The first row of each record batch, and then the number of rows."""
    suits_polars: bool

    def __call__(self, piece: Rows, names: Sequence[str]) -> Iterator[Rowset]:
        start, stop = piece.start, piece.start + piece.size.rows
        first, last = bisect.bisect_right(self.edges, start) - 1, bisect.bisect_left(self.edges, stop)
        is_small_part = self.edges[last] - self.edges[first] > 2 * piece.size.rows
        if not self.fields:
            yield pl.DataFrame(height=piece.size.rows)
        elif self.suits_polars and not is_small_part:
            yield _scan([piece.file], names).slice(start, piece.size.rows)
        else:
            # Polars copies all of a record batch, and so does Arrow from a mapped file if it picks columns.
            is_picked_later = is_small_part and piece.file.location.is_local
            with _opened(piece.file) as stream:
                batches = _batches(stream, () if is_picked_later else self.fields, first)
                for row, batch in zip(self.edges[first:last], batches, strict=False):
                    part = batch.slice(max(start - row, 0), stop - max(start, row))
                    yield _copied(part.select(self.fields) if is_picked_later else part)


def _scan(files: Sequence[InputFile], names: Sequence[str]) -> pl.LazyFrame:
    return pl.scan_ipc([file.location.path for file in files], glob=False, hive_partitioning=False)


def _copied(batch: pa.RecordBatch) -> pl.DataFrame:
    """So that the result does not change or vanish with a mapped file."""
    # Arrow trusts the offsets in a file, and damaged ones would crash the worker.
    batch.validate(full=True)
    return from_arrow(pa.Table.from_batches([pa.concat_batches([batch])]))


class ArrowDataset(FileDataset):
    is_columnar = True

    def __init__(self, inputs: Inputs) -> None:
        self._indexes = inputs.each(_Index.of)
        super().__init__(inputs, unified(inputs.files, [index.schema for index in self._indexes]))

    def expected_rows(self) -> int:
        return sum(sum(index.batch_rows) for index in self._indexes)

    def deal(self, positions: Sequence[int], scan: Scan, job: Job) -> list[list[Piece]]:
        indexes = [self._indexes[position] for position in positions]
        pieces = [piece for index in indexes for piece in index.pieces(scan.schema)]
        return deal_rows(pieces, {index.file: sum(index.batch_rows) for index in indexes}, scan, job)


def write_arrow(batches: Batches, stream: pa.NativeFile, compression: str | None = None) -> None:
    tables = map(to_arrow, batches)
    first = next(tables)
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_file(stream, first.schema, options=options) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)
