"""Rows of bare separators: a program saves a row of nulls as `,,,`, and a spreadsheet its empty rows."""

from __future__ import annotations

import itertools
import re
from dataclasses import replace

import polars as pl

from ddf_core.errors import DataError
from ddf_core.io.csv.dialect import CsvOptions, Dialect
from ddf_core.io.manifest import ANY_PART
from ddf_core.io.text.files import BLOCK_BYTES, HEAD_BYTES, Block, TextFile
from ddf_core.io.text.reader import Corpus

_RECORDS_JUDGED, _FIRST_RECORDS = 10_000, 39
_PROGRAMS_SPELLING = re.compile(r"True|False|true|false|-?[0-9]+[.,]0")
_SPREADSHEETS_SPELLING = re.compile(r"TRUE|FALSE|[0-9.,]+ ?%|[0-9]{1,2}[/.][0-9]{1,2}[/.][0-9]{2,4}( .*)?")
_FLOAT = re.compile(r"-?(?P<whole>[0-9]+)(?:[.,](?P<fraction>[0-9]+))?(?P<exponent>e[-+][0-9]+)?")
_SPREADSHEETS_DIGITS = 15
_WHOLE_NUMBER = re.compile(r"-?[0-9]+")


def judged(
    whole: TextFile, rows: TextFile, dialect: Dialect, options: CsvOptions, reach: int
) -> tuple[Dialect, str | None]:
    """The dialect, knowing whether to keep such rows, and a warning if that is a guess.

    `rows` is the `whole` file from its first row of data on.
    """
    if options.empty_rows:
        return replace(dialect, keeps_empty_rows=options.empty_rows == "keep"), None
    is_part = ANY_PART.fullmatch(rows.file.location.name)
    if is_part or dialect.literal or not options.header or len(dialect.names) < 2:
        return dialect, None
    dropping = replace(dialect, keeps_empty_rows=False)
    if dialect.is_decorated:
        return dropping, None
    found = _first_empty_row(rows, dialect, reach)
    is_exported = dialect.sep == ";" or whole.encoding != "utf-8" or whole.first > 0
    if found is None:
        is_seen = not rows.compression and rows.length <= max(reach, HEAD_BYTES)
        is_kept = is_seen or not (is_exported or _is_from_windows(whole))
        return dialect if is_kept else replace(dialect, keeps_empty_rows=None), None
    if _has_blank_line(rows, dialect):
        return dropping, None
    block, start = found
    subject = f"{block.where(start)}: rows of bare separators"
    is_from_windows, columns = _is_from_windows(whole), _columns(block, dialect)
    if not (is_from_windows or is_exported) or _is_by_a_program(columns):
        return dialect, (
            f"{subject} are kept as rows of nulls, which pandas and DuckDB write that way. If they are a "
            "spreadsheet's empty rows, give empty_rows='drop'; empty_rows='keep' silences this."
        )
    if is_from_windows and is_exported + _signs_of_a_spreadsheet(columns) >= 2:
        return dropping, (
            f"{subject} are left out, as a spreadsheet's empty rows. If they are rows of nulls, give "
            "empty_rows='keep'; empty_rows='drop' silences this."
        )
    raise undecided(block.where(start))


def undecided(where: str) -> DataError:
    return DataError(
        f"{where}: rows of bare separators could be a spreadsheet's empty rows (empty_rows='drop') or rows "
        "of nulls, as pandas and DuckDB write them (empty_rows='keep'). Give the option that is right."
    )


def _is_from_windows(file: TextFile) -> bool:
    return re.match(r"[^\n]*\r", file.head()[0]) is not None


def _has_blank_line(file: TextFile, dialect: Dialect) -> bool:
    """Whether one stands among the first rows, where no program leaves any."""
    records = list(itertools.islice(dialect.records(file.head()[0]), _FIRST_RECORDS))
    return any(len(record.fields) == 1 and not record.filled for record in records[:-1])


def _columns(block: Block, dialect: Dialect) -> list[set[str]]:
    """Each column's fields in the rows that are not empty."""
    records = itertools.islice(dialect.records(block.text()), _RECORDS_JUDGED)
    rows = [fields for *_, fields in records if any(fields) and len(fields) == len(dialect.names)]
    return list(map(set, zip(*rows, strict=True)))


def _is_spelled(spelling: re.Pattern[str], column: set[str]) -> bool:
    return any(column) and all(map(spelling.fullmatch, filter(None, column)))


def _is_by_a_program(columns: list[set[str]]) -> bool:
    """Beside nulls pandas writes 1 as `1.0`. And where every column has other nulls, some will coincide."""
    is_spelled_so = (_is_spelled(_PROGRAMS_SPELLING, each) or _has_raw_floats(each) for each in columns)
    return not any(map(all, columns)) or any(is_spelled_so)


def _has_raw_floats(column: set[str]) -> bool:
    """No cell format gives `1e-05`, more than 15 digits, or both `2.0` and `2.25`."""
    if not _is_spelled(_FLOAT, column):
        return False
    numbers = [each.groupdict("") for each in map(_FLOAT.fullmatch, column) if each]
    fractions = {each["fraction"] for each in numbers}
    digits = ((each["whole"] + each["fraction"]).strip("0") for each in numbers if each["fraction"])
    return (
        any(each["exponent"] for each in numbers)
        or any(len(each) > _SPREADSHEETS_DIGITS for each in digits)
        or ("0" in fractions and max(map(len, fractions)) > 1)
    )


def _signs_of_a_spreadsheet(columns: list[set[str]]) -> int:
    spellings = (_WHOLE_NUMBER, _SPREADSHEETS_SPELLING)
    return sum(any(_is_spelled(spelling, each) for each in columns) for spelling in spellings)


def _first_empty_row(file: TextFile, dialect: Dialect, reach: int) -> tuple[Block, int] | None:
    bare = dialect.sep.encode() * (len(dialect.names) - 1)
    # Far quicker than parsing, but it also matches inside quotes.
    candidate = re.compile(b"[\r\n]" + re.escape(bare) + b"[\r\n]")
    for _, block in Corpus([file]).blocks(reach, min(max(reach, HEAD_BYTES), BLOCK_BYTES)):
        if _may_have_line(block.content, bare) and candidate.search(b"\n" + block.content + b"\n"):
            for start, _, fields in dialect.records(block.text()):
                if len(fields) > 1 and not any(fields):
                    return block, start
    return None


def _may_have_line(text: bytes, start: bytes) -> bool:
    """False if no line starts so. Polars searches a long text several times faster than Python does."""
    sought = (b"\n" if b"\n" in text else b"\r") + start
    is_inside = sought in text if len(text) < HEAD_BYTES else pl.Series([text]).bin.contains(sought)[0]
    return is_inside or text.startswith(start)
