"""Choosing each column's type and notation from its text, and refusing to guess between two meanings."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl
import pyarrow as pa

from ddf_core.errors import DataError, PlanError, first_line, require_option
from ddf_core.io.text.notation import RIVALS, Moment, Notation, Number, notations, tidied, with_thousands
from ddf_core.types import Schema, TypeLike, parse_schema, parse_type, type_name

TEXT = Notation(pl.String())
_GUESSES = (
    pl.Int64(),
    pl.Float64(),
    pl.Boolean(),
    pl.Date(),
    *(pl.Datetime(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")),
)
_PHONE_NUMBER = r"\+[0-9]{7,}"
_IP_ADDRESS = r"^[0-9]{1,3}(\.[0-9]{3}){3}$"
_TOO_LONG_FOR_A_FLOAT = "[+\u2212-]?[0-9]{16,}"
_LONGEST_SHOWN = 60


@dataclass(frozen=True)
class Choice:
    """How a column is read, with what that means for the values that it was not chosen by."""

    notation: Notation
    rival: Notation | None = None
    """One that nothing has ruled out. Text to which it gives another meaning is refused."""
    may_group: bool = False
    """Whether the decimal mark is known, so that the other mark can only stand for thousands."""
    is_unseen: bool = False
    """Whether it is text only for want of values. One that looks like another type is then refused."""

    def read(self, text: pl.Series, where: Callable[[int], str]) -> pl.Series:
        """`where` gives the file and line of a row."""
        if self.is_unseen and (row := _first_typed(text)) is not None:
            raise unforeseen(where(row), text.name, text[row])
        values, row = read_exactly(self.notation, text)
        if row is not None and self.may_group:
            values, row = read_exactly(with_thousands(self.notation), text)
        if row is not None:
            raise misfit(where(row), text.name, text[row], self.notation.dtype, self._remedy(text[row]))
        rivals = [self.notation, self.rival] if self.rival else []
        if (value := first_in_dispute(text, rivals)) is not None:
            raise _ambiguous(where(text.to_list().index(value)), text.name, value, rivals)
        return values

    def _remedy(self, value: str) -> str:
        for mark in ".," if isinstance(self.notation, Number) else ():
            if read_exactly(with_thousands(self.notation, mark), pl.Series([value]))[1] is None:
                return " give the decimal mark in decimal=,"
        return " give its pattern in date_format=," * (self.notation.dtype in (pl.Date, pl.Datetime))


@dataclass(frozen=True)
class Conventions:
    """What the user said about how values are written."""

    decimal: str | None = None
    date_format: str | None = None

    def __post_init__(self) -> None:
        require_option("decimal", self.decimal, (".", ",", None))
        if self.date_format is None:
            return
        try:
            pl.Series([""]).str.to_datetime(self.date_format, strict=False)
        except (pl.exceptions.PolarsError, TypeError) as error:
            raise PlanError(f"date_format={self.date_format!r} is not usable: {first_line(error)}") from None

    def readings(self, text: pl.Series, declared: pl.DataType | None) -> list[Notation]:
        """The notation that all this text fits, and its rival if that fits too. None for lack of values."""
        if declared == pl.String:
            return [TEXT]
        values = tidied(text.alias("text").drop_nulls().unique(maintain_order=True)).drop_nulls()
        if values.is_empty():
            return []
        candidates = [
            each for dtype in ([declared] if declared else _GUESSES) for each in self._of(dtype, declared)
        ]
        # A notation that programs write goes before one that groups thousands, whatever its type.
        candidates.sort(key=lambda each: not isinstance(each, Number) or bool(each.grouping))
        first = next((each for each in candidates if each.fits(values)), None)
        if first is None and declared:
            return [min(candidates, key=lambda each: each.parse(values).null_count())]
        if first is None or _is_code(first, values):
            return [TEXT]
        if not first.convention:
            return [first]
        rivals = (each for each in candidates if each.convention == RIVALS[first.convention])
        rival = next((each for each in rivals if each.fits(values)), None)
        return [first, rival] if rival else [first]

    def _of(self, dtype: pl.DataType, declared: pl.DataType | None) -> list[Notation]:
        found = notations(dtype, declared is None, self.date_format)
        return [each for each in found if self.decimal is None or each.convention != RIVALS[self.decimal]]

    def settle(
        self,
        texts: Mapping[str, pl.Series],
        readings: Mapping[str, Sequence[Notation]],
        declared: Schema,
        locate: Callable[[str, str], str],
        point_is_usual: bool = True,
    ) -> dict[str, Choice]:
        """One notation for each column. Columns that can be read only one way speak for the others."""
        shown = _shown(readings)
        if self.date_format:
            shown -= {"day", "month"}
            shown.add("day" if re.search("%-?d.*%-?m", self.date_format) else "month")
        unseen = {name for name, found in readings.items() if not found and name not in declared}
        readings = {name: found or self._unseen(declared.get(name)) for name, found in readings.items()}
        trusted = trusted_columns(readings, point_is_usual)
        settled = {}
        for name, found in readings.items():
            agreed = found if len(found) == 1 else [each for each in found if each.convention in shown]
            if len(agreed) == 1:
                settled[name] = Choice(agreed[0], may_group=True, is_unseen=name in unseen)
            elif name in trusted:
                settled[name] = Choice(found[0])
            elif (value := first_in_dispute(texts[name], found)) is None:
                # Values such as 10 or 01/01 may be followed, beyond the samples, by some with two meanings.
                settled[name] = Choice(found[0], rival=with_thousands(found[1]))
            else:
                raise _ambiguous(locate(name, value), name, value, found)
        return settled

    def _unseen(self, declared: pl.DataType | None) -> list[Notation]:
        """The readings of a column that has shown no value."""
        if declared is not None and declared.is_numeric():
            return self.readings(pl.Series(["0"]), declared)
        if getattr(declared, "time_zone", None) and not self.date_format:
            return self.readings(pl.Series(["2000-01-01T00:00:00Z"]), declared)
        return [TEXT] if declared is None else self._of(declared, declared)[:1]


def _shown(readings: Mapping[str, Sequence[Notation]]) -> set[str | None]:
    return {found[0].convention for found in readings.values() if len(found) == 1}


def trusted_columns(readings: Mapping[str, Sequence[Notation]], point_is_usual: bool) -> set[str]:
    """The columns of plain numbers, if a point in them is for decimals even where it could group."""
    trusts_point = point_is_usual and _shown(readings) & {".", ","} != {","}
    return {
        name
        for name, found in readings.items()
        if trusts_point and found and getattr(found[0], "is_plain", False)
    }


def _first_typed(text: pl.Series) -> int | None:
    """The first row that is written as a number, a truth value or a date."""
    if text.null_count() == text.len():
        return None
    patterns = dict.fromkeys(
        each.pattern or "" for dtype in _GUESSES for each in notations(dtype, True, None)
    )
    is_typed = tidied(text).alias("text").str.contains(f"^(?:{'|'.join(patterns)})$")
    return is_typed.arg_max() if is_typed.any() else None


def _is_code(notation: Notation, values: pl.Series) -> bool:
    is_address = isinstance(notation, Number) and notation.guessed and values.str.contains(_IP_ADDRESS).all()
    return is_address or _first_code(notation, values) is not None


def _first_code(notation: Notation, text: pl.Series) -> int | None:
    """The first row whose text would lose digits or its plus sign as a number of a guessed type."""
    if not isinstance(notation, Number) or not notation.guessed:
        return None
    text = text.str.replace_all(f"[{notation.grouping}]", "") if notation.grouping else text
    pattern = _PHONE_NUMBER + (f"|{_TOO_LONG_FOR_A_FLOAT}" if notation.dtype.is_float() else "")
    codes = text.str.contains(rf"^\s*(?:{pattern})\s*$")
    return codes.arg_max() if codes.any() else None


def read_exactly(notation: Notation, text: pl.Series) -> tuple[pl.Series, int | None]:
    """The values, and a row whose text is no value, or would not survive as one."""
    values, row = notation.read(text)
    if row is None and isinstance(notation, Number) and notation.guessed and may_be_code(values, True):
        row = _first_code(notation, text.alias("text"))
    return values, row


def may_be_code(numbers: pl.Series, has_plus: bool) -> bool:
    """Whether the text that these were parsed from could hold a code."""
    least = 10**6 if has_plus else 10**15 if numbers.dtype.is_float() else None
    return least is not None and not numbers.alias("numbers").is_between(-least, least, "none").all()


def first_in_dispute(text: pl.Series, rivals: Sequence[Notation]) -> str | None:
    """The first value to which two readings give different meanings."""
    text = text.alias("text")
    if len(rivals) < 2 or (isinstance(rivals[0], Number) and not text.str.contains("[.,]").any()):
        return None
    one, other = (each.read(text)[0] for each in rivals)
    differing = text.filter(one != other)
    return differing[0] if differing.len() else None


def _ambiguous(where: str, name: str, value: str, rivals: Sequence[Notation]) -> DataError:
    meanings = (
        f"{each.read(pl.Series([value]))[0][0]} ("
        + (f"date_format={each.forms[-1]!r}" if isinstance(each, Moment) else f"decimal={each.convention!r}")
        + ")"
        for each in rivals
    )
    return DataError(
        f"{where}, column {name!r}: {value!r} could be {' or '.join(meanings)}. Give the option that is "
        f"right, or keep the text with schema={{{name!r}: 'string'}}."
    )


def misfit(where: str, name: str, value: object, dtype: pl.DataType, remedy: str = "") -> DataError:
    """The error for a value that its column's type cannot hold."""
    is_fraction = dtype.is_integer() and re.fullmatch(r" *[+-]?[0-9]*[.,][0-9]+ *", str(value))
    return DataError(
        f"{where}, column {name!r}: {shortened(value)} does not fit the column's type, {type_name(dtype)}. "
        f"Correct the value,{remedy} or give a type that holds it, as in "
        f"schema={{{name!r}: {'float64' if is_fraction else 'string'!r}}}."
    )


def unforeseen(where: str, name: str, value: str) -> DataError:
    return DataError(
        f"{where}, column {name!r}: {shortened(value)} may not be text, but its place was empty in the "
        f"samples that the types were taken from. Give its type, as in schema={{{name!r}: 'string'}}."
    )


def shortened(value: object) -> str:
    text = repr(value)
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."


def declared_types(schema: TypeLike, names: Sequence[str]) -> Schema:
    """A reader's `schema=`: the types of some columns, or one type for all of `names`."""
    if schema is None:
        return {}
    if isinstance(schema, Mapping | pa.Schema):
        return parse_schema(schema)
    return dict.fromkeys(names, parse_type(schema))
