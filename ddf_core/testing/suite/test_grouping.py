"""`group_by`, `agg` and `distinct`."""

import time
from dataclasses import replace

import pyarrow as pa
import pytest

import ddf_core as ddf
from ddf_core import col, udf
from ddf_core.testing.data import parts, random_split, random_table
from ddf_core.testing.oracle import assert_same, sql

AGGREGATES = {
    "count(*)": ddf.count(),
    "count(word)": col("word").count(),
    "sum(number)": col("number").sum(),
    "sum(price)": col("price").sum(),
    "sum(real * 2) / count(*)": (col("real") * 2).sum() / ddf.count(),
    "avg(key)": col("key").mean(),
    "avg(price)": col("price").mean(),
    "min(word)": col("word").min(),
    "min(odd)": col("odd").min(),
    "max(odd)": col("odd").max(),
    "max(day)": col("day").max(),
    "var_samp(real)": col("real").var(),
    "stddev_pop(number)": col("number").std(ddof=0),
    "first(real order by rowid)": col("real").first(),
    "last(word order by rowid)": col("word").last(),
    "bool_or(key > 9)": (col("key") > 9).any(),
    "bool_and(key > -3)": (col("key") > -3).all(),
    "covar_samp(real, number)": col("real").covariance("number"),
    "first(real order by day, rowid)": col("real").first(order_by="day"),
    "first(real order by odd desc, rowid)": col("real").first(order_by="odd", descending=True),
    "first(key order by word desc nulls first, rowid desc)": col("key").last(order_by="word"),
    "first(real order by key, rowid) filter (key is not null)": col("real").min_by("key"),
    "first(word order by odd desc, rowid) filter (odd is not null)": col("word").max_by("odd"),
    "coalesce(list(word order by rowid) filter (word is not null), [])": col("word").to_list(),
    "coalesce(list(key order by day desc, rowid) filter (key is not null), [])": col("key").to_list(
        "day", True
    ),
    "coalesce(list(distinct key order by key) filter (key is not null), [])": col("key").to_set(),
    "count(distinct word)": col("word").approx_n_unique(),
    "quantile_cont(real, 0.7)": col("real").approx_quantile(0.7),
}
HOLISTIC = {
    "median(real)": col("real").median(),
    "quantile_cont(number, 0.3)": col("number").quantile(0.3),
    "count(distinct odd)": col("odd").n_unique(),
    "quantile_cont(real, 1)": col("real").quantile(1),
    "list_min([(-e.value::int, e.key) for e in map_entries(histogram(day))])[2]": col("day").mode(),
    "median(key)": col("key").median(),
    "last(real order by rowid)": col("real").last(),
}


@pytest.mark.parametrize(
    ("keys", "aggregates"),
    [([], AGGREGATES), (["word", "odd"], AGGREGATES), ([], HOLISTIC), (["flag"], HOLISTIC)],
)
def test_aggregates(tiny, rng, keys, aggregates):
    check_aggregates(rng, keys, aggregates)


def test_states_survive_each_strategy(strategy, rng):
    texts = ["count(*)", "sum(price)", "first(real order by rowid)", "first(real order by day, rowid)"]
    check_aggregates(rng, ["flag", "key"], {text: AGGREGATES[text] for text in texts})


def check_aggregates(rng, keys, aggregates):
    table = random_table(rng)
    frame = random_split(table, rng)
    named = {f"c{index}": expression for index, expression in enumerate(aggregates.values())}
    selected = [*keys, *(f"{text} c{index}" for index, text in enumerate(aggregates))]
    expected = sql(f"select {', '.join(selected)} from t group by all", t=table)
    assert_same((frame.group_by(*keys) if keys else frame).agg(**named), expected)


def test_aggregates_of_no_rows(session):
    none = parts([1], [2]).filter(col("x") > 5)
    found = none.agg(n=ddf.count(), total=col("x").sum(), first=col("x").first(), spread=col("x").var())
    assert_same(found, {"n": [0], "total": [None], "first": [None], "spread": [None]})


@pytest.mark.parametrize("subset", [["key", "flag"], ["odd"]])
def test_distinct_keeps_the_first_row(tiny, rng, subset):
    table = random_table(rng)
    query = f"from t qualify row_number() over (partition by {', '.join(subset)} order by rowid) = 1"
    assert_same(random_split(table, rng).distinct(*subset), sql(query, t=table))


def test_the_first_row_wins_even_if_it_arrives_last(session):
    slow = udf(str)(lambda value: time.sleep(0.3 * (value == "old")) or value)
    frame = parts([("k", "old")], [("k", "new")], names="key value").with_columns(value=slow(col("value")))
    assert_same(frame.distinct("key"), {"key": ["k"], "value": ["old"]})


def test_strings_hash_alike_in_every_process(session):
    frame = parts(["p", "q"], ["q", "p"], ["p"]).with_columns(x=udf(str)(lambda text: text)(col("x")))
    session.tuning = replace(session.tuning, shuffle_partitions=5)
    assert_same(frame.group_by("x").agg(n=ddf.count()), {"x": ["p", "q"], "n": [3, 2]})


def test_signed_zeros_are_one_group(tiny):
    assert_same(parts([0.0], [-0.0, -0.0]).group_by("x").agg(n=ddf.count()), {"x": [0.0], "n": [3]})


def test_a_null_in_a_key(tiny):
    frame = parts([("x", None, 2)], [("x", None, 3), ("x", "y", 4)], names="a b v")
    assert_same(
        frame.group_by("a", "b").agg(col("v").sum()), {"a": ["x", "x"], "b": [None, "y"], "v": [5, 4]}
    )


def test_variance_does_not_cancel(session):
    assert parts([1e10 + 2], [1e10 + 4, 1e10 + 6]).agg(col("x").var()).to_dict() == {"x": [4.0]}


def test_the_median_is_of_all_partitions(session):
    assert parts([1, 2, 2], [2, 9], [9, 2]).agg(col("x").median()).to_dict() == {"x": [2.0]}


def test_ties_in_a_frame_without_order_go_by_the_other_columns(tiny, rng):
    table = random_table(rng)
    found = (
        random_split(table, rng)
        .distinct()
        .group_by("flag")
        .agg(a=col("word").first(order_by="day"), b=col("real").first("day"), c=col("number").last("day"))
    )
    order = ["day", "key", "word", "odd", "number", "real"]
    up, down = ", ".join(order), ", ".join(f"{name} desc nulls first" for name in order)
    query = f"first(word order by {up}) a, first(real order by {up}) b, first(number order by {down}) c"
    assert_same(found, sql(f"select flag, {query} from t group by flag", t=table))


def test_large_groups_meet_in_no_task(tiny):
    numbers = ddf.range(900, partitions=3).with_columns(key=ddf.when(col("id") % 3 == 0).then(col("id") % 90))
    found = numbers.group_by("key").agg(middle=col("id").median(), n=(col("id") // 2).n_unique())
    query = "select key, median(id) middle, count(distinct id // 2) n from t group by key"
    assert_same(found, sql(query, t=numbers.to_arrow()))
    assert {"split hot keys", "radix selection"} <= set(tiny.last_run.strategies)


def test_sums_widen_and_then_raise(session):
    assert parts([2**31 - 1], [2**31 - 1], dtype=pa.int32()).agg(col("x").sum()).to_dict() == {
        "x": [2**32 - 2]
    }
    assert parts([2**62] * 3, [-(2**62)] * 2).agg(col("x").sum()).to_dict() == {"x": [2**62]}
    with pytest.raises(ddf.DDFError, match="overflow"):
        parts([2**62], [2**62]).agg(col("x").sum()).to_dict()


def test_reducing_first_is_measured(session):
    numbers = ddf.range(20_000, partitions=4)
    assert numbers.group_by(key=col("id") % 5).agg(n=ddf.count()).count() == 5
    assert "reduce before the shuffle" in session.last_run.strategies
    assert session.last_run.bytes_shuffled < 1000
    assert numbers.distinct().count() == 20_000
    assert "no reduce before the shuffle" in session.last_run.strategies


def test_keys_that_repeat_only_across_batches_are_reduced_first(tiny):
    assert ddf.range(512, partitions=2).select(key=col("id") % 24).distinct().count() == 24
    assert tiny.last_run.bytes_shuffled <= 2 * 24 * 8


def test_partitions_that_chose_differently_merge_in_order(tiny):
    keys = [0] * 64 + list(range(600)) + [1] * 64
    frame = ddf.from_dict({"key": keys, "row": list(range(728))}, partitions=2)
    found = frame.group_by("key").agg(first=col("row").first(), last=col("row").last(), n=ddf.count())
    query = "select key, min(row) as first, max(row) as last, count(*) n from t group by key"
    assert_same(found, sql(query, t=frame.to_arrow()))


def test_a_satisfied_shuffle_is_dropped(tiny):
    pairs = (
        ddf.range(3000, partitions=3).with_columns(key=col("id") % 1000).distinct("key").rename({"key": "k"})
    )
    assert pairs.group_by("k", "id").agg(n=ddf.count()).count() == 1000
    assert tiny.last_run.strategies.count("hash shuffle") == 1
    assert "no shuffle" in tiny.last_run.strategies


def test_an_overwritten_key_is_no_longer_partitioned(tiny):
    frame = ddf.range(3000, partitions=3).distinct("id").with_columns(id=col("id") % 4).distinct("id")
    assert_same(frame, {"id": [0, 1, 2, 3]})
