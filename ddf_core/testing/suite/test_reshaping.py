import pyarrow as pa
import pytest

import ddf_core as ddf
from ddf_core import col
from ddf_core.testing.data import parts, random_split, random_table
from ddf_core.testing.oracle import assert_same, sql


def test_add_columns_pairs_frames_that_are_split_differently(tiny, rng):
    a, b = random_table(rng).select(["key", "word"]), random_table(rng).select(["word", "real"])
    found = random_split(a, rng).add_columns(random_split(b, rng))
    query = "select a.*, b.word as word_right, real from a positional join b"
    assert_same(found, sql(query, a=a, b=b), ordered=True)


def test_add_columns_moves_nothing_between_equal_splits(tiny):
    numbers = ddf.range(200, partitions=2)
    found = numbers.add_columns(numbers.select(twice=col("id") * 2)).filter(col("id") > 197).select("twice")
    assert_same(found, {"twice": [396, 398]}, ordered=True)
    assert tiny.last_run.bytes_shuffled == 0


def test_add_columns_refuses_unequal_lengths(tiny):
    with pytest.raises(ddf.DataError, match="have 3 and 2"):
        parts([1], [2, 3]).add_columns(parts([1, 2, 3]).filter(col("x") > 1)).count()


@pytest.mark.parametrize("keep_empty", [False, True])
def test_explode(tiny, rng, keep_empty):
    lists = [None if size < 0 else [None, *range(50)][:size] for size in rng.choice([-1, 0, 1, 3, 50], 40)]
    table = pa.table({"items": lists, "id": range(40)})
    found = random_split(table, rng).explode("items", keep_empty=keep_empty).filter(col("id") > 2)
    rows = [(item, id) for id, items in enumerate(lists) for item in items or [None] * keep_empty if id > 2]
    assert_same(found, dict(zip(["items", "id"], zip(*rows, strict=True), strict=True)), ordered=True)


def test_unpivot_keeps_the_order_of_rows(tiny, rng):
    table = random_table(rng)
    found = random_split(table, rng).unpivot(["key", "real"], index=["word", "key"]).with_row_index()
    query = """select rowid * 2 + n as index, word, key, variable, if(n = 0, key, real) as value
        from t, (values (0, 'key'), (1, 'real')) v(n, variable) order by 1"""
    assert_same(found, sql(query, t=table), ordered=True)


def test_pivot(tiny, rng):
    table = random_table(rng)
    aggregates = {"sum": col("number").sum(), "last": col("day").last()}
    found = random_split(table, rng).pivot(
        "word", ["a", None, "absent"], index=["odd", "flag"], agg=aggregates
    )
    cells = (
        f"sum(number) filter ({rows}) as {name}_sum, last(day order by rowid) filter ({rows}) as {name}_last"
        for name, rows in {"a": "word = 'a'", "null": "word is null", "absent": "false"}.items()
    )
    assert_same(found, sql(f"select odd, flag, {', '.join(cells)} from t group by odd, flag", t=table))


def test_pivot_without_an_index_is_one_row(tiny):
    assert_same(parts([1, 2], [], [1]).pivot("x", [1, 3], agg=ddf.count()), {"1": [2], "3": [None]})


def test_map_groups_sees_whole_groups_in_order(tiny, rng):
    def summary(rows):
        return {"odd": rows["odd"][:1], "numbers": [rows["number"].to_list()]}

    table = random_table(rng)
    found = (
        random_split(table, rng)
        .group_by("odd")
        .map_groups(summary, {"odd": float, "numbers": list[int]}, "polars")
    )
    assert_same(found, sql("select odd, list(number order by rowid) numbers from t group by odd", t=table))


def test_map_groups_sorts_the_rows_of_a_frame_without_an_order(tiny):
    groups = parts([5, 2], [4, 1, 3]).distinct().group_by(col("x") % 2)
    assert_same(groups.map_groups(lambda rows: rows.slice(0, 1), {"x": int}, "arrow"), {"x": [1, 2]})
