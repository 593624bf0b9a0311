"""JSON files: cut into columns or parsed by Arrow where values have their types, else record by record."""

from __future__ import annotations

import functools
import itertools
import json
import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl
import pyarrow as pa
import pyarrow.json as arrow_json

from ddf_core.errors import DataError, first_line
from ddf_core.expr.functions.declaring import magnitude
from ddf_core.io.dataset import table_of
from ddf_core.io.hive import folder_value, folder_values
from ddf_core.io.json.flat import flat_table
from ddf_core.io.json.grammar import fits
from ddf_core.io.json.nested import typed
from ddf_core.io.json.records import Numeral, as_text, framed, object_stream, records, too_deep
from ddf_core.io.json.shapes import EXACT_IN_A_FLOAT, Shape, fitted, is_rounded, wire_type
from ddf_core.io.locations import Inputs
from ddf_core.io.text.files import Block
from ddf_core.io.text.inference import Choice, Conventions, declared_types, misfit, unforeseen
from ddf_core.io.text.reader import Corpus, Density, TextDataset, checked_bytes, in_threads, text_opener
from ddf_core.tables import from_arrow, keep, leaves_of, to_arrow
from ddf_core.types import Schema, TypeLike, to_arrow_schema, to_arrow_type, type_name

MOST_KEYS = 10_000
CHECKED_REGULAR_BYTES = 4 * 2**30
_CHECKED_BLOCK_BYTES = 2**19
_LONG_INTEGER = re.compile(rb"(?<![0-9.])[0-9]{16,}+(?![.eE])")
_LIKE_THOUSANDS = r"-?[0-9]{1,3}\.[0-9]{3}"
_BARE_FRACTION = re.compile(rf":\s*{_LIKE_THOUSANDS}".encode())


@dataclass(frozen=True)
class _JsonParser:
    wire: Schema
    """Every key's type as it is parsed."""
    choices: Mapping[str, Choice] = field(default_factory=dict)
    guessed: Collection[str] = ()
    """The columns whose types were not given, and so must not round an integer."""
    gapped: Mapping[str, Shape] = field(default_factory=dict)
    """The columns with some place that is text only for want of values."""

    def __call__(self, block: Block, schema: Schema) -> pl.DataFrame:
        stream = object_stream(block)
        table = keep(self.values(stream, schema), schema)
        self._require_unrounded(stream, table)
        columns = [self._converted(stream, values, schema[values.name]) for values in table]
        keys = {name for name, text in folder_values(block.source.file).items() if text is not None}
        return table_of(
            (_filled(stream, each) if each.name in keys else each for each in columns), table.height
        )

    def _require_unrounded(self, stream: Block, table: pl.DataFrame) -> None:
        for values in table:
            if values.name in self.guessed and _may_be_rounded(stream, values):
                for start, record in records(stream):
                    if is_rounded(value := record.get(values.name), values.dtype):
                        raise misfit(stream.where(start), values.name, as_text(value), values.dtype)

    def values(self, stream: Block, wanted: Collection[str]) -> pl.DataFrame:
        table = self.strictly(stream, wanted)
        return self._leniently(stream) if table is None else table

    def strictly(self, stream: Block, wanted: Collection[str] = ()) -> pl.DataFrame | None:
        """None unless every key is known and every value has exactly its type. It may omit unwanted text."""
        text = stream.utf8()
        if (table := flat_table(text, self.wire, wanted)) is not None:
            return table
        read = arrow_json.ReadOptions(use_threads=False, block_size=len(text) + 1)
        parse = arrow_json.ParseOptions(to_arrow_schema(self.wire), unexpected_field_behavior="error")
        try:
            return from_arrow(arrow_json.read_json(pa.BufferReader(text), read, parse))
        except pa.ArrowException:
            return None

    def _leniently(self, stream: Block) -> pl.DataFrame:
        columns: dict[str, list[object]] = {name: [] for name in self.wire}
        for start, record in records(stream):
            for name, shape in self.gapped.items():
                if shape.fills_gap(value := record.get(name)):
                    raise unforeseen(stream.where(start), name, as_text(value))
            try:
                for name in self.wire.keys() | record.keys():
                    columns[name].append(fitted(record.get(name), self.wire[name]))
            except KeyError as error:
                raise DataError(
                    f"{stream.where(start)}, column {name!r}: the key {error} was not in the sample "
                    f"that the types were taken from. Give the type of {name!r} in schema=."
                ) from None
            except ValueError:
                raise misfit(stream.where(start), name, as_text(record[name]), self.wire[name]) from None
            except RecursionError:
                raise too_deep(stream.where(start)) from None
        try:
            return pl.DataFrame(columns, schema=dict(self.wire))
        except UnicodeError as error:
            raise DataError(f"{stream.source.file} holds half of a surrogate pair: {error}.") from None

    def _converted(self, stream: Block, values: pl.Series, dtype: pl.DataType) -> pl.Series:
        if values.name in self.choices:
            choice = self.choices[values.name]
            if choice.notation.convention == ",":
                _require_no_bare_fraction(stream, values)
            return choice.read(values, functools.partial(_where, stream))
        if values.dtype == dtype:
            return values
        try:
            parsed = to_arrow(values.alias("values").to_frame()).column(0).combine_chunks()
            converted = from_arrow(pa.table({"values": typed(parsed, to_arrow_type(dtype))}))
            return converted.to_series().alias(values.name)
        except pa.ArrowException as error:
            raise DataError(
                f"{stream.source.file}, column {values.name!r} is not {type_name(dtype)}: {first_line(error)}"
            ) from error


def _filled(stream: Block, key: pl.Series) -> pl.Series:
    """Only some writers repeat a folder's key in the records. A null that is written out stays."""
    if not key.has_nulls():
        return key
    is_absent = key.is_null()
    spellings = (json.dumps(key.name, ensure_ascii=each).encode() for each in (False, True))
    if re.search(rb"(?:%b)\s*:\s*null" % b"|".join(map(re.escape, spellings)), stream.utf8()):
        is_absent = pl.Series([key.name not in record for _, record in records(stream)])
    if not is_absent.any():
        return key
    value = folder_value(stream.source.file, key.name, key.dtype)
    return pl.select(pl.when(is_absent).then(value).otherwise(key.alias("key"))).to_series().alias(key.name)


def _require_no_bare_fraction(stream: Block, text: pl.Series) -> None:
    """Among strings with decimal commas, the JSON number 1.234 would be taken for a thousand and more."""
    if text.alias("text").str.contains(f"^{_LIKE_THOUSANDS}$").any() and _BARE_FRACTION.search(
        stream.content
    ):
        for start, record in records(stream):
            if isinstance(value := record.get(text.name), Numeral) and "." in value:
                raise DataError(
                    f"{stream.where(start)}, column {text.name!r}: the number {value} stands among text with "
                    f"decimal commas. Write them alike, or give schema={{{text.name!r}: 'string'}}."
                )


def _may_be_rounded(stream: Block, values: pl.Series) -> bool:
    """Whether one of the floats could have been written as an integer too long for it."""
    floats = (leaf for leaf in leaves_of(values) if leaf.dtype.is_float())
    is_large = any(magnitude(each) >= EXACT_IN_A_FLOAT for each in floats)
    return is_large and _LONG_INTEGER.search(stream.content) is not None


def _long_integers(parser: _JsonParser, stream: Block) -> set[Hashable] | None:
    """The leaves that widening to floats would round. None unless the types so far read it exactly."""
    if (table := parser.strictly(stream)) is None:
        return None
    guessed = [each for each in table if each.name in parser.guessed]
    if any(_may_be_rounded(stream, each) for each in guessed):
        return None
    return {
        (each.name, each.dtype, number)
        for each in guessed
        for number, leaf in enumerate(leaves_of(each))
        if leaf.dtype.is_integer() and magnitude(leaf) > EXACT_IN_A_FLOAT
    }


def _where(stream: Block, row: int) -> str:
    return stream.where(next(itertools.islice(records(stream), row, None))[0])


def open_json(
    inputs: Inputs, schema: TypeLike, conventions: Conventions, encoding: str | None
) -> TextDataset:
    opened = text_opener(inputs, encoding)
    corpus = Corpus(inputs.each(lambda file: framed(opened(file))))
    saved = inputs.manifest.schema if inputs.manifest else {}
    survey = _Survey({**saved, **declared_types(schema, ())})
    length, is_whole = corpus.sample(survey.sample)
    if not is_whole and not saved:
        is_quick = inputs.is_local and survey.is_regular()
        if corpus.length <= (budget := CHECKED_REGULAR_BYTES if is_quick else checked_bytes(inputs)):
            survey.check(corpus, budget)
    declared = declared_types(schema, list(survey.shape.fields))
    survey.declared = {**saved, **declared}

    in_folders = {name for file in inputs.files for name in folder_values(file)} - survey.shape.fields.keys()
    wire = {name: dtype for name, dtype in survey.wire(pl.String()).items() if name not in in_folders}
    if not wire:
        raise DataError(f"{inputs.files[0]} has no keys to take the columns from. Give schema=.")
    own = {name: survey.declared.get(name, dtype) for name, dtype in wire.items()}
    parser = _JsonParser(wire)
    tables = [parser.values(stream, wire) for stream in survey.streams]
    sample = pl.concat([pl.DataFrame(schema=wire), *tables])

    def locate(name: str, value: str) -> str:
        rows = (table[name].index_of(value) for table in tables)
        return next(
            _where(stream, row) for stream, row in zip(survey.streams, rows, strict=True) if row is not None
        )

    texts = {name: sample[name] for name in wire if wire[name] == pl.String != own[name]}
    readings = {name: conventions.readings(text, own[name]) for name, text in texts.items()}
    guessed = wire.keys() - survey.declared.keys()
    gapped = {
        name: shape for name, shape in survey.shape.fields.items() if name in guessed and shape.has_gap()
    }
    parser = _JsonParser(wire, conventions.settle(texts, readings, own, locate), guessed, gapped)
    varying = {name: sample[name] for name, dtype in own.items() if dtype == pl.String or dtype.is_nested()}
    density = Density.of(varying, sample.height, length)
    return TextDataset(inputs, [(file, parser) for file in corpus.files], density, own, declared)


class _Survey:
    """Looks at the records to find each key's type."""

    def __init__(self, declared: Schema) -> None:
        self.declared = declared
        self.shape = Shape()
        self.streams: list[Block] = []

    def sample(self, position: int, block: Block) -> None:
        stream = object_stream(block)
        self._learn(stream)
        self.streams.append(stream)

    def is_regular(self) -> bool:
        """Whether the samples can be read strictly. Going record by record is thirty times slower."""
        parser = self._parser()
        return all(parser.strictly(stream) is not None for stream in self.streams)

    def check(self, corpus: Corpus, budget: int) -> None:
        """Learn from every block that the types so far do not read, or with a leaf's first long integer."""
        parser, known_long = self._parser(), set[Hashable]()

        def look(run: Sequence[tuple[int, Block]]) -> list[tuple[Block, set[Hashable] | None]]:
            streams = [object_stream(block) for _, block in run]
            if fits(b"\n".join(stream.utf8() for stream in streams), parser.wire):
                return []
            return [(stream, _long_integers(parser, stream)) for stream in streams]

        runs = ((run,) for run in corpus.runs(budget, _CHECKED_BLOCK_BYTES))
        for stream, long in itertools.chain.from_iterable(in_threads(look, runs)):
            if long is None or not long <= known_long:
                self._learn(stream)
                parser = self._parser()
                known_long |= long or set()

    def _parser(self) -> _JsonParser:
        wire = self.wire(pl.Null())
        return _JsonParser(wire, guessed=wire.keys() - self.declared.keys())

    def _learn(self, stream: Block) -> None:
        for start, record in records(stream):
            try:
                self.shape.learn(record)
            except RecursionError:
                raise too_deep(stream.where(start)) from None
        inferred: Sequence[Shape] = [
            shape for key, shape in self.shape.fields.items() if key not in self.declared
        ]
        if sum(1 + shape.key_count() for shape in inferred) > MOST_KEYS:
            raise DataError(
                f"{stream.source.file} has more than the limit of {MOST_KEYS:,} different keys. If a "
                "column's keys are data, keep it as JSON text by giving it the type 'string' in schema=."
            )

    def wire(self, unknown: pl.DataType) -> Schema:
        types = {key: shape.dtype(unknown) for key, shape in self.shape.fields.items()}
        for name, dtype in self.declared.items():
            is_quoted = name in types and "text" in self.shape.fields[name].kinds and not dtype.is_nested()
            types[name] = pl.String() if is_quoted else wire_type(dtype)
        return types
