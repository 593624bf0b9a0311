import ddf_core as ddf
from ddf_core import col
from ddf_core.testing.data import random_split, random_table
from ddf_core.testing.oracle import assert_same


def on_one_local_partition(make):
    with ddf.Session("local"):
        return make().to_arrow()


def test_a_seed_picks_the_same_rows_on_any_split_and_retry(strategy):
    def samples(partitions):
        numbers = ddf.range(100, partitions=partitions).filter(col("id") != 5)
        return numbers.sample(0.5, seed=7).union(numbers.sample(n=50, seed=7))

    expected = on_one_local_partition(lambda: samples(1))
    assert 80 < expected.num_rows < 120
    assert_same(samples(3), expected, ordered=True)


def test_rows_without_an_order_are_picked_by_content(tiny, rng):
    table = random_table(rng).select(["flag", "word"])
    expected = on_one_local_partition(
        lambda: ddf.from_arrow(table[::-1]).hash_partition("flag").sample(n=77, seed=1)
    )
    assert expected.num_rows == 77
    assert_same(random_split(table, rng).hash_partition("word").sample(n=77, seed=1), expected)


def test_the_parts_of_a_split_are_disjoint_and_complete_in_separate_actions(tiny):
    numbers = ddf.range(200, partitions=3).with_columns(key=col("id") % 7).hash_partition("key")
    first, second = numbers.split([3, 1])
    # The two actions differ in what the optimizer could prune or push down.
    found = first.select("id").to_dict()["id"] + second.filter(col("id") >= 0).to_dict()["id"]
    assert sorted(found) == list(range(200))
