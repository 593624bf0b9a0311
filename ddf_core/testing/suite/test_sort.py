import pytest

import ddf_core as ddf
from ddf_core import col
from ddf_core.testing.data import parts, random_split, random_table
from ddf_core.testing.oracle import assert_same, sql


@pytest.mark.parametrize(
    ("keys", "options", "order"),
    [
        (["key", "day"], {"descending": [True, False]}, "key desc, day"),
        (["odd", "word"], {"nulls_last": False}, "odd nulls first, word nulls first"),
        (["flag", -col("price")], {"descending": True}, "flag desc, -price desc"),
    ],
)
def test_sort_is_stable(strategy, rng, keys, options, order):
    table = random_table(rng)
    frame = random_split(table, rng).sort(*keys, **options)
    assert_same(frame, sql(f"from t order by {order}, rowid", t=table), ordered=True)


def test_top_rows(strategy, rng):
    table = random_table(rng)
    frame = random_split(table, rng).sort("odd", descending=True).limit(5)
    assert_same(frame, sql("from t order by odd desc, rowid limit 5", t=table), ordered=True)
    assert ("top-k before the shuffle" in strategy.last_run.strategies) == strategy.tuning.optimize


def test_ties_of_an_unordered_frame_go_by_the_other_columns(strategy, rng):
    table = random_table(rng)
    frame = random_split(table, rng).distinct().sort("flag").select("word")
    query = "select word from (select distinct * from t) order by flag, key, word"
    assert_same(frame, sql(query, t=table), ordered=True)


def test_a_partition_of_nulls_gives_no_boundary(strategy):
    assert_same(parts([8, 5], [None, None], [6]).sort("x"), {"x": [5, 6, 8, None, None]}, ordered=True)


def test_one_hot_key_is_spread_over_partitions_in_order(tiny):
    frame = ddf.range(2000, partitions=4).with_columns(key=col("id") // 1900).sort("key")
    assert max(frame.partition_sizes()) < 1000
    assert "split hot keys" in tiny.last_run.strategies
    assert frame.to_dict()["id"] == list(range(2000))
