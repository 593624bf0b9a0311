"""What a UDF may return, and that none of it is misread."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ddf_core as ddf
from ddf_core import col, udf
from ddf_core.runtime.settings import Tuning

PAIR = pa.struct({"a": pa.int64(), "b": pa.string()})


def applied(dtype, function, values, batch=None):
    return ddf.from_dict({"x": values}).select(udf(dtype, batch=batch)(function)(col("x"))).to_dict()["x"]


@pytest.mark.parametrize(
    ("dtype", "returned", "expected"),
    [
        (PAIR, {"b": "x", "a": 1}, {"a": 1, "b": "x"}),
        (PAIR, {"a": 1}, {"a": 1, "b": None}),
        (PAIR, (1, "x"), {"a": 1, "b": "x"}),
        (pa.list_(PAIR), [{"b": "x"}], [{"a": None, "b": "x"}]),
        (list[int], [], []),
        ("list<item: string>", ["a"], ["a"]),
        ("decimal(9, 2)", Decimal("0.5"), Decimal("0.50")),
        (
            "timestamp[us, tz=UTC]",
            dt.datetime(2020, 1, 1, tzinfo=dt.UTC),
            dt.datetime(2020, 1, 1, tzinfo=dt.UTC),
        ),
        (int, 2.0, 2),
    ],
)
def test_a_value_takes_the_declared_type(dtype, returned, expected):
    assert applied(dtype, lambda _: returned, [0, None]) == [expected, None]


def test_a_pandas_result_is_aligned_by_its_index():
    assert applied(int, lambda values: values.sort_values() * 2, [3, 1, 2], "pandas") == [6, 2, 4]


@pytest.mark.parametrize("batch", ["numpy", "pandas", "arrow"])
def test_large_integers_beside_nulls_are_not_rounded(batch):
    assert applied(int, lambda values: values, [2**60 + 1, None], batch) == [2**60 + 1, None]


@pytest.mark.parametrize(("returned", "message"), [("abc", "not a column"), (["a"], "returned 1")])
def test_a_batch_result_must_be_a_column_of_the_same_length(returned, message):
    with pytest.raises(ddf.TaskError, match=message):
        applied(str, lambda _: returned, [1, 2, 3], "numpy")


@pytest.mark.parametrize(
    "look_up",
    [
        lambda names, ids: names.loc[ids],
        lambda names, ids: names.reindex(ids),
        lambda names, ids: names.iloc[ids.to_numpy()],
        lambda names, ids: ids.sort_values().map(names),
    ],
)
def test_the_index_of_a_look_up_table_does_not_reorder_the_rows(look_up):
    names = pd.Series(["zero", "one", "two"])
    assert applied(str, lambda ids: look_up(names, ids), [2, 0, 1], "pandas") == ["two", "zero", "one"]


@pytest.mark.parametrize(
    ("dtype", "results"),
    [
        ("date32", [dt.date(2020, 1, 1), dt.datetime(2020, 1, 1, 5)]),
        ("date32", [dt.date(2020, 1, 1), -1]),
        ("timestamp[us]", [dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 1, tzinfo=dt.UTC)]),
        (pa.struct({"whole": pa.int64(), "real": pa.float64()}), [None, {"whole": 1.5, "real": 1.5}]),
        ("list<int64>", [[], [None, 1.5]]),
    ],
)
def test_no_value_is_changed_to_fit_its_neighbours(dtype, results):
    with pytest.raises(ddf.DDFError, match="must return"):
        applied(dtype, lambda row: results[row], [0, 1])


def test_a_date_among_datetimes_is_midnight():
    results = [dt.date(2020, 1, 1), None, dt.datetime(2020, 1, 1, 5)]
    found = applied("timestamp[us]", lambda row: results[row], [0, 1, 2])
    assert found == [dt.datetime(2020, 1, 1), None, results[2]]


@pytest.mark.parametrize("wrapped", [set, pd.Series.to_frame])
def test_a_set_or_a_table_is_no_column(wrapped):
    with pytest.raises(ddf.DDFError, match="not a column"):
        applied(int, wrapped, [1, 2], "pandas")


def test_a_function_may_reuse_its_output_array():
    out = np.zeros(1, dtype=np.int64)
    doubled = udf(int, batch="numpy")(lambda values: np.multiply(values, 2, out=out))
    with ddf.Session("local") as session:
        session.tuning = Tuning(batch_rows=1)
        assert ddf.range(3, partitions=1).select(doubled(col("id"))).to_dict()["id"] == [0, 2, 4]
