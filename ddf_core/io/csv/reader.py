"""CSV files, split at any byte. Types are settled when the frame is built, so never depend on the split."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from ddf_core.errors import DataError, PlanError, warn
from ddf_core.io.csv.dialect import CsvOptions, Dialect
from ddf_core.io.csv.empty_rows import judged
from ddf_core.io.csv.parser import CsvParser
from ddf_core.io.csv.sniffing import Sniffer
from ddf_core.io.csv.survey import Survey
from ddf_core.io.hive import folder_values
from ddf_core.io.locations import InputFile, Inputs, require_narrow
from ddf_core.io.text.files import TextFile
from ddf_core.io.text.inference import Choice, Conventions, declared_types
from ddf_core.io.text.notation import Number
from ddf_core.io.text.reader import Corpus, TextDataset, checked_bytes, reach_in_each, text_opener
from ddf_core.types import TypeLike, type_name

# Checking a local file's values takes about a second for each gigabyte and core, and speeds up reading it.
CHECKED_CSV_BYTES = 4 * 2**30


def open_csv(
    inputs: Inputs, schema: TypeLike, options: CsvOptions, conventions: Conventions, encoding: str | None
) -> TextDataset:
    opened, reach = text_opener(inputs, encoding), reach_in_each(inputs)
    sniffer = Sniffer(options)

    def inspect(given: InputFile) -> tuple[TextFile, Dialect, str | None]:
        file, dialect, on_title = sniffer.sniff(whole := opened(given))
        dialect, on_empty_rows = judged(whole, file, dialect, options, reach)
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
    parsers = [CsvParser(dialect, options) for dialect in dialects]
    survey = Survey(Corpus(files), parsers, names, {**saved, **declared}, conventions)
    choices = survey.choices(CHECKED_CSV_BYTES if inputs.is_local else checked_bytes(inputs), bool(saved))
    if not conventions.decimal and len({dialect.sep for dialect in dialects if dialect.names}) > 1:
        choices = {name: _ungrouped(name, choice) for name, choice in choices.items()}
    own = {name: choices[name].notation.dtype for name in names}
    return TextDataset(inputs, list(survey.sources(choices)), survey.density(own), own, declared)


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
        require_narrow(len(seen), file)


def _ungrouped(name: str, choice: Choice) -> Choice:
    """Files with different separators may differ in their decimal marks, so none speaks for another."""
    if isinstance(choice.notation, Number) and choice.notation.grouping:
        raise DataError(
            f"The files have different separators, so in column {name!r} a mark could be for decimals in "
            "one and for thousands in another. Read them apart and union, or give decimal= if they agree."
        )
    return replace(choice, may_group=False)
