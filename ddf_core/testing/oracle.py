"""Comparing frames with DuckDB's answers."""

from __future__ import annotations

import decimal
import functools
import math
from typing import Any

import duckdb
import pyarrow as pa

from ddf_core.frame import DDF


@functools.cache
def _database() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"threads": 1})
    database.execute("set global TimeZone = 'UTC'")
    return database


def sql(query: str, **tables: pa.Table) -> pa.Table:
    """DuckDB's answer. Each table has a hidden column `rowid`, its rows' positions."""
    with _database().cursor() as cursor:
        for name, table in tables.items():
            cursor.register("given", table)
            cursor.execute(f"create temp table {name} as from given")
        return cursor.sql(query).to_arrow_table()


def assert_same(frame: DDF, expected: pa.Table | dict[str, list[Any]], *, ordered: bool = False) -> None:
    """The frame has the expected names and values, floats up to rounding, and the schema that it declared."""
    found = frame.to_arrow()
    assert found.schema == frame.schema
    columns = expected if isinstance(expected, dict) else expected.to_pydict()
    assert found.column_names == list(columns)
    mine, theirs = (list(zip(*each.values(), strict=True)) for each in (found.to_pydict(), columns))
    assert len(mine) == len(theirs)
    if not ordered:
        mine, theirs = sorted(mine, key=_sort_key), sorted(theirs, key=_sort_key)
    for position, (row, expected_row) in enumerate(zip(mine, theirs, strict=True)):
        assert _is_same(row, expected_row), f"row {position} is {row}, not {expected_row}"


def _sort_key(value: Any) -> tuple[Any, ...]:
    if isinstance(value, list | tuple | dict):
        return (0, [_sort_key(item) for item in (value.values() if isinstance(value, dict) else value)])
    if value is None or value != value:
        return (2,) if value is None else (1,)
    return (0, float(f"{value:.7g}") if isinstance(value, float) else value)


def _is_same(found: Any, expected: Any) -> bool:
    if isinstance(found, dict) and isinstance(expected, dict):
        return _is_same(list(found.items()), list(expected.items()))
    if isinstance(found, list | tuple) and isinstance(expected, list | tuple):
        return len(found) == len(expected) and all(map(_is_same, found, expected))
    if isinstance(found, float) and isinstance(expected, float | int | decimal.Decimal):
        both_nan = math.isnan(found) and math.isnan(expected)
        return both_nan or math.isclose(found, expected, rel_tol=1e-9, abs_tol=1e-12)
    return bool(found == expected)
