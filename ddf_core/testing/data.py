"""Awkward inputs for the kit: nulls, NaN, signed zeros, and uneven splits."""

from __future__ import annotations

import datetime as dt
import decimal
import itertools
from typing import Any

import numpy as np
import pyarrow as pa

from ddf_core.frame import DDF
from ddf_core.frame.sources import from_partitions

_WORDS = ["", "a", "A", "b", "é", "ab", "a long text that is stored out of line", "日本"]
_FLOATS = [0.0, -0.0, 1.5, -2.25, 1e300, float("nan"), float("inf"), -float("inf")]


def random_table(rng: np.random.Generator, rows: int = 200) -> pa.Table:
    """Columns of each common type. A tenth of the values are null, and so are the first few whole rows."""

    def values(choices: list[Any], dtype: pa.DataType) -> pa.Array:
        nulls = (rng.random(rows) < 0.1) | (np.arange(rows) < rows // 40)
        return pa.array(
            [choices[index] for index in rng.integers(len(choices), size=rows)], dtype, mask=nulls
        )

    return pa.table(
        {
            "key": values(list(range(-3, 12)), pa.int32()),
            "word": values(_WORDS, pa.string()),
            "odd": values(_FLOATS, pa.float64()),
            "number": values(rng.integers(-(10**9), 10**9, 4 * rows + 1).tolist(), pa.int64()),
            "real": values(rng.normal(5, 3, 4 * rows + 1).tolist(), pa.float64()),
            "flag": values([True, False], pa.bool_()),
            "day": values([dt.date(1969, 12, 20) + dt.timedelta(n) for n in range(30)], pa.date32()),
            "price": values(
                [decimal.Decimal(n).scaleb(-2) for n in range(-300, 900, 35)], pa.decimal128(9, 2)
            ),
        }
    )


def random_split(table: pa.Table, rng: np.random.Generator) -> DDF:
    """The table in uneven partitions. One is empty; of `random_table`, the first is all null."""
    first = table.num_rows // 40
    cuts = rng.integers(first, table.num_rows + 1, 2).tolist()
    edges = sorted([0, first, *cuts, cuts[0], table.num_rows])
    return from_partitions([table.slice(start, stop - start) for start, stop in itertools.pairwise(edges)])


def parts(*partitions: list[Any], names: str = "x", dtype: pa.DataType | None = None) -> DDF:
    """A frame from a list of rows for each partition. Rows are tuples if `names` has several words."""
    columns = names.split()
    rows = [row if len(columns) > 1 else (row,) for partition in partitions for row in partition]
    table = pa.table(
        {name: pa.array([row[index] for row in rows], dtype) for index, name in enumerate(columns)}
    )
    edges = [0, *itertools.accumulate(map(len, partitions))]
    return from_partitions([table.slice(start, stop - start) for start, stop in itertools.pairwise(edges)])
