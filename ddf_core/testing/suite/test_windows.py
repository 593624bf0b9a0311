"""Windows, with keys and over the whole frame."""

import numpy as np
import pyarrow as pa
import pytest

import ddf_core as ddf
from ddf_core import col
from ddf_core.testing.data import parts, random_split, random_table
from ddf_core.testing.oracle import assert_same, sql


def _unless_null(name, text):
    return f"case when {name} is not null then {text} end"


SO_FAR = "over (w rows unbounded preceding)"
FROM_HERE = "over (w rows between current row and unbounded following)"
NEAR = {
    "lag(word) over w": col("word").shift(),
    "number - lag(number, 2) over w": col("number").diff(2),
    "row_number() over w": col("key").row_number(),
    f"count(word) {SO_FAR}": col("word").cum_count(),
    _unless_null("number", f"sum(number) {SO_FAR}"): col("number").cum_sum(),
    _unless_null("real", f"sum(real) {SO_FAR}"): col("real").cum_sum(),
    _unless_null("price", f"sum(price) {FROM_HERE}"): col("price").cum_sum(reverse=True),
    _unless_null("odd", f"max(odd) {SO_FAR}"): col("odd").cum_max(),
    _unless_null("odd", f"min(odd) {FROM_HERE}"): col("odd").cum_min(reverse=True),
    f"last_value(day ignore nulls) {SO_FAR}": col("day").forward_fill(),
    "first_value(real ignore nulls) over (w rows between current row and 1 following)": (
        col("real").backward_fill(1)
    ),
    "avg(real) over (w rows between 2 preceding and 1 following)": (
        col("real").rolling_mean(4, min_samples=1, center=True)
    ),
    "min(odd) over (w rows 1 preceding)": col("odd").rolling_min(2, min_samples=1),
    "max(odd) over (w rows 1 preceding)": col("odd").rolling_max(2, min_samples=1),
    "max(price) over (w rows 2 preceding)": col("price").rolling_max(3, min_samples=1),
    "stddev(real) over (w rows 4 preceding)": col("real").rolling_std(5, min_samples=1),
    "median(real) over (w rows 3 preceding)": col("real").rolling_median(4, min_samples=1),
}
SCANS = {
    **NEAR,
    "lead(key, 40, 99) over w": col("key").shift(-40, fill_value=99),
    "sum(key) over (w rows 49 preceding)": col("key").rolling_sum(50, min_samples=1),
    "first_value(real) over w": col("real").first(),
}
AGGREGATES = {
    "count(word) over w": col("word").count(),
    "real - avg(real) over w": col("real") - col("real").mean(),
    "median(number) over w": col("number").median(),
    "count(distinct day) over w": col("day").n_unique(),
    "count(*) over w": ddf.count(),
}


def _check(frame, table, windows, over, clause, ordered=True):
    named = {f"c{index}": over(expression) for index, expression in enumerate(windows.values())}
    selected = ", ".join(f"{text} c{index}" for index, text in enumerate(windows))
    expected = sql(f"select *, {selected} from t window w as ({clause}) order by rowid", t=table)
    assert_same(frame.with_columns(**named), expected, ordered=ordered)


def _partition_by(keys):
    return f"partition by {', '.join(keys)}" if keys else ""


@pytest.mark.parametrize(("keys", "order"), [([], None), (["odd", "flag"], None)])
def test_scans(tiny, rng, keys, order):
    table = random_table(rng)
    clause = f"{_partition_by(keys)} order by {f'{order} desc,' if order else ''} rowid"
    over = lambda window: window.over(keys, order_by=order, descending=bool(order))  # noqa: E731
    _check(random_split(table, rng), table, SCANS, over, clause)


@pytest.mark.parametrize("order", ["day"])
def test_a_few_large_groups_meet_in_no_task(tiny, rng, order):
    table = random_table(rng)
    clause = f"partition by flag order by {order or 'rowid'}, rowid"
    _check(random_split(table, rng), table, NEAR, lambda each: each.over("flag", order_by=order), clause)
    assert "carries" in tiny.last_run.strategies
    assert "hash shuffle" not in tiny.last_run.strategies


def test_scans_by_key_and_order(tiny, rng):
    table = random_table(rng)
    clause = "partition by key order by word, rowid"
    _check(random_split(table, rng), table, SCANS, lambda each: each.over("key", order_by="word"), clause)


@pytest.mark.parametrize("keys", [["flag"]])
def test_ties_in_a_frame_without_order_go_by_the_other_columns(tiny, rng, keys):
    table = sql("select distinct * from t", t=random_table(rng))
    clause = f"{_partition_by(keys)} order by day, {', '.join(table.column_names)}"
    frame = random_split(table, rng).distinct()
    _check(frame, table, SCANS, lambda each: each.over(keys, order_by="day"), clause, ordered=False)


@pytest.mark.parametrize("keys", [[], ["number", "day"]])
def test_aggregates(tiny, rng, keys):
    table = random_table(rng)
    _check(random_split(table, rng), table, AGGREGATES, lambda each: each.over(keys), _partition_by(keys))
    assert ("shuffle back" in tiny.last_run.strategies) == (len(keys) == 2)


@pytest.mark.parametrize("keys", [[]])
def test_ranks(tiny, rng, keys):
    table = random_table(rng)
    highest = "count(*) over w"
    texts = {
        "min": "rank() over w",
        "max": highest,
        "dense": "dense_rank() over w",
        "average": f"(rank() over w + {highest}) / 2",
        "ordinal": f"row_number() over ({_partition_by(keys)} order by odd desc, rowid)",
    }
    ranks = {_unless_null("odd", text): col("odd").rank(method, True) for method, text in texts.items()}
    clause = f"{_partition_by(keys)} order by odd desc"
    _check(random_split(table, rng), table, ranks, lambda each: each.over(keys), clause)


def test_nested_windows_with_the_same_keys_share_a_shuffle(tiny, rng):
    table = random_table(rng)
    found = random_split(table, rng).select(
        swing=col("number").diff().abs().max().over("key"), place=col("real").rank("ordinal").over("key")
    )
    steps = "select *, rowid i, abs(number - lag(number) over (partition by key order by rowid)) step from t"
    place = _unless_null("real", "row_number() over (partition by key order by real, i)")
    query = f"select max(step) over (partition by key) swing, {place} place from ({steps}) order by i"
    assert_same(found, sql(query, t=table), ordered=True)
    assert tiny.last_run.strategies.count("hash shuffle") == 1


def test_lag(session):
    frame = parts([("a", 1, 5), ("b", 2, 6)], [("a", 3, 7), ("b", 4, 8)], names="g t v")
    assert frame.select(col("v").shift().over("g", order_by="t")).to_dict() == {"v": [None, None, 5, 6]}


def test_a_window_longer_than_its_partitions(session):
    assert parts([1], [2], [3], [4]).select(col("x").rolling_sum(3)).to_dict() == {"x": [None, None, 6, 9]}


def test_a_carry_passes_an_empty_partition(session):
    assert parts([2, 3], [], [4]).select(col("x").cum_sum()).to_dict() == {"x": [2, 5, 9]}


def test_a_running_sum_overflows_in_its_carry(session):
    with pytest.raises(ddf.DDFError, match="overflow"):
        parts([2**62], [2**62], [-(2**62)]).select(col("x").cum_sum()).to_dict()


def _skewed(rng):
    """Half of the rows have one key, and the others nearly all differ."""
    table = random_table(rng)
    keys = np.where(rng.random(table.num_rows) < 0.5, -1, rng.integers(1000, size=table.num_rows))
    return table.append_column("hot", pa.array(keys))


HOT = {
    "one order": {"lag(word) over (w order by day, rowid)": col("word").shift().over(order_by="day")},
    "mixed": {
        "lag(word) over (w order by day, rowid)": col("word").shift().over(order_by="day"),
        "lead(key) over (w order by number + 1, rowid)": col("key")
        .shift(-1)
        .over(order_by=col("number") + 1),
        _unless_null("price", "sum(price) over (w order by day, rowid)"): col("price")
        .cum_sum()
        .over(order_by="day"),
        "row_number() over (w order by rowid)": col("key").row_number(),
        "max(real) over w - min(real) over w / 2": col("real").max() - col("real").min() / 2,
    },
}


@pytest.mark.parametrize("windows", HOT)
def test_a_hot_key_among_many_meets_in_no_task(tiny, rng, windows):
    table = _skewed(rng)
    _check(random_split(table, rng), table, HOT[windows], lambda each: each.over("hot"), "partition by hot")
    assert "groups too large for one task" in str(tiny.last_run)
