"""Rows of bare separators: a program saves a row of nulls as `,,,`, and a spreadsheet its empty rows."""

from __future__ import annotations

import itertools
import re
from dataclasses import replace

import polars as pl

from ddf_core.io.csv_dialect import CsvOptions, Dialect
from ddf_core.io.manifest import ANY_PART
from ddf_core.io.text import Corpus
from ddf_core.io.text_files import BLOCK_BYTES, HEAD_BYTES, Block, TextFile

_RECORDS_JUDGED = 10_000


def judged(file: TextFile, dialect: Dialect, options: CsvOptions, reach: int) -> tuple[Dialect, str | None]:
    """The dialect, knowing whether to keep such rows, and a warning if that is a guess."""
    if options.empty_rows:
        return replace(dialect, keeps_empty_rows=options.empty_rows == "keep"), None
    is_part = ANY_PART.fullmatch(file.file.location.name)
    if is_part or dialect.literal or not options.header or len(dialect.names) < 2:
        return dialect, None
    if dialect.is_decorated:
        return replace(dialect, keeps_empty_rows=False), None
    found = _first_empty_row(file, dialect, reach)
    if found is None:
        return dialect, None
    block, start = found
    if _is_any_column_complete(block, dialect):
        return replace(dialect, keeps_empty_rows=False), (
            f"{block.where(start)}: rows of bare separators are left out, as a spreadsheet's empty rows. If "
            "they are rows of nulls, give empty_rows='keep'; empty_rows='drop' silences this."
        )
    return dialect, (
        f"{block.where(start)}: rows of bare separators are kept as rows of nulls, since every column has "
        "other nulls. If they are only gaps, give empty_rows='drop'; empty_rows='keep' silences this."
    )


def _is_any_column_complete(block: Block, dialect: Dialect) -> bool:
    """Whether some column has a value in every other row, so that it is unlikely to be null in these."""
    records = itertools.islice(dialect.records(block.text()), _RECORDS_JUDGED)
    rows = [fields for *_, fields in records if any(fields) and len(fields) == len(dialect.names)]
    return not rows or any(map(all, zip(*rows, strict=True)))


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
