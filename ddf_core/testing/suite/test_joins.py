from dataclasses import replace

import pyarrow as pa
import pytest

import ddf_core as ddf
from ddf_core import col
from ddf_core.testing.data import parts, random_split, random_table
from ddf_core.testing.oracle import assert_same, sql

KINDS = ["inner", "left", "right", "full", "semi", "anti"]


def two_sides(rng):
    left = random_table(rng, 160).select(["key", "odd", "number"])
    right = random_table(rng, 80).select(["key", "odd", "real", "number"])
    return left, right, random_split(left, rng), random_split(right, rng)


@pytest.mark.parametrize("how", KINDS)
def test_every_kind(strategy, rng, how):
    left, right, a, b = two_sides(rng)
    shown = "key, odd, l.number" + (", real, r.number number_right" if how not in ("semi", "anti") else "")
    expected = sql(f"select {shown} from l {how} join r using (key, odd)", l=left, r=right)
    forced = "auto" if strategy.tuning.slice_reads and strategy.tuning.optimize else "hash"
    assert_same(a.join(b, on=["key", "odd"], how=how, strategy=forced), expected)


@pytest.mark.parametrize("forced", ["hash", "broadcast"])
@pytest.mark.parametrize("how", KINDS)
def test_a_further_condition(tiny, rng, how, forced):
    left, right, a, b = two_sides(rng)
    options = {"left_on": "key", "right_on": col("key") + 1, "where": col("number") < col("number_right")}
    if (how, forced) == ("full", "broadcast"):
        with pytest.raises(ddf.PlanError, match="cannot broadcast"):
            a.join(b, how=how, strategy=forced, **options)
        return
    shown = "l.*" + ", r.key key_right, r.odd odd_right, real, r.number number_right" * (
        how not in ("semi", "anti")
    )
    expected = sql(
        f"select {shown} from l {how} join r on l.key = r.key + 1 and l.number < r.number", l=left, r=right
    )
    assert_same(a.join(b, how=how, strategy=forced, **options), expected)
    assert tiny.last_run.strategies[0].startswith(forced)


@pytest.mark.parametrize("how", KINDS)
def test_a_condition_without_keys(tiny, rng, how):
    left, right = (random_table(rng, rows).select(["key", "real"]) for rows in (30, 20))
    found = random_split(left, rng).join(
        random_split(right, rng), how=how, where=col("key") > col("key_right") + 9
    )
    shown = "l.*" + ", r.key key_right, r.real real_right" * (how not in ("semi", "anti"))
    assert_same(found, sql(f"select {shown} from l {how} join r on l.key > r.key + 9", l=left, r=right))


def test_a_cross_join_of_sides_that_fit_no_task(session):
    session.tuning = replace(session.tuning, partition_bytes=200)
    pairs = ddf.range(40, partitions=2).cross_join(ddf.range(30, partitions=2))
    assert_same(pairs, sql("select a.range id, b.range id_right from range(40) a, range(30) b"))


def test_a_large_side_is_not_squeezed_into_a_small_ones_partition(tiny):
    few = ddf.range(9, partitions=2).distinct()
    assert len(few.join(ddf.range(5000), on="id", how="full").partition_sizes()) > 3


def test_keys_of_different_widths(strategy):
    narrow, wide = parts([-1, 2], [3, 4], dtype=pa.int32()), parts([4, 3], [2, -1], dtype=pa.int64())
    assert_same(narrow.join(wide, on="x", strategy="hash"), {"x": [-1, 2, 3, 4]})


@pytest.mark.parametrize("count", [128, 129, 257])
def test_many_buckets(session, count):
    session.tuning = replace(session.tuning, shuffle_partitions=count)
    keys = ddf.range(5000, partitions=2)
    assert keys.join(keys, on="id", strategy="hash").count() == 5000


def test_the_kept_side_is_never_broadcast(strategy):
    found = parts([1, 9]).join(parts([1], [2], [3], names="y"), left_on="x", right_on="y", how="left")
    assert_same(found, {"x": [1, 9], "y": [1, None]})


def test_a_side_that_measures_small_is_broadcast(session):
    session.tuning = replace(session.tuning, partition_bytes=40_000)
    few = ddf.range(10_000).filter(col("id") % 1000 == 0)
    assert ddf.range(20_000).join(few, on="id").count() == 10
    assert session.last_run.strategies == ["broadcast"]


def test_one_hot_key_multiplies_in_bounded_batches(session):
    session.tuning = replace(session.tuning, partition_bytes=2**20)
    left, right = (ddf.range(3000, partitions=2).with_columns(key=1) for _ in range(2))
    largest = ddf.udf(int, batch="numpy")(lambda values: values * 0 + len(values))
    pairs = left.join(right, on="key", strategy="hash").with_columns(batch=largest(col("id_right")))
    found = pairs.agg(n=ddf.count(), largest=col("batch").max()).to_dict()
    assert found["n"] == [9_000_000]
    assert found["largest"][0] * 8 < 2**20


@pytest.mark.parametrize("how", ["inner", "left", "anti"])
def test_a_hot_key_is_split_over_tasks(tiny, how):
    left = pa.table({"key": [7] * 1500 + list(range(300)), "row": list(range(1800))})
    right = pa.table({"key": [7, *range(0, 600, 2 if how == "anti" else 1)]})
    found = ddf.from_arrow(left, partitions=3).join(ddf.from_arrow(right), on="key", how=how, strategy="hash")
    assert_same(found, sql(f"select key, row from l {how} join r using (key)", l=left, r=right))
    assert "split hot keys" in tiny.last_run.strategies


@pytest.mark.parametrize("how", ["inner", "right", "full"])
def test_a_partitioned_side_stays_where_it_is(tiny, how):
    left, right = pa.table({"id": list(range(1500))}), pa.table({"id": list(range(1000, 2500))})
    found = ddf.from_arrow(left, partitions=3).distinct().join(ddf.from_arrow(right), on="id", how=how)
    found = found.group_by("id").agg(n=ddf.count())
    assert_same(
        found, sql(f"select id, count(*) n from l {how} join r using (id) group by id", l=left, r=right)
    )
    assert "hash shuffle of one side" in tiny.last_run.strategies


@pytest.mark.parametrize("how", KINDS)
def test_a_hot_key_that_fits_no_task_on_either_side(tiny, how):
    tiny.tuning = replace(tiny.tuning, batch_rows=4096, bucket_rows=256)
    rows = pa.table({"key": [7] * 400 + list(range(20)), "row": list(range(420))})
    side = ddf.from_arrow(rows, partitions=2)
    found = side.join(side, on="key", how=how, where=col("row") == col("row_right") + 300)
    shown = "key, l.row" + ", r.row row_right" * (how not in ("semi", "anti"))
    shown = shown.replace("key", "coalesce(l.key, r.key) as key" if how in ("right", "full") else "l.key", 1)
    assert_same(
        found, sql(f"select {shown} from t l {how} join t r on l.key = r.key and l.row = r.row + 300", t=rows)
    )


@pytest.mark.parametrize("key", ["key", "word"])
def test_a_filtered_side_thins_the_other_in_its_reader(tiny, rng, key, tmp_path):
    table = random_table(rng, 600).select(["key", "word", "number"])
    ddf.from_arrow(table, partitions=2).save.parquet(tmp_path / "rows")
    few = ddf.from_arrow(table).filter(col("number") == table["number"].drop_null()[0].as_py()).limit(2)
    counts = ddf.read.parquet(tmp_path / "rows").group_by(key).agg(n=ddf.count())
    chosen = f"(from t where number = {table['number'].drop_null()[0]} order by rowid limit 2)"
    expected = sql(f"select {key}, count(*) n from t semi join {chosen} using ({key}) group by all", t=table)
    assert_same(counts.join(few, on=key, how="semi"), expected)
    assert "key filter" in tiny.last_run.strategies
