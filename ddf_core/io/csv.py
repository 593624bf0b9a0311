"""CSV files, split at any byte. Types are settled when the frame is built, so never depend on the split."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import polars as pl

from ddf_core.errors import DataError, PlanError, warn
from ddf_core.io.csv_dialect import CsvOptions, Dialect
from ddf_core.io.csv_empty_rows import judged
from ddf_core.io.csv_parser import CsvParser
from ddf_core.io.csv_sniffing import sniff
from ddf_core.io.hive import folder_values
from ddf_core.io.inference import Conventions, declared_types, first_in_dispute, is_code, may_be_code
from ddf_core.io.locations import InputFile, Inputs
from ddf_core.io.notation import Notation, Number
from ddf_core.io.text import Corpus, Density, TextDataset, checked_bytes, reach_in_each, text_opener
from ddf_core.io.text_files import Block, TextFile
from ddf_core.types import Schema, TypeLike, type_name


def open_csv(
    inputs: Inputs, schema: TypeLike, options: CsvOptions, conventions: Conventions, encoding: str | None
) -> TextDataset:
    opened, reach = text_opener(inputs, encoding), reach_in_each(inputs)

    def inspect(given: InputFile) -> tuple[TextFile, Dialect, str | None]:
        file, dialect, on_title = sniff(opened(given), options)
        dialect, on_empty_rows = judged(file, dialect, options, reach)
        return file, dialect, on_title or on_empty_rows

    files, dialects, doubts = zip(*inputs.each(inspect), strict=True)
    if doubt := next(filter(None, doubts), None):
        warn(doubt)
    saved = inputs.manifest.schema if inputs.manifest else {}
    if not options.header:
        given = [
            name for name in saved or declared_types(schema, ()) if name not in folder_values(inputs.files[0])
        ]
        dialects = tuple(_renamed(dialect, given) for dialect in dialects)
    names = list(dict.fromkeys(name for dialect in dict.fromkeys(dialects) for name in dialect.names))
    if not names and not saved:
        raise DataError(f"{inputs.files[0]} is empty: it has no line to take the columns from.")
    _require_related(inputs, dialects)
    declared = declared_types(schema, names)
    for name, dtype in declared.items():
        if dtype.is_nested() or dtype == pl.Duration:
            raise PlanError(f"CSV cannot hold {name!r} as {type_name(dtype)}. Read it as a string.")

    names = names or list(saved)
    survey = _Survey(Corpus(files), [CsvParser(dialect, options) for dialect in dialects], names)
    notations = survey.notations({**saved, **declared}, conventions, checked_bytes(inputs), bool(saved))
    if not conventions.decimal and len({dialect.sep for dialect in dialects if dialect.names}) > 1:
        _require_ungrouped(notations)
    own = {name: notations[name].dtype for name in names}
    sources = list(zip(files, survey.parsers(notations), strict=True))
    return TextDataset(inputs, sources, survey.density(own), own, declared)


def _renamed(dialect: Dialect, names: Sequence[str]) -> Dialect:
    """Without a header, a schema of all the columns also names them."""
    is_naming = len(names) == len(dialect.names) and set(names) != set(dialect.names)
    return replace(dialect, names=tuple(names)) if is_naming else dialect


def _require_related(inputs: Inputs, dialects: Sequence[Dialect]) -> None:
    """Files may differ in their columns, but one that shares none is a stray file or lacks its header."""
    named = [
        (file, dialect.names) for file, dialect in zip(inputs.files, dialects, strict=True) if dialect.names
    ]
    seen = set(named[0][1] if named else ())
    for file, names in named:
        if seen.isdisjoint(names):
            raise DataError(
                f"{file} shares no column with {named[0][0]}: its first line starts with {names[0]!r}. "
                "Leave it out with a glob, or give header=False if the files have no header."
            )
        seen.update(names)


def _require_ungrouped(notations: Mapping[str, Notation]) -> None:
    """Files with different separators may differ in their decimal marks, so none speaks for another."""
    for name, notation in notations.items():
        if isinstance(notation, Number) and notation.grouping:
            raise DataError(
                f"The files have different separators, so in column {name!r} a mark could be for decimals in "
                "one and for thousands in another. Read them apart and union, or give decimal= if they agree."
            )


class _Survey:
    """Looks at the text of the files to find each column's notation."""

    def __init__(self, corpus: Corpus, parsers: Sequence[CsvParser], names: Sequence[str]) -> None:
        self._corpus, self._parsers = corpus, parsers
        self._tables: list[tuple[int, Block, pl.DataFrame]] = []
        first_of_each = {parser.dialect: position for position, parser in reversed(list(enumerate(parsers)))}
        wanted = set(names)
        self._length, self._is_whole = corpus.sample(
            lambda position, block: self._tables.append(
                (position, block, parsers[position].cells(block, wanted))
            ),
            list(first_of_each.values()),
        )
        self._texts = _columns(names, (table for *_, table in self._tables))

    def notations(
        self, declared: Schema, conventions: Conventions, budget: int, is_saved: bool
    ) -> dict[str, Notation]:
        texts = dict(self._texts)
        readings = {name: conventions.readings(text, declared.get(name)) for name, text in texts.items()}
        if not self._is_whole and not is_saved and self._corpus.length <= budget:
            first = {name: found[0] for name, found in readings.items() if found}
            doubtful = {
                name for name in texts if name not in first or first_in_dispute(texts[name], readings[name])
            }
            doubtful |= self._misfits(
                {n: first[n] for n in first if n not in doubtful and n not in declared}, budget
            )
            if doubtful:
                tables = (self._parsers[n].cells(block, doubtful) for n, block in self._corpus.blocks(budget))
                texts |= _columns(doubtful, tables)
                readings |= {name: conventions.readings(texts[name], declared.get(name)) for name in doubtful}
        point_is_usual = is_saved or all(
            each.dialect.sep != ";" or each.dialect.literal for each in self._parsers
        )
        locate = functools.partial(self._locate, budget)
        return conventions.settle(texts, readings, declared, locate, point_is_usual)

    def _misfits(self, notations: Mapping[str, Notation], budget: int) -> set[str]:
        """The columns with a value, anywhere, that their notation does not read."""
        trusted = {name for name, notation in notations.items() if notation.dtype != pl.String}
        parsers = [replace(parser, checks_widths=False) for parser in self.parsers(notations)]

        def misfits_in(position: int, block: Block) -> list[str]:
            table, has_plus = parsers[position].cells(block, trusted), b"+" in block.content
            texts = [each for each in table if each.dtype == pl.String]
            numbers = (each for each in table if each.dtype != pl.String)
            if long := [each.name for each in numbers if may_be_code(each, has_plus)]:
                texts += self._parsers[position].cells(block, long).get_columns()
            return [text.name for text in texts if not is_read(text)]

        def is_read(text: pl.Series) -> bool:
            notation = notations[text.name]
            return notation.read(text)[1] is None and not is_code(notation, text.alias("text"))

        return set().union(*self._corpus.examined(misfits_in, budget)) if trusted else set()

    def _locate(self, budget: int, name: str, value: str) -> str:
        sampled = [(position, block) for position, block, _ in self._tables]
        for blocks in (self._corpus.blocks(budget if self._corpus.length <= budget else 0), sampled):
            for position, block in blocks:
                for values in self._parsers[position].cells(block, [name]):
                    if (row := values.index_of(value)) is not None:
                        return self._parsers[position].where(block, row)
        return str(self._corpus.files[0].file)

    def parsers(self, notations: Mapping[str, Notation]) -> list[CsvParser]:
        direct = {
            name: notation
            for name, notation in notations.items()
            if isinstance(notation, Number) and notation.is_plain and not self._parsers[0].options.null_values
            if notation.parse(self._texts[name]).null_count() == self._texts[name].null_count()
        }
        distinct = {parser.dialect: parser for parser in self._parsers}
        typed = {
            dialect: replace(each, notations=notations, direct=direct) for dialect, each in distinct.items()
        }
        return [typed[parser.dialect] for parser in self._parsers]

    def density(self, schema: Schema) -> Density:
        texts = {name: text for name, text in self._texts.items() if schema[name] == pl.String}
        return Density.of(texts, sum(table.height for *_, table in self._tables), self._length)


def _columns(names: Iterable[str], tables: Iterable[pl.DataFrame]) -> dict[str, pl.Series]:
    parts: dict[str, list[pl.Series]] = defaultdict(list)
    for table in tables:
        for values in table:
            parts[values.name].append(values)
    return {
        name: pl.concat(parts[name] or [pl.Series(name, dtype=pl.String)], rechunk=True) for name in names
    }
