"""How one CSV file is laid out: its separator, what stands above its header, and its columns' names."""

from __future__ import annotations

import contextlib
import csv
import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from ddf_core.errors import DataError, PlanError, require_count, require_option
from ddf_core.io.formulas import unescaped_name
from ddf_core.io.inference import shortened
from ddf_core.io.notation import NULL_SPELLINGS
from ddf_core.io.records import LONGEST_CSV_RECORD, Lines, QuotedLines
from ddf_core.io.text_files import HEAD_BYTES, TextFile

# A comma is the likeliest of them to stand inside the values of a file that has another separator.
_SEPARATORS = "\t;|,"
_RECORDS_SNIFFED = 40
_NUMERIC = re.compile(r'[\s"]*[-+]?[0-9][-0-9.,:/ TZ]*[\s"]*')
_DECIMAL_COMMA = re.compile(r"\s*([-+]?[0-9.]+(,[0-9]+)?)?\s*")


@dataclass(frozen=True)
class CsvOptions:
    sep: str | None = None
    header: bool = True
    quote: str | None = '"'
    backslashes: bool | None = None
    skip_rows: int | None = None
    null_values: tuple[str, ...] = ()
    empty_rows: str | None = None
    short_rows: str = "error"
    escape_formulas: bool = True

    def __post_init__(self) -> None:
        require_option("header", self.header, (True, False))
        require_option("empty_rows", self.empty_rows, ("keep", "drop", None))
        require_option("short_rows", self.short_rows, ("error", "pad"))
        require_count("skip_rows", self.skip_rows or 0)
        for name, mark in (("sep", self.sep), ("quote", self.quote)):
            is_character = isinstance(mark, str) and len(mark.encode()) == 1 and mark not in "\r\n"
            if mark is not None and (not is_character or self.sep == self.quote):
                raise PlanError(f"{name} must be one ASCII character that has no other role, not {mark!r}.")


class Record(NamedTuple):
    start: int
    end: int
    fields: list[str]
    """As written, quotes included."""

    @property
    def filled(self) -> int:
        return sum(bool(field.strip(' "')) for field in self.fields)


@dataclass(frozen=True)
class Dialect:
    sep: str
    quote: str | None
    padded: bool = False
    """Whether spaces follow the separators."""
    backslashes: bool = False
    """Whether a backslash escapes a quote inside quotes, as Spark writes it."""
    names: tuple[str, ...] = ()
    literal: bool = False
    """Whether the header is all in quotes, as DDF, Arrow and R write it, and no spreadsheet does."""
    maker: Literal["program", "spreadsheet", "person"] = "program"
    """Who seems to have shaped the file. pandas can be taken for a spreadsheet, but not for a person."""
    keeps_empty_rows: bool = True
    """Whether a row of bare separators is a row of nulls."""

    def records(self, text: str) -> Iterator[Record]:
        record, field = _patterns(self.sep, self.quote, self.padded, self.backslashes)
        for match in record.finditer(text):
            line = match[1]
            if self.padded or (self.quote and self.quote in line):
                yield Record(*match.span(), field.findall(line + self.sep))
            else:
                yield Record(*match.span(), line.split(self.sep))

    def value(self, field: str) -> str | None:
        """Raises ValueError if the field opens a quote and does not end with closing it."""
        if not self.quote or not field.startswith(self.quote):
            return field or None
        body = field[1:]
        if self.backslashes:
            body = re.sub(
                rf"\\(\\)|\\{re.escape(self.quote)}", lambda found: found[1] or 2 * found[0][1], body
            )
        inner, closing, rest = body.rpartition(self.quote)
        if not closing or rest.strip(" ") or self.quote in inner.replace(2 * self.quote, ""):
            raise ValueError(field)
        return inner.replace(2 * self.quote, self.quote)

    def faults(self, text: str) -> int:
        """How many fields have their quotes wrong."""
        count = 0
        for field in itertools.chain.from_iterable(record.fields for record in self.records(text)):
            try:
                self.value(field)
            except ValueError:
                count += 1
        return count

    def framing(self) -> Lines:
        return (
            QuotedLines(self.sep.encode(), self.quote.encode(), self.padded, self.backslashes)
            if self.quote
            else Lines()
        )


@functools.cache
def _patterns(
    sep: str, quote: str | None, padded: bool, backslashes: bool
) -> tuple[re.Pattern[str], re.Pattern[str]]:
    mark, between, pad = re.escape(quote or ""), re.escape(sep), " *+" * padded
    if backslashes:
        quoted = rf"(?:{mark}(?:[^{mark}\\]++|\\[\s\S]?|{mark}{mark})*+{mark}?)?+"
    else:
        quoted = f"(?:{mark}[^{mark}]*+(?:{mark}{mark}[^{mark}]*+)*+{mark}?)?+" if quote else ""
    field = f"{quoted}[^{between}\r\n]*+"
    record = f"(?!\\Z)([^{mark}\r\n]*+(?=[\r\n])|{pad}{field}(?:{between}{pad}{field})*+)(?:\r\n|\r|\n|\\Z)"
    return re.compile(record), re.compile(f"(?!\\Z){pad}({field})(?:{between}|\\Z)")


class _Table(NamedTuple):
    """The head of a file as one separator would have it."""

    dialect: Dialect
    records: Sequence[Record]
    """From the header on."""

    @property
    def fit(self) -> tuple[bool, float]:
        widths = [len(record.fields) for record in self.records if record.filled] or [1]
        return widths[0] > 1, widths.count(widths[0]) / len(widths)


def sniff(file: TextFile, options: CsvOptions) -> tuple[TextFile, Dialect]:
    """The file from its first row of data on, and its dialect. An empty file has no names."""
    size = HEAD_BYTES
    text, is_whole = file.head(size)
    while not is_whole and size < LONGEST_CSV_RECORD and _line_count(text) < (options.skip_rows or 0) + 4:
        text, is_whole = file.head(size := size * 4)
    if hint := re.match(r'"?sep=(.)"?[,;\t]*(\r\n|\r|\n)', text):
        file, text, options = (
            file.after(hint[0]),
            text[hint.end() :],
            replace(options, sep=options.sep or hint[1]),
        )
    table = _best_table(text, is_whole, options)
    if not table.records:
        if not is_whole:
            raise DataError(f"{file.file}: the first record is longer than the limit of 8 MiB.")
        return file.after(text), table.dialect
    header = table.records[0]
    try:
        dialect = _named(table, options)
    except ValueError as error:
        raise DataError(
            f"{file.file}, line {_line_count(text[: header.start]) + 1}: cannot read the name "
            f"{shortened(error.args[0])}. Correct its quotes, or give quote=None or the right encoding=."
        ) from None
    has_blank_line = any(len(row.fields) == 1 and not row.filled for row in table.records[:-1])
    has_title = header.start and options.skip_rows is None
    if hint or has_title or has_blank_line or len(header.fields) > len(dialect.names):
        dialect = replace(dialect, maker="person")
    elif file.first or file.encoding != "utf-8" or dialect.sep == ";" or "\r" in text[: header.end]:
        dialect = replace(dialect, maker="spreadsheet")
    file = file.after(text[: header.end if options.header else header.start])
    return replace(file, framing=dialect.framing()), dialect


def _line_count(text: str) -> int:
    return text.count("\n") or text.count("\r")


def _best_table(text: str, is_whole: bool, options: CsvOptions) -> _Table:
    separators = options.sep or [sep for sep in _SEPARATORS if sep in text] or ","
    tables = {sep: _table(text, is_whole, sep, options) for sep in separators}
    best = max(table.fit for table in tables.values())
    if not best[0] and not options.sep:
        # One column. A comma in it is a decimal mark, or else a fault that reading will report.
        has_numbers = all(map(_DECIMAL_COMMA.fullmatch, text.splitlines()[1:_RECORDS_SNIFFED]))
        return _table(text, is_whole, ";" if has_numbers and "," in text else ",", options)
    fitting = [sep for sep, table in tables.items() if table.fit == best]
    if len(fitting) > 1:
        sniffer = csv.Sniffer()
        sniffer.preferred = fitting
        start = tables[fitting[0]].records[0].start
        with contextlib.suppress(csv.Error):
            return tables[sniffer.sniff(text[start : start + 2048], "".join(fitting)).delimiter]
    return tables[fitting[0]]


def _table(text: str, is_whole: bool, sep: str, options: CsvOptions) -> _Table:
    def head(dialect: Dialect) -> list[Record]:
        skipped = options.skip_rows or 0
        found = itertools.islice(dialect.records(text), skipped, skipped + _RECORDS_SNIFFED)
        records = [record for record in found if is_whole or record.end < len(text)]
        if options.header:
            records = list(itertools.dropwhile(lambda record: not record.filled, records))
        return records[_title_rows(records) :] if options.header and options.skip_rows is None else records

    dialect = Dialect(sep, options.quote, backslashes=bool(options.quote and options.backslashes))
    if options.quote and options.backslashes is None and f"\\{options.quote}" in text:
        escaping = replace(dialect, backslashes=True)
        whole_lines = text if is_whole else text[: text.rfind("\n")]
        dialect = escaping if escaping.faults(whole_lines) < dialect.faults(whole_lines) else dialect
    records = head(dialect)
    later_fields = records[0].fields[1:] if records else []
    if later_fields and all(field.startswith(" ") for field in later_fields):
        dialect = replace(dialect, padded=True)
        records = head(dialect)
    return _Table(dialect, records)


def _title_rows(records: Sequence[Record]) -> int:
    """How many records stand above the header. None do unless the header is plainly a later one."""
    filled = [record for record in records if record.filled]
    if len(filled) < 2:
        return 0
    width = Counter(len(record.fields) for record in reversed(filled)).most_common(1)[0][0]
    rows = [record for record in filled if len(record.fields) == width]
    fullest = max(record.filled for record in rows)

    def is_title(record: Record) -> bool:
        is_sparse = not record.fields[-1].strip() and record.filled <= min((fullest + 1) // 2, fullest - 1)
        return len(record.fields) != width or is_sparse

    count = len(list(itertools.takewhile(is_title, records)))
    if not 0 < count < len(records) or width == 1:
        return 0
    header = records[count]
    # Years may name columns, but only under a plain title: else this is data under a short header.
    may_be_numbers = header.fields[1:] if records[0].filled == 1 else []
    if any(_NUMERIC.fullmatch(name) for name in header.fields if name not in may_be_numbers):
        return 0
    columns = zip(*(row.fields for row in rows if row.start >= header.start), strict=True)
    is_set_apart = not records[count - 1].filled
    is_brief = all(record.filled < width for record in records[:count])
    return count if is_set_apart or (is_brief and any(map(_names_numbers, columns))) else 0


def _names_numbers(column: Sequence[str]) -> bool:
    name, below = column[0], [field for field in column[1:] if field.strip()]
    is_word = any(map(str.isalpha, name)) and name.strip().lower() not in NULL_SPELLINGS
    return is_word and bool(below) and all(map(_NUMERIC.fullmatch, below))


def _named(table: _Table, options: CsvOptions) -> Dialect:
    dialect, (header, *rows) = table
    fields = list(
        header.fields if options.header else next((r for r in table.records if r.filled), header).fields
    )
    # A separator at the end of every line makes no column.
    while options.header and len(fields) > 1 and not fields[-1].strip():
        if any("".join(row.fields[len(fields) - 1 :]).strip() for row in rows):
            break
        fields.pop()
    if not options.header:
        return replace(dialect, names=tuple(f"column_{n + 1}" for n in range(len(fields))))
    literal = bool(dialect.quote) and all(field.startswith(dialect.quote or "") for field in fields)
    names: dict[str, None] = {}
    for number, field in enumerate(fields, 1):
        name = dialect.value(field) or ""
        if re.search("[\udc80-\udcff]", name):
            raise ValueError(field)
        if literal and options.escape_formulas:
            name = unescaped_name(name)
        name = (name if literal else name.strip()) or f"column_{number}"
        while name in names:
            name = f"{name}_{number}"
        names[name] = None
    return replace(dialect, names=tuple(names), literal=literal)
