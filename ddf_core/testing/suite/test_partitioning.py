import itertools

import ddf_core as ddf
from ddf_core import col
from ddf_core.testing.data import random_split, random_table
from ddf_core.testing.oracle import assert_same, sql


def partitions_of(frame, name):
    values = iter(frame.to_dict()[name])
    return [list(itertools.islice(values, size)) for size in frame.partition_sizes()]


def test_hash_partition_brings_equal_keys_together(tiny, rng):
    table = random_table(rng)
    frame = random_split(table, rng).hash_partition("word", partitions=3).cache()
    keys = [set(values) for values in partitions_of(frame, "word")]
    assert len(keys) == 3
    assert sum(map(len, keys)) == len(set.union(*keys))
    assert_same(frame, table)


def test_range_partition_orders_the_partitions_and_splits_no_key(tiny, rng):
    table = random_table(rng)
    frame = random_split(table, rng).range_partition("key", descending=True, partitions=3).cache()
    found = [[-99 if key is None else key for key in keys] for keys in partitions_of(frame, "key")]
    assert [30 < len(keys) < 110 for keys in found] == [True] * 3
    assert all(min(earlier) > max(later) for earlier, later in itertools.pairwise(found))
    assert_same(frame, table)


def test_a_group_on_the_keys_needs_no_second_shuffle(tiny, rng):
    table = random_table(rng)
    found = random_split(table, rng).hash_partition("key", partitions=3).group_by("key").agg(n=ddf.count())
    assert_same(found, sql("select key, count(*) n from t group by key", t=table))
    assert "no shuffle" in tiny.last_run.strategies


def test_a_partitioning_is_forgotten_when_its_key_changes(tiny):
    placed = ddf.range(60, partitions=2).hash_partition("id", partitions=3)
    assert_same(placed.with_columns(id=col("id") % 2).distinct("id"), {"id": [0, 1]})
    lists = ddf.range(60).select(id=ddf.concat_list(col("id") % 9, 0)).hash_partition("id", partitions=3)
    assert_same(lists.explode("id").distinct(), {"id": list(range(9))})
