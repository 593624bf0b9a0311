"""Conditions that readers test themselves, over files that differ in size, columns and folder."""

import datetime as dt
import decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

import ddf_core as ddf
from ddf_core import col
from ddf_core.testing.data import random_table
from ddf_core.testing.oracle import assert_same, sql

CONDITIONS = {
    "key > 3 and word in ('a', 'é')": (col("key") > 3) & col("word").is_in(["a", "é"]),
    "odd > 1e301": col("odd") > 1e301,
    "price < 2.5 or day > '1970-01-10'": (col("price") < decimal.Decimal("2.5"))
    | (col("day") > dt.date(1970, 1, 10)),
    "flag is null and word not like '%a%'": col("flag").is_null() & ~col("word").str.contains("a"),
    "shard = 1 and key < 5": (col("shard") == 1) & (col("key") < 5),
    "shard = 0 or key = 2": (col("shard") == 0) | (col("key") == 2),
}


@pytest.mark.parametrize("form", ["parquet", "arrow"])
def test_a_reader_keeps_just_the_rows_that_pass(session, rng, tmp_path, form):
    tables = []
    for number in range(8):
        table = random_table(rng, 60)
        if number == 2:
            table = table.drop_columns("flag").set_column(0, "key", table["key"].cast(pa.int64()))
        path = tmp_path / f"shard={number // 4}" / str(number)
        path.parent.mkdir(exist_ok=True)
        if form == "parquet":
            pq.write_table(table, path, row_group_size=25)
        else:
            feather.write_feather(table, path, chunksize=25)
        tables.append(table.append_column("shard", pa.array([number // 4] * 60)))
    whole = pa.concat_tables(tables, promote_options="permissive")
    frame = getattr(ddf.read, form)(tmp_path, partitions=3)
    for text, condition in CONDITIONS.items():
        expected = sql(f"select number, shard from t where {text}", t=whole)
        assert_same(frame.filter(condition).select("number", "shard"), expected, ordered=True)
        assert frame.filter(condition).count() == expected.num_rows
