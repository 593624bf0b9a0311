"""Rows of bare separators: a program saves a row of nulls as `,,,`, and a spreadsheet its empty rows."""

from __future__ import annotations

import re
from dataclasses import replace

from ddf_core.io.csv_dialect import CsvOptions, Dialect
from ddf_core.io.manifest import ANY_PART
from ddf_core.io.text import Corpus
from ddf_core.io.text_files import BLOCK_BYTES, HEAD_BYTES, TextFile


def judged(file: TextFile, dialect: Dialect, options: CsvOptions, reach: int) -> tuple[Dialect, str | None]:
    """The dialect, knowing whether to keep such rows, and a warning if it drops them on a guess."""
    if options.empty_rows:
        return replace(dialect, keeps_empty_rows=options.empty_rows == "keep"), None
    is_part = ANY_PART.fullmatch(file.file.location.name)
    if (
        is_part
        or dialect.literal
        or not options.header
        or len(dialect.names) < 2
        or dialect.maker == "program"
    ):
        return dialect, None
    if dialect.maker == "person":
        return replace(dialect, keeps_empty_rows=False), None
    where = _first_empty_row(file, dialect, reach)
    return replace(dialect, keeps_empty_rows=where is None), where and (
        f"{where}: rows of bare separators are left out, as a spreadsheet's empty rows. If they are rows "
        "of nulls, give empty_rows='keep'; empty_rows='drop' silences this."
    )


def _first_empty_row(file: TextFile, dialect: Dialect, reach: int) -> str | None:
    bare = dialect.sep.encode() * (len(dialect.names) - 1)
    # Far quicker than parsing, but it also matches inside quotes.
    candidate = re.compile(b"\n" + re.escape(bare) + b"[\r\n]")
    for _, block in Corpus([file]).blocks(reach, min(max(reach, HEAD_BYTES), BLOCK_BYTES)):
        lines = block.content if b"\n" in block.content else block.content.replace(b"\r", b"\n")
        if candidate.search(b"\n" + lines + b"\n"):
            for start, _, fields in dialect.records(block.text()):
                if len(fields) > 1 and not any(fields):
                    return block.where(start)
    return None
