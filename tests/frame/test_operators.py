"""What the operators refuse, and what does not depend on the backend."""

from collections import Counter

import pyarrow as pa
import pytest
import scipy.stats

import ddf_core as ddf
from ddf_core import col
from ddf_core.ops import sample

FRAME = ddf.from_dict({"n": [1, None], "s": [None, "b"], "f": [None, 0.5], "l": [[1], []]})
NUMBERS = ddf.range(4)
OPERATORS = {
    "intersect": lambda frame: frame.intersect(frame),
    "except_all": lambda frame: frame.except_all(frame.limit(1)),
    "union_by_name": lambda frame: frame.union_by_name(NUMBERS, allow_missing_columns=True),
    "add_columns": lambda frame: frame.add_columns(frame.repartition(2)),
    "explode": lambda frame: frame.explode("l", keep_empty=True),
    "sample": lambda frame: frame.sample(1.0),
    "exact sample": lambda frame: frame.distinct().sample(n=5),
    "fillna": lambda frame: frame.fillna(strategy="mode").fillna(strategy="median"),
    "pivot": lambda frame: frame.pivot("s", ["b"], index="n", agg=col("f").sum()),
    "unpivot": lambda frame: frame.unpivot(["n", "f"], index="s"),
    "map_groups": lambda frame: frame.group_by("s").map_groups(lambda rows: rows, frame.schema, "arrow"),
    "hash_partition": lambda frame: frame.hash_partition(col("n") % 2),
    "range_partition": lambda frame: frame.range_partition("s", "n", partitions=3),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_explains_prunes_and_takes_no_rows(name):
    frame = OPERATORS[name](FRAME)
    assert frame.explain()
    whole = frame.to_dict()
    assert frame.count() == len(whole[frame.columns[0]])
    for column in frame.columns:
        assert sorted(map(str, frame.select(column).to_dict()[column])) == sorted(map(str, whole[column]))
    nothing = OPERATORS[name](FRAME.filter(col("n") > 9)).to_arrow()
    assert nothing.schema == frame.schema
    assert nothing.num_rows == (4 if name == "union_by_name" else 0)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: NUMBERS.intersect(FRAME.select("f")), "cannot be compared exactly"),
        (lambda: NUMBERS.subtract(FRAME), "equally many columns"),
        (lambda: NUMBERS.union_by_name(FRAME), "allow_missing_columns"),
        (lambda: NUMBERS.add_columns(NUMBERS.distinct()), "Sort it first"),
        (lambda: NUMBERS.add_columns(NUMBERS, suffix=""), "More than one column"),
        (lambda: NUMBERS.explode("id"), "column of lists"),
        (lambda: NUMBERS.unnest("id"), "column of structs"),
        (lambda: NUMBERS.sample(10), "give n="),
        (lambda: NUMBERS.sample(), "either fraction or n"),
        (lambda: NUMBERS.split([1, -1]), "at least 0"),
        (lambda: NUMBERS.split([]), "not all 0"),
        (lambda: NUMBERS.hash_partition("key"), "No column 'key'"),
        (lambda: NUMBERS.range_partition("id", partitions=0), "at least 1"),
        (lambda: NUMBERS.hash_partition("id").agg(col("id").first()), "row order"),
        (lambda: NUMBERS.pivot("id", [1, 1.0], agg=ddf.count()), "listed twice"),
        (lambda: NUMBERS.pivot("id", range(10_001), agg=ddf.count()), "10,000 columns"),
        (lambda: FRAME.unpivot(["n", "s"]), "n is int64, s is string"),
        (lambda: FRAME.fillna(0, subset="s"), "do not mix"),
        (lambda: FRAME.fillna(strategy="mean", subset="s"), "expected a number"),
        (lambda: FRAME.fillna(strategy="average"), "must be one of"),
    ],
)
def test_a_mistake_is_refused_when_planning(mistake, message):
    with pytest.raises(ddf.PlanError, match=message):
        mistake()


def test_fillna_fills_the_columns_that_suit_the_value():
    frame = FRAME.drop("l")
    assert frame.fillna(0.0).schema == frame.schema
    assert frame.fillna(0.0).to_dict() == {"n": [1, 0], "s": [None, "b"], "f": [0.0, 0.5]}
    assert frame.fillna(2.5).to_dict() == {"n": [1, None], "s": [None, "b"], "f": [2.5, 0.5]}
    assert frame.fillna({"n": 2.5, "s": "?"}).to_dict() == {"n": [1, 2.5], "s": ["?", "b"], "f": [None, 0.5]}


def test_explode_takes_fixed_size_lists():
    pairs = ddf.from_dict({"pair": pa.array([[1, 2], None, [3, None]], pa.list_(pa.int8(), 2))})
    assert pairs.explode("pair").to_dict() == {"pair": [1, 2, 3, None]}


@pytest.mark.parametrize("pick", [{"n": 4}, {"fraction": 0.4}])
def test_every_row_is_equally_likely_in_a_sample(monkeypatch, pick):
    monkeypatch.setattr(sample, "_BLOCK_ROWS", 3)
    samples = ddf.collect(*(ddf.range(10, partitions=2).sample(**pick, seed=seed) for seed in range(300)))
    counts = Counter(row for table in samples for row in table["id"].to_pylist())
    assert scipy.stats.chisquare([counts[row] for row in range(10)]).pvalue > 0.01
    assert counts.total() == (1200 if "n" in pick else pytest.approx(1200, abs=100))


def test_a_split_follows_its_weights_even_among_equal_rows():
    equal = ddf.range(10_000).select(x=1).hash_partition("x")
    assert [part.count() for part in equal.split([7, 0, 3], seed=0)] == pytest.approx(
        [7000, 0, 3000], abs=200
    )
