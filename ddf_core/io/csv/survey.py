"""Looking at the text of CSV files to find each column's notation."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from ddf_core.io.csv.dialect import Dialect
from ddf_core.io.csv.grammar import rows_pattern, value_pattern
from ddf_core.io.csv.numbers import doubtful_rows
from ddf_core.io.csv.parser import CsvParser
from ddf_core.io.text.files import Block, TextFile
from ddf_core.io.text.grammar import match_whole
from ddf_core.io.text.inference import (
    TEXT,
    Choice,
    Conventions,
    first_in_dispute,
    read_exactly,
    trusted_columns,
)
from ddf_core.io.text.notation import Notation, Number, tidied
from ddf_core.io.text.reader import Corpus, Density, in_threads
from ddf_core.types import Schema

_FIRST_VALUES = 64


@dataclass(frozen=True)
class _Column:
    """What is known of a column: enough of its text to justify the readings, however long the files are."""

    text: pl.Series
    readings: Sequence[Notation]
    is_declared: bool
    is_trusted: bool = False
    """Whether the first reading would hold if a value showed that its rival means something else."""

    @functools.cached_property
    def is_disputed(self) -> bool:
        return first_in_dispute(self.text, self.readings) is not None

    @property
    def is_open(self) -> bool:
        """Whether further values could change how it is read."""
        is_fixed = self.is_declared and (
            len(self.readings) == 1 or (self.is_trusted and not self.is_disputed)
        )
        return self.readings != [TEXT] and not is_fixed

    @property
    def only_reading(self) -> Notation | None:
        """Whole numbers fit either decimal mark, to the same effect."""
        are_whole = map(_is_whole, self.readings)
        return self.readings[0] if len(self.readings) == 1 or (self.readings and all(are_whole)) else None

    def pattern(self, sep: str) -> str | None:
        if not self.readings:
            return ""
        return value_pattern(self.only_reading, sep) if self.only_reading else None

    def news_in(self, text: pl.Series) -> list[str]:
        """A few values that the readings do not account for."""
        if not self.readings:
            return text.filter(tidied(text).is_not_null()).head(_FIRST_VALUES).to_list()
        # A given integer type also takes `1.000`, which the marks do not read alike.
        readings = [self.only_reading] if self.only_reading and not self.is_declared else self.readings
        news = [text[row] for each in readings if (row := read_exactly(each, text)[1]) is not None]
        disputed = None if self.is_disputed else first_in_dispute(text, readings)
        return news if disputed is None else [*news, disputed]


class _Test(NamedTuple):
    """How to check the blocks of one dialect."""

    pattern: str | None
    parser: CsvParser
    columns: Mapping[str, _Column]
    unproven: Sequence[str]
    """The columns of which a match says nothing."""
    marks: Mapping[str, str] | None
    """The decimal marks of the other columns, if they are all numbers."""


class _Finding(NamedTuple):
    """What checking one block shows."""

    position: int
    length: int
    is_match: bool
    has_quotes: bool
    news: Mapping[str, list[str]]


class Survey:
    def __init__(
        self,
        corpus: Corpus,
        parsers: Sequence[CsvParser],
        names: Sequence[str],
        declared: Schema,
        conventions: Conventions,
    ) -> None:
        self._corpus, self._parsers = corpus, parsers
        self._declared, self._conventions = declared, conventions
        self._tables: list[tuple[int, Block, pl.DataFrame]] = []
        self._proven: set[int] = set()
        self._quoted: set[int] = set()
        self._tests: dict[Dialect, _Test] = {}
        first_of_each = {parser.dialect: position for position, parser in reversed(list(enumerate(parsers)))}
        wanted = set(names)
        self._length, self._is_whole = corpus.sample(
            lambda position, block: self._tables.append(
                (position, block, parsers[position].cells(block, wanted))
            ),
            list(first_of_each.values()),
        )
        texts = _columns(names, (table for *_, table in self._tables))
        self._columns = {name: self._column(text) for name, text in texts.items()}

    def _column(self, text: pl.Series) -> _Column:
        declared = self._declared.get(text.name)
        return _Column(text, self._conventions.readings(text, declared), declared is not None)

    def choices(self, budget: int, is_saved: bool) -> dict[str, Choice]:
        point_is_usual = is_saved or all(
            each.dialect.sep != ";" or each.dialect.literal for each in self._parsers
        )
        trusted = trusted_columns(self._readings(), point_is_usual)
        self._trust(trusted, True)
        is_settled = self._is_whole or is_saved or self._corpus.length > budget
        while not is_settled and any(column.is_open for column in self._columns.values()):
            is_settled = self._check(budget)
            # A late decimal comma in one column casts doubt on those that were passed over.
            doubted = trusted - trusted_columns(self._readings(), point_is_usual)
            if passed_over := [name for name in doubted if not self._columns[name].is_open]:
                self._trust(passed_over, False)
                is_settled = False
            trusted -= doubted
        texts = {name: column.text for name, column in self._columns.items()}
        locate = functools.partial(self._locate, budget)
        return self._conventions.settle(texts, self._readings(), self._declared, locate, point_is_usual)

    def _trust(self, names: Iterable[str], is_trusted: bool) -> None:
        self._columns |= {name: replace(self._columns[name], is_trusted=is_trusted) for name in names}
        self._tests = {}

    def _readings(self) -> dict[str, Sequence[Notation]]:
        return {name: column.readings for name, column in self._columns.items()}

    def _check(self, budget: int) -> bool:
        """Learn from every block. False if that brought a reading which earlier blocks may not fit."""
        is_settled, seen, unproven, length, position = True, set(), set(), 0, 0
        runs = self._corpus.runs(budget, kind_of=lambda position: self._parsers[position].dialect)
        work = ((self._test(self._parsers[run[0][0]]), run) for run in runs)
        for findings in in_threads(_examine, work):
            for position, block_bytes, is_match, has_quotes, news in findings:
                length += block_bytes
                seen.add(position)
                unproven.update([position] * (not is_match))
                self._quoted.update([position] * has_quotes)
                for name, values in news.items():
                    is_settled &= self._learn(name, values)
        # A compressed file can be longer than it seemed, and then its end was not seen.
        self._proven = (seen - unproven - ({position} if length > budget else set())) if is_settled else set()
        return is_settled

    def _test(self, parser: CsvParser) -> _Test:
        dialect = parser.dialect
        if dialect not in self._tests:
            columns = {name: self._columns[name] for name in dialect.names if self._columns[name].is_open}
            patterns = {name: column.pattern(dialect.sep) for name, column in columns.items()}
            known = {name: pattern for name, pattern in patterns.items() if pattern is not None}
            only = {name: each.only_reading for name, each in columns.items() if each.only_reading}
            reading = replace(parser, direct=self._direct(only), checks_widths=False)
            unproven = [name for name in columns if name not in known]
            marks = {
                name: str(each.convention) * each.dtype.is_float()
                for name, each in only.items()
                if name in known and isinstance(each, Number)
            }
            self._tests[dialect] = _Test(
                rows_pattern(dialect, known),
                reading,
                columns,
                unproven,
                marks if len(marks) == len(known) else None,
            )
        return self._tests[dialect]

    def _learn(self, name: str, values: Sequence[str]) -> bool:
        """Whether the blocks so far still fit."""
        before = self._columns[name]
        if not before.is_open:
            return True
        after = self._column(pl.concat([before.text, pl.Series(name, values, pl.String)]))
        self._columns[name], self._tests = after, {}
        return all(each == TEXT or each in before.readings for each in after.readings)

    def _locate(self, budget: int, name: str, value: str) -> str:
        sampled = [(position, block) for position, block, _ in self._tables]
        for blocks in (self._corpus.blocks(budget if self._corpus.length <= budget else 0), sampled):
            for position, block in blocks:
                for values in self._parsers[position].cells(block, [name]):
                    if (row := values.index_of(value)) is not None:
                        return self._parsers[position].where(block, row)
        return str(self._corpus.files[0].file)

    def _direct(self, notations: Mapping[str, Notation]) -> dict[str, Number]:
        texts = {name: self._columns[name].text for name in notations}
        return {
            name: notation
            for name, notation in notations.items()
            if isinstance(notation, Number) and not self._parsers[0].options.null_values
            if (notation.is_plain if notation.dtype.is_float() else _is_whole(notation))
            if notation.parse(texts[name]).null_count() == texts[name].null_count()
        }

    def sources(self, choices: Mapping[str, Choice]) -> Iterator[tuple[TextFile, CsvParser]]:
        """Each file with its parser. Neither looks for quotes if the file is known to have none."""
        # Polars would read a float of two meanings without a word. It refuses any mark in an integer.
        direct = self._direct(
            {
                name: each.notation
                for name, each in choices.items()
                if not each.rival or _is_whole(each.notation)
            }
        )

        @functools.cache
        def typed(dialect: Dialect, is_proven: bool, may_have_quotes: bool) -> CsvParser:
            dialect = dialect if may_have_quotes else replace(dialect, quote=None)
            is_proven &= dialect.keeps_empty_rows is not False
            return CsvParser(dialect, self._parsers[0].options, choices, direct, is_proven=is_proven)

        for position, (file, sniffed) in enumerate(zip(self._corpus.files, self._parsers, strict=True)):
            is_proven = position in self._proven
            may_have_quotes = not is_proven or position in self._quoted
            parser = typed(sniffed.dialect, is_proven, may_have_quotes)
            yield file if may_have_quotes else replace(file, framing=parser.dialect.framing()), parser

    def density(self, schema: Schema) -> Density:
        texts = {name: column.text for name, column in self._columns.items() if schema[name] == pl.String}
        return Density.of(texts, sum(table.height for *_, table in self._tables), self._length)


def _is_whole(notation: Notation) -> bool:
    return notation.dtype.is_integer() and not getattr(notation, "grouping", "")


def _examine(test: _Test, run: Sequence[tuple[int, Block]]) -> list[_Finding]:
    texts, dialect = [block.utf8() for _, block in run], test.parser.dialect
    has_quotes = any((dialect.quote or "").encode() in text for text in texts)
    if test.pattern and test.marks is not None:
        dialect = dialect if has_quotes else replace(dialect, quote=None)
        texts = [doubtful_rows(text, dialect, test.marks) for text in texts]
    matches = (
        match_whole(test.pattern, texts) if test.pattern and any(texts) else [bool(test.pattern)] * len(run)
    )
    findings = []
    for (position, block), is_match in zip(run, matches, strict=True):
        names = test.unproven if is_match else test.columns
        cells = replace(test.parser, is_proven=is_match).cells(block, names) if names else pl.DataFrame()
        news = {each.name: test.columns[each.name].news_in(each) for each in cells if each.dtype == pl.String}
        found = {name: values for name, values in news.items() if values}
        findings.append(_Finding(position, len(block.content), is_match, has_quotes, found))
    return findings


def _columns(names: Iterable[str], tables: Iterable[pl.DataFrame]) -> dict[str, pl.Series]:
    parts: dict[str, list[pl.Series]] = defaultdict(list)
    for table in tables:
        for values in table:
            parts[values.name].append(values)
    return {
        name: pl.concat(parts[name] or [pl.Series(name, dtype=pl.String)], rechunk=True) for name in names
    }
