"""CSV files, split at any byte. Types are settled when the frame is built, so never depend on the split."""

from __future__ import annotations

import codecs
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl
import pyarrow as pa
import pyarrow.csv as arrow_csv

from ddf_core.errors import DataError, PlanError, first_line, listing
from ddf_core.expr.functions.casting import parse_text
from ddf_core.io.csv_records import Records
from ddf_core.io.locations import InputFile
from ddf_core.io.scan import Scan
from ddf_core.runtime.flow import Context, Reader, Size
from ddf_core.runtime.job import Job
from ddf_core.tables import Batches, column, concat, empty, from_arrow, keep, size_of
from ddf_core.types import (
    Schema,
    TypeLike,
    parse_schema,
    parse_type,
    require_columns,
    require_unique,
    type_name,
)

_BLOCK_BYTES = 16 * 2**20
_FULLY_INFERRED_BYTES = 32 * 2**20
_SAMPLES, _SAMPLE_BYTES = 64, 2**16
_INTEGER = r"-?(0|[1-9]\d*)"
_PATTERNS: dict[pl.DataType, str] = {
    pl.Int64(): _INTEGER,
    pl.Float64(): r"[+-]?(0|[1-9]\d{0,14}|(0|[1-9]\d*)?\.\d*|[\d.]+[eE][+-]?\d+|(?i:nan|inf|infinity))",
    pl.Boolean(): "(?i:true|false)",
    pl.Date(): r"\d{4}-\d\d-\d\d",
    pl.Datetime("us"): r"\d{4}-\d\d-\d\d([T ][\d:.]+)?",
    pl.Datetime("us", "UTC"): r"\d{4}-\d\d-\d\d[T ][\d:.]+(Z|[+-][\d:]+)",
}


@dataclass(frozen=True)
class CsvOptions:
    sep: str = ","
    header: bool = True
    encoding: str = "utf-8"
    null_values: Sequence[str] = ()


@dataclass(frozen=True)
class _Body:
    """The records of one file, after its header."""

    file: InputFile
    options: CsvOptions
    names: tuple[str, ...]
    first: int

    @classmethod
    def of(cls, file: InputFile, options: CsvOptions) -> _Body:
        with file.open() as stream:
            first = len(codecs.BOM_UTF8) * (stream.read_at(3, 0) == codecs.BOM_UTF8)
            end = Records(stream, file.size, options.sep, first).start_from(first + 1)
            line = stream.read_at(end - first, first)
        if not line.strip():
            raise DataError(f"{file.path} has no first line to take the columns from.")
        read = arrow_csv.ReadOptions(encoding=options.encoding)
        try:
            names = arrow_csv.read_csv(pa.py_buffer(line + b"\n"), read, _parse_options(options)).column_names
        except (pa.ArrowException, UnicodeError) as error:
            raise DataError(f"Cannot read the first line of {file.path}: {first_line(error)}") from error
        names = [name if name and options.header else f"column_{n}" for n, name in enumerate(names, 1)]
        require_unique(names)
        return cls(file, options, tuple(names), end if options.header else first)

    def blocks(
        self, start: int, stop: int, names: Sequence[str], block_bytes: int
    ) -> Iterator[tuple[int, pl.DataFrame]]:
        """The records that start in this range of bytes, as text, with each block's length."""
        with self.file.open() as stream:
            records = Records(stream, self.file.size, self.options.sep, self.first)
            edges = map(records.start_from, [*range(start, stop, block_bytes), stop])
            for begin, end in itertools.pairwise(edges):
                if end > begin:
                    block = stream.read_at(end - begin, begin)
                    if records.ends_quoted(block):
                        raise DataError(
                            f"{self.file.path} has a quote that is never closed, after byte {begin:,}."
                        )
                    yield end - begin, self._parse(block, names)

    def _parse(self, block: bytes, names: Sequence[str]) -> pl.DataFrame:
        options = self.options
        included = list(names or self.names[:1])
        read = arrow_csv.ReadOptions(
            use_threads=False,
            block_size=4 * len(block) + 1,
            column_names=self.names,
            encoding=options.encoding,
        )
        convert = arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(included, pa.large_string()),
            include_columns=included,
            null_values=["", *options.null_values],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        )
        try:
            return keep(
                from_arrow(arrow_csv.read_csv(pa.py_buffer(block), read, _parse_options(options), convert)),
                names,
            )
        except (pa.ArrowException, UnicodeError) as error:
            raise DataError(f"Cannot read {self.file.path}: {first_line(error)}") from error


def _parse_options(options: CsvOptions) -> arrow_csv.ParseOptions:
    return arrow_csv.ParseOptions(delimiter=options.sep, newlines_in_values=True)


class CsvDataset:
    def __init__(self, files: Sequence[InputFile], options: CsvOptions, schema: TypeLike) -> None:
        if len(options.sep.encode()) != 1:
            raise PlanError(f"sep must be one ASCII character, not {options.sep!r}.")
        self._bodies = [_Body.of(file, options) for file in files]
        names = self._bodies[0].names
        for body in self._bodies:
            if set(body.names) != set(names):
                raise DataError(
                    f"{body.file.path} has the columns {listing(body.names)}, "
                    f"but {files[0].path} has {listing(names)}."
                )
        lengths, texts = zip(
            (0, empty(dict.fromkeys(names, pl.String()))), *self._samples(names), strict=True
        )
        sample = concat(texts)
        self._rows_per_byte = sample.height / max(sum(lengths), 1)
        declared = _declared(schema, names)
        self.schema = {name: declared.get(name) or _inferred(sample[name]) for name in names}
        self._widths = {
            name: size_of(sample[[name]]) / max(sample.height, 1) + 16 if dtype == pl.String else 8
            for name, dtype in self.schema.items()
        }

    def _samples(self, names: Sequence[str]) -> Iterator[tuple[int, pl.DataFrame]]:
        total = self._length
        spans = [(0, total)]
        if total > _FULLY_INFERRED_BYTES:
            starts = ((total - _SAMPLE_BYTES) * index // (_SAMPLES - 1) for index in range(_SAMPLES))
            spans = [(start, start + _SAMPLE_BYTES) for start in starts]
        for span in spans:
            for body, start, stop in self._ranges(*span):
                yield from body.blocks(start, stop, names, _BLOCK_BYTES)

    @property
    def _length(self) -> int:
        return sum(body.file.size - body.first for body in self._bodies)

    def _ranges(self, start: int, stop: int) -> Iterator[tuple[_Body, int, int]]:
        """A range of the bytes of all the files' records, as ranges of single files."""
        for body in self._bodies:
            length = body.file.size - body.first
            if max(start, 0) < min(stop, length):
                yield body, body.first + max(start, 0), body.first + min(stop, length)
            start, stop = start - length, stop - length

    def split(self, scan: Scan, job: Job) -> list[tuple[Reader, Size]]:
        total = self._length
        rows = round(total * self._rows_per_byte)
        row_bytes = sum(self._widths[name] for name in scan.schema)
        # Every byte is parsed, however few columns are wanted.
        count = scan.partition_count(job, Size(rows, max(total, int(rows * row_bytes))))
        size = Size(rows // count, int(rows * row_bytes) // count, exact=False)
        block_bytes = _BLOCK_BYTES if scan.limit is None or scan.limit > 2**12 else 2**20
        edges = (total * index // count for index in range(count + 1))
        return [
            (_ReadRanges(list(self._ranges(*span)), scan.schema, block_bytes), size)
            for span in itertools.pairwise(edges)
        ]


def _declared(schema: TypeLike, names: Sequence[str]) -> Schema:
    if schema is None:
        return {}
    if not isinstance(schema, Mapping | pa.Schema):
        return dict.fromkeys(names, parse_type(schema))
    declared = parse_schema(schema)
    require_columns(dict.fromkeys(names, pl.String()), declared)
    return declared


def _inferred(text: pl.Series) -> pl.DataType:
    values = text.drop_nulls().str.strip_chars()
    values = values.filter(values != "").alias("text")
    for dtype, pattern in _PATTERNS.items() if values.len() else ():
        fits = all(part.str.contains(f"^(?:{pattern})$").all() for part in (values.head(64), values))
        if fits and not values.to_frame().select(parse_text(pl.col("text"), dtype)).to_series().has_nulls():
            return dtype
    return pl.String()


@dataclass(frozen=True)
class _ReadRanges:
    ranges: Sequence[tuple[_Body, int, int]]
    schema: Schema
    block_bytes: int

    def __call__(self, context: Context) -> Batches:
        is_empty = True
        for body, start, stop in self.ranges:
            for length, text in body.blocks(start, stop, list(self.schema), self.block_bytes):
                context.count("bytes_read", length)
                is_empty = False
                yield self._typed(body, text)
        if is_empty:
            yield empty(self.schema)

    def _typed(self, body: _Body, text: pl.DataFrame) -> pl.DataFrame:
        table = text.with_columns(
            parse_text(column(name), dtype).alias(name) for name, dtype in self.schema.items()
        )
        for name, dtype in self.schema.items():
            if table[name].null_count() > text[name].null_count():
                unread = text[name].filter(table[name].is_null() & (text[name].str.strip_chars() != ""))
                if unread.len():
                    raise DataError(
                        f"In {body.file.path}, column {name!r} holds {unread[0]!r}, which is not "
                        f"{type_name(dtype)}. Give its type with schema=, or list the value in null_values=."
                    )
        return table


def write_csv(batches: Batches, stream: pa.NativeFile, sep: str = ",", header: bool = True) -> None:
    for index, batch in enumerate(batches):
        batch.write_csv(stream, separator=sep, include_header=header and index == 0)
