"""Values that enter from, and leave for, Python, NumPy and pandas unchanged."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ddf_core as ddf
from ddf_core import col

BIG, DAY, MOMENT = 2**60 + 1, dt.date(2020, 1, 1), dt.datetime(2020, 1, 1, 5)
ZONED = pa.timestamp("ns", "Asia/Tokyo")
NESTED = [
    pa.array([[BIG, None], None]),
    pa.array([[BIG, None]], pa.list_(pa.int64(), 2)),
    pa.array([{"a": BIG, "b": 0.5}, None]),
    pa.array([[{"a": BIG, "b": 0.5}]]),
    pa.array([[2**63 + 1, None]], pa.list_(pa.uint64())),
    pa.array([[1], None], pa.list_(ZONED)),
    pa.array([{"a": 1, "b": 1}], pa.struct({"a": pa.timestamp("ns"), "b": pa.duration("ns")})),
]
FLAT = [
    pa.array([2**63 + 1, None], pa.uint64()),
    pa.array([1, None], ZONED),
    pa.array([1000, None], pa.time64("ns")),
]


def frame(array):
    return ddf.from_arrow(pa.table({"x": array}))


def through(batch, array):
    return frame(array).select(ddf.udf(array.type, batch=batch)(lambda x: x)(col("x"))).to_arrow()["x"]


def from_objects(columns):
    return ddf.from_pandas(pd.DataFrame(columns, dtype=object))


@pytest.mark.parametrize("batch", [None, "numpy", "pandas"])
def test_an_identity_udf_changes_nothing(batch):
    for array in (*NESTED, *FLAT):
        assert through(batch, array).combine_chunks() == array


@pytest.mark.parametrize("array", NESTED, ids=lambda array: str(array.type))
def test_nested_values_are_collected_exactly(array):
    assert frame(array).to_pandas()["x"].tolist() == frame(array).to_dict()["x"] == array.to_pylist()


def test_the_nanoseconds_of_a_time_of_day_are_not_dropped():
    array = pa.array([1], pa.time64("ns"))
    for action in (frame(array).to_dict, frame(array).to_pandas, lambda: through("numpy", array)):
        with pytest.raises(ddf.DDFError, match="has nanoseconds"):
            action()


@pytest.mark.parametrize("make", [ddf.from_dict, from_objects])
def test_pandas_times_keep_their_nanoseconds(make):
    columns = {
        "moment": [MOMENT, pd.Timestamp(1), None],
        "span": [pd.Timedelta(-1), None, dt.timedelta(1)],
        "lists": [[pd.Timestamp(1, tz="Asia/Tokyo")], None, []],
    }
    assert make(columns).to_dict() == columns


@pytest.mark.parametrize("make", [ddf.from_dict, from_objects])
@pytest.mark.parametrize(
    "values",
    [
        [DAY, MOMENT],
        [MOMENT, MOMENT.replace(tzinfo=dt.UTC)],
        [DAY, 5],
        [[DAY], [MOMENT]],
        [{"a": DAY}, {"a": MOMENT}],
        [dt.time(1, tzinfo=dt.UTC)],
    ],
)
def test_times_that_one_type_would_change_are_refused(make, values):
    with pytest.raises(ddf.DataError, match="column 'x'"):
        make({"x": values})


def test_numpy_text_is_not_cut_at_a_zero():
    for values in (["a\0b", "c"], [b"a\0b", b"c"]):
        assert ddf.from_dict({"x": np.array(values)}).to_dict()["x"] == values


@pytest.mark.parametrize("dtype", ["period[M]", "category"])
def test_a_period_is_its_start(dtype):
    periods = pd.Series(pd.PeriodIndex(["2020-03", None], freq="M"), index=[5, 5]).astype(dtype)
    for made in (ddf.from_dict({"x": periods}), ddf.from_pandas(periods.to_frame("x"))):
        assert made.to_dict() == {"x": [dt.datetime(2020, 3, 1), None]}


def test_unusual_numbers_and_units_are_read():
    found = ddf.from_dict({"a": [2**63 + 1], "b": np.array([1], "timedelta64[10s]")}).to_dict()
    assert found == {"a": [2**63 + 1], "b": [dt.timedelta(seconds=10)]}


@pytest.mark.parametrize("wrap", [lambda each: each, lambda each: [each], lambda each: {"a": each}])
def test_map_columns_leave_as_arrow_gives_them(wrap, tmp_path):
    maps = pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int64()))
    array = pa.array(map(wrap, maps.to_pylist()), pa.array([wrap(maps[0])]).type)
    assert frame(array).to_dict()["x"] == array.to_pylist(maps_as_pydicts="strict")
    assert str(frame(array).to_pandas()["x"].tolist()) == str(array.to_pandas().tolist())
    count = ddf.udf(int, batch="numpy")(lambda values: list(map(len, values)))
    assert frame(maps).select(count(col("x"))).to_dict() == {"x": [1, 0]}
    with pytest.raises(ddf.PlanError, match="JSON cannot hold"):
        frame(array).save.json(tmp_path / "out")


@pytest.mark.parametrize("value", [DAY, MOMENT, MOMENT.time(), dt.timedelta(1)], ids=repr)
@pytest.mark.parametrize("wrap", [lambda each: each, lambda each: [each], lambda each: {"a": each, "b": 0.5}])
def test_nat_is_null(value, wrap):
    given, expected = ([wrap(value), wrap(missing)] for missing in (pd.NaT, None))
    assert ddf.from_dict({"x": given, "y": given[::-1]}).to_dict() == {"x": expected, "y": expected[::-1]}
    pick = ddf.udf(pa.array(expected).type)(lambda index: given[index])
    assert ddf.range(2).select(x=pick(col("id"))).to_dict() == {"x": expected}
