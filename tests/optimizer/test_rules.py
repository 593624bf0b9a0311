"""Each rule's effect on a plan's shape, and where it must not fire."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ddf_core as ddf
from ddf_core import col, udf


@pytest.fixture
def table(tmp_path):
    pq.write_table(
        pa.table({"a": [1, 2, 3], "b": [4, 5, 6], "text": ["7", "x", "9"]}), tmp_path / "t.parquet"
    )
    return lambda: ddf.read.parquet(tmp_path / "t.parquet")


def chains(frame):
    return [line.strip() for line in frame.explain().splitlines() if line.startswith("    ")]


def test_unused_columns_are_neither_read_nor_computed(table):
    frame = table().with_columns(c=col("text").cast(int), d=col("a") + 1).select("d")
    assert chains(frame) == ["read.parquet [columns: a] -> with_columns -> select"]
    assert frame.to_dict() == {"d": [2, 3, 4]}


def test_a_filter_passes_renames_and_sorts_to_the_reader(table):
    frame = table().select(x=col("a")).sort("x").filter(col("x") > 1)
    assert chains(frame) == ["read.parquet [columns: a; filter: (a > 1)] -> select -> sort"]


def test_a_filter_stays_above_what_computes_its_column(table):
    frame = table().select(a=col("a") * 2).filter(col("a") > 2)
    assert chains(frame) == ["read.parquet [columns: a] -> select -> filter"]


def test_a_filter_enters_only_the_kept_side_of_an_outer_join(table):
    joined = table().select("a").join(table().select("a", "b").limit(1), on="a", how="left")
    frame = joined.filter((col("a") < 3) & col("b").is_null())
    assert "filter: (a < 3)" in frame.explain()
    assert chains(frame)[-1].endswith("join -> filter -> join")
    assert frame.to_dict() == {"a": [2], "b": [None]}


def test_a_condition_that_can_fail_never_sees_rows_that_were_removed(table):
    is_large = col("text").cast(int) > 7
    after_filter = table().with_columns(c=col("a") + 0).filter(col("c") != 2).filter(is_large)
    after_join = table().join(ddf.from_dict({"a": [1, 3]}), on="a").filter(is_large)
    in_one_condition = table().filter((col("text") != "x") & is_large)
    for frame in (after_filter, after_join, in_one_condition):
        assert frame.select("a").to_dict() == {"a": [3]}


def test_a_filter_does_not_choose_which_duplicate_survives():
    rows = ddf.from_dict({"key": [1, 1], "value": [5, 6]})
    assert rows.distinct("key").filter(col("value") == 6).count() == 0


def test_a_filter_does_not_renumber_rows():
    assert ddf.range(3).with_row_index().filter(col("id") == 2).to_dict() == {"index": [2], "id": [2]}


def test_one_branch_does_not_filter_or_limit_another(table):
    shared = table().select("a")
    assert shared.filter(col("a") > 2).union(shared.limit(1), shared).to_dict() == {"a": [3, 1, 1, 2, 3]}


def test_a_limit_passes_row_wise_operators_to_the_reader(table):
    frame = table().select(n=udf(int)(int)(col("text"))).limit(5).limit(1)
    assert chains(frame) == ["read.parquet [columns: text; limit: 1] -> select"]
    assert frame.to_dict() == {"n": [7]}


def test_a_limit_stays_above_a_filter(table):
    assert "limit: " not in table().filter(col("a") > 1).limit(1).explain()


def test_functions_of_text_are_computed_by_the_reader_unless_they_can_fail(table):
    is_x = col("text").str.to_uppercase() == "X"
    kept = table().filter(is_x | (col("a") == 1))
    assert "filter: ((str.to_uppercase(text) == 'X') | (a == 1))" in kept.explain()
    assert "__(str.to_uppercase(text) == 'X')" in table().select(is_x).explain()
    assert kept.to_dict() == {"a": [1, 2], "b": [4, 5], "text": ["7", "x"]}
    guarded = table().drop("b").select(n=ddf.when(is_x).then(col("a")).otherwise(col("text").cast(int)))
    assert guarded.to_dict() == {"n": [7, 2, 9]}


@pytest.mark.parametrize("dictionary", [True, False])
def test_the_reader_computes_on_nulls_too(tmp_path, dictionary):
    words = pa.table({"w": ["a", None, "b"] * 400})
    pq.write_table(words, tmp_path / "t.parquet", row_group_size=500, use_dictionary=dictionary)
    terms = {"x": col("w").fill_null("-") + "!", "y": col("w").is_null(), "z": col("w").is_in(["a"])}
    found = ddf.read.parquet(tmp_path / "t.parquet", partitions=7).select(**terms).to_dict()
    assert found == {
        "x": ["a!", "-!", "b!"] * 400,
        "y": [False, True, False] * 400,
        "z": [True, None, False] * 400,
    }
