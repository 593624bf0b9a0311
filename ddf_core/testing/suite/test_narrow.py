"""Operators that need no shuffle, and those that go by position."""

import pyarrow as pa
import pytest

import ddf_core as ddf
from ddf_core import col, lit, udf, when
from ddf_core.testing.data import parts, random_split, random_table
from ddf_core.testing.oracle import assert_same, sql


def test_a_chain_of_narrow_operators_is_one_stage(strategy, rng):
    table = random_table(rng)
    frame = (
        random_split(table, rng)
        .drop("odd")
        .with_columns(twice=col("number") * 2, size=when(col("key") > 5).then("big").otherwise(col("word")))
        .filter((col("real") > 3) | col("flag"))
        .dropna(["key", "day"])
        .rename({"key": "k"})
        .cast({"k": "string"})
        .replace({"a": "x", "b": None}, subset="word")
        .select("k", "word", "twice", "size", cost=col("price") * col("price"), one=lit(1))
    )
    query = """
        select key::text k, case word when 'a' then 'x' when 'b' then null else word end word,
            number * 2 twice, case when key > 5 then 'big' else t.word end size,
            price * price as cost, 1 one
        from t where (real > 3 or flag) and key is not null and day is not null order by rowid"""
    assert_same(frame, sql(query, t=table), ordered=True)
    assert strategy.last_run.stages == 1


def test_limit_union_and_row_index_keep_the_order(strategy, rng):
    table = random_table(rng)
    frame = random_split(table, rng).select("key", "word")
    found = frame.filter(col("key") > 0).limit(70).union(frame.limit(9)).with_row_index("n")
    query = """
        select row_number() over (order by side, r) - 1 n, key, word from (
            (select 0 side, rowid r, * from t where key > 0 order by r limit 70)
            union all (select 1, rowid r, * from t order by r limit 9)) order by n"""
    assert_same(found, sql(query, t=table), ordered=True)


@pytest.mark.parametrize("count", [1, 7])
def test_repartition_is_even_and_keeps_the_order(strategy, rng, count):
    table = random_table(rng)
    frame = random_split(table, rng).filter(col("flag")).repartition(count)
    sizes = frame.partition_sizes()
    assert len(sizes) == count
    assert max(sizes) - min(sizes) <= 1
    assert_same(frame, sql("from t where flag order by rowid", t=table), ordered=True)


def test_repartition_twice_loses_and_repeats_nothing(strategy):
    assert_same(
        ddf.range(12, partitions=2).repartition(5).repartition(3), {"id": list(range(12))}, ordered=True
    )


def test_head_of_a_filter(session):
    assert_same(parts([1, 2], [3, 4], [5, 6]).filter(col("x") > 3).limit(2), {"x": [4, 5]}, ordered=True)


def test_a_filter_stays_after_a_limit(session):
    assert_same(parts([10, 20], [30, 40]).limit(2).filter(col("x") >= 20), {"x": [20]})


def test_a_limit_reads_only_the_partitions_that_it_needs(session):
    assert ddf.range(10**6, partitions=100).filter(col("id") % 2 == 1).limit(2).to_dict() == {"id": [1, 3]}
    assert session.last_run.tasks == 1


def test_the_row_index_of_an_unordered_frame_ignores_the_split(strategy, rng):
    table = random_table(rng)
    frame = random_split(table, rng).select("word", "key").distinct().with_row_index("n")
    query = "select row_number() over (order by word, key) - 1 n, * from (select distinct word, key from t)"
    assert_same(frame, sql(query, t=table))


@pytest.mark.parametrize("batch", [None, "pandas", "arrow", "numpy"])
def test_udfs(session, rng, batch):
    table = random_table(rng)

    @udf("int64", batch=batch)
    def total(a, b):
        if batch == "arrow":
            import pyarrow.compute as pc

            return pc.add(a, b)
        return a + b

    frame = random_split(table, rng).select(sum=total(col("key"), col("number")))
    assert_same(frame, sql("select key + number as sum from t order by rowid", t=table), ordered=True)


@pytest.mark.parametrize("format", ["pandas", "arrow", "polars"])
def test_map_partitions_sees_whole_partitions(tiny, format):
    frame = ddf.from_partitions([{"x": list(range(100))}, {"x": []}, {"x": [1]}])
    counts = frame.map_partitions(lambda part: {"rows": [len(part)]}, {"rows": "int32"}, format=format)
    assert_same(counts, {"rows": [100, 1]}, ordered=True)


def test_empty_frames_keep_their_schema(strategy, rng):
    none = random_split(random_table(rng, 40), rng).filter(lit(False))
    for frame in (
        none.sort("word", "key"),
        none.distinct(),
        none.join(none, on="key", how="full"),
        none.limit(0),
    ):
        assert frame.to_arrow() == frame.schema.empty_table()


def test_nested_values_pass_through_a_shuffle(strategy):
    rows = [
        {"id": n, "items": [str(n)] * (n % 3) or None, "point": {"x": n / 2}, "nothing": None}
        for n in range(90)
    ]
    frame = ddf.from_arrow(pa.Table.from_pylist(rows), partitions=3).sort("id", descending=True)
    assert frame.to_arrow().to_pylist() == rows[::-1]
