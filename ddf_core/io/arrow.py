"""Arrow IPC files (Feather version 2), split at record batches or inside them, and IPC streams."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl
import pyarrow as pa

from ddf_core.errors import DataError, first_line
from ddf_core.io.dataset import FileDataset
from ddf_core.io.locations import InputFile, Inputs
from ddf_core.io.row_groups import VIEW_BYTES, Rows, deal_rows, fixed_width, unified
from ddf_core.io.scan import Scan
from ddf_core.runtime.flow import Size
from ddf_core.runtime.job import Job
from ddf_core.tables import Batches, from_arrow, to_arrow
from ddf_core.types import Schema, from_arrow_schema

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

    @classmethod
    def of(cls, file: InputFile) -> _Index:
        with _opened(file) as stream:
            try:
                schema = from_arrow_schema(_reader(stream).schema)
            except pa.ArrowInvalid as error:
                raise DataError(f"{file} is not a readable Arrow file: {first_line(error)}") from error
            # The footer has no row counts, so they are taken from the narrowest column.
            widths = [fixed_width(dtype) or 2 * VIEW_BYTES for dtype in schema.values()]
            narrowest = [widths.index(min(widths))] if widths else []
            return cls(file, schema, [batch.num_rows for batch in _batches(stream, narrowest)])

    def pieces(self, schema: Schema) -> Iterator[Rows]:
        total = max(sum(self.batch_rows), 1)
        spare = max(self.file.size / total - sum(map(fixed_width, self.schema.values())), 0)
        varying = spare / max(sum(not fixed_width(dtype) for dtype in self.schema.values()), 1)
        row_bytes = sum(fixed_width(dtype) or VIEW_BYTES + varying for dtype in schema.values())
        fields = [index for index, name in enumerate(self.schema) if name in schema]
        start = 0
        for number, rows in enumerate(self.batch_rows):
            load = functools.partial(_load, fields, number, start)
            yield Rows(self.file, load, start, Size(rows, int(rows * row_bytes)), int(rows * row_bytes))
            start += rows


def _load(
    fields: Sequence[int], first: int, first_row: int, piece: Rows, names: Sequence[str]
) -> pl.DataFrame:
    if not fields:
        return pl.DataFrame()
    skipped, taken = piece.start - first_row, []
    missing = skipped + piece.size.rows
    with _opened(piece.file) as stream:
        for batch in _batches(stream, fields, first):
            taken.append(batch)
            if (missing := missing - batch.num_rows) <= 0:
                break
    table = pa.Table.from_batches(taken).slice(skipped, piece.size.rows)
    # Arrow trusts the offsets in a file, and damaged ones would crash the worker.
    table.validate(full=True)
    # Copied, so that the result does not change or vanish with a mapped file.
    copies = [
        pa.chunked_array([pa.concat_arrays([chunk]) for chunk in each.chunks]) for each in table.columns
    ]
    return from_arrow(pa.table(copies, schema=table.schema))


class ArrowDataset(FileDataset):
    def __init__(self, inputs: Inputs) -> None:
        self._indexes = inputs.each(_Index.of)
        super().__init__(inputs, unified(inputs.files, [index.schema for index in self._indexes]))

    def deal(self, positions: Sequence[int], scan: Scan, job: Job) -> list[list[Rows]]:
        return deal_rows(
            [piece for n in positions for piece in self._indexes[n].pieces(scan.schema)], scan, job
        )


def write_arrow(batches: Batches, stream: pa.NativeFile, compression: str | None = None) -> None:
    tables = map(to_arrow, batches)
    first = next(tables)
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_file(stream, first.schema, options=options) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)
