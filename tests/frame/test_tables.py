"""Tables on their way in and out, and plans of unusual shape."""

import datetime as dt
import functools
import operator

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ddf_core as ddf
from ddf_core import col


def test_pandas_missing_values_are_null_and_a_named_index_is_data():
    frame = pd.DataFrame(
        {
            "f": [1.0, np.nan],
            "s": ["a", None],
            "t": [pd.Timestamp("2020-01-01"), pd.NaT],
            "c": pd.Categorical(["x", None]),
        },
        index=pd.Index([7, 8], name="key"),
    )
    expected = {
        "key": [7, 8],
        "f": [1.0, None],
        "s": ["a", None],
        "t": [dt.datetime(2020, 1, 1), None],
        "c": ["x", None],
    }
    assert ddf.from_pandas(frame).to_dict() == expected


def test_an_unnamed_index_of_periods_is_not_lost():
    frame = pd.DataFrame({"a": [1]}, index=pd.period_range("2020-03", periods=1, freq="M"))
    assert ddf.from_pandas(frame).to_dict() == {"index": [dt.datetime(2020, 3, 1)], "a": [1]}


def test_a_frame_does_not_follow_later_changes_to_its_source():
    table, array = pd.DataFrame({"x": [1, 2]}), np.array([1, 2])
    frames = ddf.from_pandas(table), ddf.from_partitions([table]), ddf.from_dict({"x": array})
    table.loc[0, "x"] = array[0] = 99
    assert [frame.to_dict() for frame in frames] == [{"x": [1, 2]}] * 3


def test_extension_types_are_read_as_their_storage(tmp_path):
    table = pa.table({"id": pa.array([b"0123456789abcdef"], pa.uuid()), "doc": pa.array(["{}"], pa.json_())})
    pq.write_table(table, tmp_path / "t.parquet")
    for frame in (ddf.from_arrow(table), ddf.read.parquet(tmp_path / "t.parquet")):
        assert frame.to_arrow() == pa.table({"id": [b"0123456789abcdef"], "doc": ["{}"]})


def test_to_pandas_never_rounds_an_integer():
    assert ddf.from_dict({"x": [2**60 + 1, None]}).to_pandas()["x"][0] == 2**60 + 1


def test_parts_take_their_type_from_those_that_hold_values():
    parts = [pd.DataFrame({"x": []}), pd.DataFrame({"x": [np.nan]}), pl.DataFrame({"x": ["a"]})]
    assert ddf.from_partitions(parts).to_arrow() == pa.table({"x": [None, "a"]})


@pytest.mark.parametrize("name", ["*", "^a.*$", "", "a b", "index", "literal", "len"])
def test_any_text_is_a_column_name(name):
    frame = ddf.from_dict({name: [2, 1, 2], "ab": [5, 6, 7]}, partitions=2)
    grouped = frame.filter(col(name) > 0).group_by(name).agg(n=col("ab").sum())
    found = frame.distinct(name).join(grouped, on=name, strategy="hash").sort(name)
    assert found.to_dict() == {name: [1, 2], "ab": [6, 5], "n": [6, 12]}


@pytest.mark.parametrize(
    "values", [[2, 1, None, 2] * 9, [0.5, -1.0, None, 0.5] * 9, ["b", "a", None, "b"] * 9]
)
@pytest.mark.parametrize("name", ["*", "^a.*$", "^x$"])
def test_a_name_that_looks_like_a_pattern_acts_like_any_other(name, values, tiny, tmp_path):
    def results(key):
        folder, value = tmp_path / str(len(key)), col(key)
        ddf.from_dict({key: values, "ab": range(len(values))}, partitions=3).save.parquet(folder)
        frame = ddf.read.parquet(folder, partitions=3)
        some = frame.filter(col("ab") < 2).select(key)
        frames = [
            frame.filter(value == values[0]),
            frame.sort(key, descending=True).limit(20),
            frame.join(some, on=key),
            frame.join(some, on=key, how="anti", strategy="hash"),
            frame.subtract(frame.limit(3)),
            frame.group_by(key).agg(n=col("ab").median(), last=col("ab").last()),
            frame.agg(low=value.min(), kinds=value.n_unique(), at=col("ab").max_by(value)),
            frame.with_columns(total=col("ab").cum_sum().over(key), before=value.shift(), rank=value.rank()),
            frame.fillna(strategy="mode", subset=key),
        ]
        return [sorted(map(str, each.to_polars().rows())) for each in frames]

    assert results(name) == results("ordinary")


def test_rows_survive_when_no_column_is_needed():
    frame = ddf.from_dict({"x": [1, 2]})
    for rows in (frame, frame.repartition(2), frame.sort("x"), frame.distinct(), frame.limit(5)):
        assert (rows.count(), rows.select(one=1).to_dict()) == (2, {"one": [1, 1]})
    assert frame.cross_join(frame).count() == frame.union(frame).count() == 4


def test_a_plain_column_expression_stands_for_its_name():
    frame = ddf.from_dict({"a": [1, 1, None], "b": [1, 2, 3]})
    assert frame.dropna(col("a")).distinct(col("a")).drop(col("a")).to_dict() == {"b": [1]}


def test_names_may_come_as_an_index_or_an_array():
    frame = ddf.from_dict({"a": [1], "b": [2], "c": [3]})
    assert frame.select(pd.Index(["b", "a"])).drop(np.array(["a"])).to_dict() == {"b": [2]}


def test_two_thousand_chained_operators():
    frame = ddf.range(10, partitions=2)
    for step in range(1000):
        frame = frame.with_columns(id=col("id") + 1).filter(col("id") > step)
    assert frame.to_dict() == {"id": list(range(1000, 1010))}


def test_five_thousand_columns_and_an_expression_of_them_all():
    frame = ddf.from_arrow(pa.table({f"c{n}": [float(n), 1.0] for n in range(5000)}), partitions=2)
    total = functools.reduce(operator.add, map(col, frame.columns))
    assert frame.dropna().with_columns(total=total).sort("c0").to_dict()["total"] == [sum(range(5000)), 5000]


def test_a_reused_subexpression_is_computed_once():
    value = col("id") * 1.0
    for _ in range(60):
        value = value + value
    assert ddf.range(2).select(value).to_dict() == {"id": [0, 2.0**60]}


def test_a_column_without_a_name_beside_the_one_that_polars_would_give_it():
    columns = {"column_1": [1], "": [2]}
    assert ddf.from_arrow(pa.table(columns)).to_dict() == columns
