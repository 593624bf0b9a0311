"""Every type of column goes unchanged through the operators that only move it."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ddf_core as ddf
from ddf_core import col, when

MAP = pa.map_(pa.string(), pa.int64())
PAIRS = {
    pa.int8(): [-128, 127],
    pa.uint64(): [0, 2**64 - 1],
    pa.float32(): [1.5, float("inf")],
    pa.decimal128(38, 2): [Decimal("-1.25"), Decimal(10**30)],
    pa.bool_(): [True, False],
    pa.string(): ["", "a text too long to be held inline"],
    pa.binary(): [b"", b"\xff\0"],
    pa.date32(): [-400, 19_000],
    pa.time64("ns"): [dt.time(0), dt.time(23, 59, 59, 5)],
    pa.timestamp("ms"): [-1, 10**12],
    pa.timestamp("us", "Europe/Paris"): [-1, 10**15],
    pa.duration("us"): [-1, 10**12],
    pa.list_(pa.string()): [[], ["a", None]],
    pa.list_(pa.float64(), 2): [[1, 2], [None, 3]],
    pa.struct({"a": pa.int64(), "b": pa.string()}): [{"a": 1, "b": "x"}, {"a": None, "b": None}],
    MAP: [[], [("a", 1), ("b", None)]],
    pa.list_(MAP): [[[("a", 1)]], [None]],
    pa.struct({"m": MAP}): [{"m": [("a", 1)]}, {"m": None}],
    pa.null(): [None, None],
}
ROWS = range(12)
i, x = col("i"), col("x")
# Each operator, and the input's row that each of its rows has `x` from.
MOVES = {
    "cache": (lambda f: f.cache(), ROWS),
    "filter": (lambda f: f.filter(i % 2 == 1), ROWS[1::2]),
    "nothing": (lambda f: f.filter(i < 0), []),
    "sort": (lambda f: f.sort("i", descending=True), ROWS[::-1]),
    "top": (lambda f: f.sort("i", descending=True).limit(2), [11, 10]),
    "union": (lambda f: f.union(f).repartition(5), [*ROWS, *ROWS]),
    "join": (lambda f: f.select("i").join(f.filter(i > 0), "i", how="left").sort("i"), [None, *ROWS[1:]]),
    "group": (lambda f: f.group_by(k=i // 4).agg(x=x.last()).sort("k"), [3, 7, 11]),
    "shift": (lambda f: f.select(x.shift().over(i % 2)), [None, None, *ROWS[:-2]]),
    "broadcast": (lambda f: f.select("i", x.first()), [0] * 12),
    "when": (lambda f: f.select(x=when(i < 2).then(x)), [0, 1, *[None] * 10]),
    "function": (lambda f: f.map_partitions(lambda part: part, f.schema, format="arrow"), ROWS),
}


@pytest.mark.parametrize("source", ["memory", "parquet"])
@pytest.mark.parametrize("dtype", PAIRS, ids=str)
def test_moving_changes_no_value(tmp_path, dtype, source):
    table = pa.table({"i": ROWS, "x": pa.array([*PAIRS[dtype], None] * 4, dtype)})
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=4)
    frame = ddf.from_arrow(table, partitions=3) if source == "memory" else ddf.read.parquet(tmp_path)
    values = table["x"].to_pylist()
    for name, (move, rows) in MOVES.items():
        expected = [None if row is None else values[row] for row in rows]
        assert move(frame).to_arrow()["x"].to_pylist() == expected, name
    assert [value for batch in frame.iter_batches() for value in batch["x"].to_pylist()] == values
    nulls = [value is None for value in values]
    assert [value is None for value in frame.to_dict()["x"]] == nulls
    assert frame.to_pandas()["x"].isna().tolist() == nulls
    frame.show()
