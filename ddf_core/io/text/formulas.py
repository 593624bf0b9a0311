"""Keeping a spreadsheet from running saved text: an apostrophe goes before it, and comes off on reading.

Text that has apostrophes there already gets one more, so that taking one off always restores it.
"""

from __future__ import annotations

import polars as pl

# After + - or @, only a function call, a command or a calculation counts, so `-5` and `@ann` are left.
_FORMULA = r"\s*(?:=.|[-+@](?:.*[A-Za-z][\w.]*\(|.*\|.*!|[A-Z]+\d+[+*/^&]\w|[\d.]+[+*/^&]\w))"
_TO_ESCAPE = f"(?s)^('*{_FORMULA})"
_ESCAPED = f"(?s)^'('*{_FORMULA})"


def escaped(text: pl.Series) -> pl.Series:
    return text.str.replace(_TO_ESCAPE, "'$1") if text.str.contains(_TO_ESCAPE).any() else text


def unescaped(text: pl.Series) -> pl.Series:
    return text.str.replace(_ESCAPED, "$1") if text.str.starts_with("'").any() else text


def unescaped_name(name: str) -> str:
    return str(unescaped(pl.Series([name]))[0]) if name.startswith("'") else name
