"""A block of CSV as a table: by Polars if it is a plain grid, else record by record. Both read alike."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from ddf_core.errors import DataError
from ddf_core.io.csv.dialect import CsvOptions, Dialect
from ddf_core.io.csv.empty_rows import undecided
from ddf_core.io.csv.grid import MISLEADING_STARTS, Grid
from ddf_core.io.dataset import table_of
from ddf_core.io.text.files import Block
from ddf_core.io.text.formulas import unescaped
from ddf_core.io.text.inference import Choice, may_be_code, shortened
from ddf_core.io.text.notation import Number
from ddf_core.types import Schema

# Under this many bytes, setting up the fast parser takes longer than the slow one runs.
_SMALL_BLOCK = 2**10


@dataclass(frozen=True)
class CsvParser:
    dialect: Dialect
    options: CsvOptions
    choices: Mapping[str, Choice] = field(default_factory=dict)
    direct: Mapping[str, Number] = field(default_factory=dict)
    """The columns that are expected to need no detour through text."""
    checks_widths: bool = True
    """Off when only the types matter, and a ragged row will be reported when the file is read."""
    is_proven: bool = False
    """Whether the text is known to be a plain grid, with no codes among its numbers."""

    def __call__(self, block: Block, schema: Schema) -> pl.DataFrame:
        table = self.cells(block, schema)
        read = {
            name: self.choices[name].read(table[name], functools.partial(self.where, block))
            for name, dtype in table.schema.items()
            if dtype == pl.String and (schema[name] != pl.String or self.choices[name].is_unseen)
        }
        return table_of((read.get(each.name, each) for each in table), table.height) if read else table

    def cells(self, block: Block, wanted: Collection[str]) -> pl.DataFrame:
        """The wanted columns that this file has: as text, but for those that could be read directly."""
        if self.dialect.may_escape and self.dialect.quote and b"\\" in block.content:
            self._require_no_escapes(block, self.dialect.quote)
        places = {name: index for index, name in enumerate(self.dialect.names) if name in wanted}
        table = (
            None if self.dialect.padded or len(block.content) < _SMALL_BLOCK else self._grid(block, places)
        )
        if table is None:
            rows = [values for _, values in self._rows(block)]
            columns = [
                pl.Series(name, [row[index] for row in rows], pl.String) for name, index in places.items()
            ]
            table = table_of(columns, len(rows))
        is_escaped = self.options.escape_formulas and (self.dialect.literal or not self.options.header)
        if table.width and (self.options.null_values or (is_escaped and b"'" in block.content)):
            return table_of(
                (self._restored(each.alias("text"), is_escaped).alias(each.name) for each in table),
                table.height,
            )
        return table

    def _require_no_escapes(self, block: Block, quote: str) -> None:
        dialect, text = self.dialect, block.text()
        for start, _, fields in dialect.records(text) if dialect.has_escapes(text) else ():
            for name, written in zip(dialect.names, fields, strict=False):
                if written.startswith(quote) and dialect.has_escapes(written):
                    raise DataError(
                        f"{block.where(start)}, column {name!r}: in {shortened(written)} a backslash could "
                        "be an escape, as Spark writes it (backslashes=True), or stand for itself "
                        "(backslashes=False). Give the option that is right."
                    )

    def _restored(self, values: pl.Series, is_escaped: bool) -> pl.Series:
        if values.dtype != pl.String:
            return values
        if self.options.null_values:
            values = values.set(values.is_in(self.options.null_values).fill_null(False), None)
        return unescaped(values) if is_escaped else values

    def _grid(self, block: Block, places: Mapping[str, int]) -> pl.DataFrame | None:
        dialect, text = self.dialect, block.utf8()
        text = text if text.endswith(b"\n") else text + b"\n"
        direct = {name: self.direct[name] for name in places if name in self.direct}
        if self.is_proven and places and not text.startswith(MISLEADING_STARTS):
            table = self._by_polars(text, places, direct)
            may_be_empty = (
                dialect.keeps_empty_rows is None
                and table is not None
                and all(each.has_nulls() for each in table)
            )
            return None if may_be_empty and self._grid_of(text).has_empty_row() else table
        if dialect.backslashes and b"\\" in text:
            return None
        grid = self._grid_of(text)
        if not grid.is_plain or (not dialect.keeps_empty_rows and grid.has_empty_row()):
            return None
        # Polars refuses a long record itself, but only when it reads every column.
        if self.checks_widths and len(places) < len(dialect.names) and grid.has_uneven_rows():
            return None
        if not places:
            return pl.DataFrame(height=grid.rows)
        guessed = {name for name, each in direct.items() if each.guessed}
        padded = grid.zero_padded_columns() if guessed else set()
        direct = {
            name: each for name, each in direct.items() if not (each.guessed and places[name] in padded)
        }
        table = self._by_polars(text, places, direct)
        if table is None or table.height != grid.rows:
            return None
        has_plus = bool(guessed) and b"+" in text
        numbers = (each for each in table if each.name in guessed and each.dtype != pl.String)
        if long := {each.name for each in numbers if may_be_code(each, has_plus)}:
            return self._by_polars(text, places, {name: direct[name] for name in direct if name not in long})
        return table

    def _grid_of(self, text: bytes) -> Grid:
        return Grid(text, len(self.dialect.names), self.dialect.sep, self.dialect.quote)

    def _by_polars(
        self, text: bytes, places: Mapping[str, int], direct: Mapping[str, Number]
    ) -> pl.DataFrame | None:
        types = {places[name]: each.dtype for name, each in direct.items()}
        for attempt in (types, {})[: 1 + bool(types)]:
            with contextlib.suppress(pl.exceptions.PolarsError):
                table = pl.read_csv(
                    text,
                    has_header=False,
                    separator=self.dialect.sep,
                    quote_char=self.dialect.quote,
                    schema={str(n): attempt.get(n, pl.String) for n in range(len(self.dialect.names))},
                    columns=list(places.values()),
                    raise_if_empty=False,
                )
                table.columns = list(places)
                return table
        return None

    def _rows(self, block: Block) -> Iterator[tuple[int, Sequence[str | None]]]:
        """Each row's position in the block's text, and its values."""
        width, value, keeps_empty = len(self.dialect.names), self.dialect.value, self.dialect.keeps_empty_rows
        for start, _, fields in self.dialect.records(block.text()):
            is_blank_line = width > 1 and len(fields) == 1 and not fields[0].strip()
            if is_blank_line:
                continue
            if not (keeps_empty or any(fields)):
                if keeps_empty is None:
                    raise undecided(block.where(start))
                continue
            try:
                values = list(map(value, fields))
            except ValueError as error:
                name = self.dialect.names[min(fields.index(error.args[0]), width - 1)]
                raise DataError(
                    f"{block.where(start)}, column {name!r}: {shortened(error.args[0])} opens a quote and "
                    "does not end by closing it. Close it and double the quotes inside, or give "
                    "backslashes=True if they are escaped that way, or quote=None."
                ) from None
            if len(values) < width and self.options.short_rows == "pad":
                values += [None] * (width - len(values))
            if len(values) < width or any(values[width:]):
                raise self._ragged(block.where(start), fields)
            yield start, values

    def _ragged(self, where: str, fields: Sequence[str]) -> DataError:
        names, sep = self.dialect.names, self.dialect.sep
        if len(fields) < len(names):
            fault = f"it ends before column {names[len(fields)]!r}. Complete it, or give short_rows='pad'"
        else:
            fault = f"it goes on after column {names[-1]!r}. Put values that hold {sep!r} in quotes"
        return DataError(
            f"{where}: {shortened(sep.join(fields))} has {len(fields)} fields, not {len(names)}; {fault}. "
            "If the separator or the header was misjudged, give sep= or skip_rows=."
        )

    def where(self, block: Block, row: int) -> str:
        return block.where(next(itertools.islice(self._rows(block), row, None))[0])
