"""The rows of a CSV file as a regular expression. A block that matches is a plain grid of known types."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import polars as pl

from ddf_core.io.csv.dialect import Dialect
from ddf_core.io.text.grammar import EXPONENT, SHORT_INTEGER, exactly
from ddf_core.io.text.notation import ISO_DATE, Moment, Notation, Number

# Past this many characters, a few hundred columns, the matcher is no quicker than the parser.
_LONGEST_PATTERN = 40_000
_SEPARATORS = ",;\t|"
_USUAL_NULLS = r"NA|N/A|null|NULL|\\N"
_INTEGER = r"-?(?:0|[1-9]\d{0,17}|[1-8]\d{18})"
_DAY = r"(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
_LEAP_YEAR = r"[12]\d(?:0[48]|[2468][048]|[13579][26])|2000"
_DATE = rf"(?:[12]\d\d\d-(?:{_DAY})|(?:{_LEAP_YEAR})-02-29)"
_CLOCK = r"[T ](?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6})?"


def value_pattern(notation: Notation, sep: str) -> str | None:
    """Some spellings that a guessed notation surely reads, and that are no codes. None if none are known."""
    if isinstance(notation, Number):
        if notation.grouping or (notation.dtype.is_float() and notation.convention == sep):
            return None
        fraction = rf"(?:[{notation.convention}]\d*)?"
        return _INTEGER if notation.dtype.is_integer() else SHORT_INTEGER + fraction + EXPONENT
    if isinstance(notation, Moment) and notation.pattern and notation.forms[-1] == ISO_DATE:
        return {pl.Date(): _DATE, pl.Datetime("us"): _DATE + _CLOCK}.get(notation.dtype)
    return "true|false|True|False|TRUE|FALSE" if notation.dtype == pl.Boolean else None


def rows_pattern(dialect: Dialect, values: Mapping[str, str]) -> str | None:
    """`values` has the patterns of the columns that are not free text; an empty one allows only nulls."""
    if dialect.padded or len(dialect.names) < 2 or dialect.sep not in _SEPARATORS:
        return None
    if dialect.quote not in ('"', None):
        return None
    fields = (_field(dialect, values.get(name)) for name in dialect.names)
    pattern = rf"(?:{exactly(dialect.sep).join(fields)}(?:\r?\n|\z))*"
    return pattern if len(pattern) <= _LONGEST_PATTERN else None


def _field(dialect: Dialect, value: str | None) -> str:
    quote, escape = dialect.quote or "", r"\\" * dialect.backslashes
    forms: Sequence[str]
    if value is None:
        forms = [rf"[^{exactly(dialect.sep)}{quote}{escape}\r\n]*", f'"(?:[^"{escape}]|"")*"']
    else:
        forms = [f"{value}|{_USUAL_NULLS}|", f'"(?:{value}|)"']
    return f"(?:{'|'.join(forms if quote else forms[:1])})"
