import datetime as dt

import numpy as np
import pyarrow as pa
import pytest

import ddf_core as ddf
from ddf_core.testing.data import random_table
from ddf_core.testing.oracle import assert_same, sql

TEXTS = ["", " a b ", "a,b,,c", "héllo wörld", "bus 42, tram 7", "ABC", "-12", "日本語", "$1.", None]


@pytest.fixture(scope="session")
def table():
    rng, rows = np.random.default_rng(0), 120

    def drawn(choices, dtype):
        return pa.array([choices[index] for index in rng.integers(len(choices), size=rows)], dtype)

    # Around 1970, leap days and changes of the clocks.
    starts = [
        dt.datetime(1969, 12, 30),
        dt.datetime(2020, 2, 28),
        dt.datetime(2021, 3, 27),
        dt.datetime(2021, 10, 30),
    ]
    moments = [
        start + dt.timedelta(microseconds=int(n)) for start in starts for n in rng.integers(3e11, size=30)
    ]
    more = {
        "text": drawn(TEXTS, pa.string()),
        "moment": drawn([*moments, None], pa.timestamp("us")),
        "items": drawn([[], [None], [3, 1, 3], [2, None, -5], [7], None], pa.list_(pa.int32())),
        "pair": drawn([[1.5, -2.0], [0.0, float("nan")], [None, 4.0], None], pa.list_(pa.float64(), 2)),
        "place": drawn(
            [{"x": 1, "y": "a"}, {"x": None, "y": "b"}, None], pa.struct({"x": pa.int64(), "y": pa.string()})
        ),
    }
    common = random_table(rng, rows)
    return pa.table(dict(zip(common.column_names, common.columns, strict=True)) | more)


@pytest.fixture(scope="session")
def agrees(table):
    """Checks an expression against DuckDB, on batches of no, one and many rows."""
    frame = ddf.from_partitions([table.slice(0, 0), table.slice(0, 9), table.slice(9, 1), table.slice(10)])

    def check(expression, query):
        result = frame.select(result=expression)
        assert_same(result, sql(f"select {query} as result from t order by rowid", t=table), ordered=True)
        return result.schema.field("result").type

    return check


@pytest.fixture(scope="session")
def computed():
    """An expression's values for these columns."""

    def compute(expression, **columns):
        return ddf.from_dict(columns).with_columns(result=expression).to_dict()["result"]

    return compute
