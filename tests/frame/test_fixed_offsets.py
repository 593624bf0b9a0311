"""Timestamps whose zone is an offset of no whole hours, as pandas makes of text from India."""

import datetime as dt

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ddf_core as ddf
from ddf_core import col

INDIA = dt.datetime.fromisoformat("2020-01-01T00:00+05:30")
ZONED = pa.timestamp("us", "+05:30")


@pytest.mark.parametrize(
    "array",
    [
        pa.array([INDIA, None]),
        pa.array([INDIA], pa.timestamp("s", "-03:30")),
        pa.array([[INDIA], None], pa.large_list(ZONED)),
        pa.array([[INDIA]], pa.list_(ZONED, 1)),
        pa.array([{"a": 1, "b": [INDIA]}]),
    ],
    ids=lambda array: str(array.type),
)
def test_every_source_keeps_the_instants(array, tmp_path):
    table = pa.table({"x": array})
    pq.write_table(table, tmp_path / "t.parquet")
    with pa.ipc.new_file(tmp_path / "t.arrow", table.schema) as writer:
        writer.write_table(table)
    for frame in (
        ddf.from_arrow(table),
        ddf.from_dict(table.to_pydict()),
        ddf.read.parquet(tmp_path / "t.parquet"),
        ddf.read.arrow(tmp_path / "t.arrow"),
    ):
        assert frame.to_dict() == table.to_pydict()


@pytest.mark.parametrize("offset", ["+02:00", "+04:30", "+05:30", "+05:45", "+06:30", "+09:30"])
def test_the_wall_clock_stays(offset, tmp_path):
    moments = pd.to_datetime([f"{day}T07:10{offset}" for day in ("1990-01-01", "2020-01-01", "2020-07-01")])
    table = pd.DataFrame({"x": moments})
    table.to_parquet(tmp_path / "t.parquet")
    for frame in (ddf.from_pandas(table), ddf.read.parquet(tmp_path / "t.parquet")):
        clocks = frame.filter(col("x") >= moments[0]).select(col("x").dt.time())
        assert clocks.to_dict() == {"x": list(moments.time)}


def test_a_udf_may_return_one():
    moment = ddf.udf(pa.timestamp("us", "Asia/Tokyo"))(lambda _: INDIA)
    assert ddf.range(1).select(x=moment(col("id"))).to_dict() == {"x": [INDIA]}


def test_a_declared_one_is_refused_since_text_would_be_read_on_another_clock(tmp_path):
    (tmp_path / "t.csv").write_text("x\n2020-01-01 00:00\n")
    with pytest.raises(ddf.PlanError, match="Name the zone"):
        ddf.read.csv(tmp_path / "t.csv", schema=pa.schema({"x": ZONED}))
    with pytest.raises(ddf.PlanError, match="Name the zone"):
        ddf.from_dict({"x": ["2020-01-01 00:00"]}).select(col("x").cast(ZONED))
