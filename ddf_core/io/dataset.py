"""What every format does alike: folder columns, columns that a file lacks, and reading pieces of files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import polars as pl

from ddf_core.io.hive import FolderColumns
from ddf_core.io.locations import InputFile, Inputs
from ddf_core.io.scan import Scan
from ddf_core.runtime.flow import Context, Reader, Size
from ddf_core.runtime.job import Job
from ddf_core.tables import Batches, cast_to, empty, gathered, keep, slices
from ddf_core.types import Schema, require_columns

_FOLDER_VALUE_BYTES = 8


class Piece(Protocol):
    """Consecutive rows of one file."""

    @property
    def file(self) -> InputFile: ...

    @property
    def size(self) -> Size: ...

    def read(self, schema: Schema, context: Context) -> Iterator[pl.DataFrame]:
        """Tables with those of the schema's columns that the file has. There may be no tables."""
        ...


class FileDataset:
    """A `Dataset` whose subclass knows the files' own columns, and deals their pieces to partitions."""

    def __init__(self, inputs: Inputs, own: Schema, declared: Schema | None = None) -> None:
        saved = inputs.manifest.schema if inputs.manifest else {}
        self._files = inputs.files
        self._folders = FolderColumns(inputs.files, own, {**saved, **(declared or {})})
        found = {**own, **self._folders.table.schema}
        require_columns(found, declared or {})
        self.schema: Schema = {name: found[name] for name in {**saved, **found} if name in found}

    def deal(self, positions: Sequence[int], scan: Scan, job: Job) -> Sequence[Sequence[Piece]]:
        """The pieces of the files at these positions, in order, for each of at least one partition."""
        raise NotImplementedError

    def split(self, scan: Scan, job: Job) -> list[tuple[Reader, Size]]:
        table = self._folders.table
        constants = keep(table, [name for name in table.columns if name in scan.schema])
        rows = {file: position for position, file in enumerate(self._files)} if constants.width else {}
        own = replace(scan, names=tuple(name for name in scan.schema if name not in table.columns))
        partitions: list[tuple[Reader, Size]] = []
        for pieces in self.deal(self._folders.passing(scan.filters), own, job):
            size = total_size(pieces)
            size += Size(0, size.rows * constants.width * _FOLDER_VALUE_BYTES)
            values = constants[[rows[piece.file] for piece in pieces]] if rows and pieces else pl.DataFrame()
            partitions.append((_ReadPieces(pieces, values, own.schema, scan.schema), size))
        return partitions


def table_of(columns: Iterable[pl.Series], height: int) -> pl.DataFrame:
    """Keeps an empty name, and the row count if there are no columns."""
    named = {values.name: values for values in columns}
    return pl.DataFrame(named) if named else pl.DataFrame(height=height)


def leaves_of(values: pl.Series) -> Iterator[pl.Series]:
    values = values.alias("values")
    if values.dtype == pl.Struct:
        for each in values.struct.unnest():
            yield from leaves_of(each)
    elif values.dtype in (pl.List, pl.Array):
        yield from leaves_of(values.explode())
    else:
        yield values


def total_size(pieces: Sequence[Piece]) -> Size:
    return sum((piece.size for piece in pieces), Size(0, 0))


@dataclass(frozen=True)
class _ReadPieces:
    pieces: Sequence[Piece]
    folder_values: pl.DataFrame
    """A row for each piece."""
    own: Schema
    schema: Schema

    def __call__(self, context: Context) -> Batches:
        is_empty = True
        for table in gathered(self._tables(context), max(context.batch_rows // 128, 1)):
            is_empty = False
            yield from slices(table, context.batch_rows)
        if is_empty:
            yield empty(self.schema)

    def _tables(self, context: Context) -> Iterator[pl.DataFrame]:
        for position, piece in enumerate(self.pieces):
            with piece.file.location.reporting("read"):
                for table in piece.read(self.own, context):
                    added = [values.new_from_index(position, table.height) for values in self.folder_values]
                    present = set(table.columns)
                    added += [
                        pl.Series(name, dtype=dtype).clear(table.height)
                        for name, dtype in self.own.items()
                        if name not in present
                    ]
                    if table.height:
                        table = table_of([*table, *added], table.height) if added else table
                        yield cast_to(keep(table, self.schema), self.schema)
