"""Windows in plans: where they may stand, what may pass them, and what is refused."""

import functools
import math
import operator
from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import ddf_core as ddf
from ddf_core import col, udf
from ddf_core.ops.windows.levels import Windows
from ddf_core.testing.data import parts, random_split
from ddf_core.testing.oracle import assert_same, sql

X = col("x")
FRAME = parts([("a", 1), ("b", 2)], [], [("a", 3), ("b", 8), ("a", 5)], names="key x")


def test_in_filters_and_sort_keys():
    assert FRAME.filter(X.mean().over("key") < X).to_dict() == {"key": ["b", "a"], "x": [8, 5]}
    by_total = FRAME.sort(X.sum().over("key"), descending=True)
    assert by_total.to_dict() == {"key": ["b", "b", "a", "a", "a"], "x": [2, 8, 1, 3, 5]}


def test_filters_and_limits_stay_after_a_window():
    totals = FRAME.with_columns(total=X.sum().over("key"), rest=X.cum_sum(reverse=True))
    assert totals.filter(X > 4).to_dict()["total"] == [10, 9]
    assert totals.filter(col("key") == "b").to_dict()["rest"] == [18, 13]
    assert totals.limit(1).to_dict() == {"key": ["a"], "x": [1], "total": [9], "rest": [19]}
    assert FRAME.filter((X > 1) & (X.shift() == 1)).to_dict()["x"] == [2]


def test_an_unused_window_is_not_computed():
    assert "shuffle" not in FRAME.with_columns(before=X.shift().over("key")).select("x").explain()


def test_explain_runs_no_task(tiny):
    frame = ddf.range(10**4, partitions=3).select(
        a=col("id").rank(), b=col("id").median().over(col("id") % 2), c=col("id").shift().over("id")
    )
    text = frame.with_columns(col("a").mode(), col("b").n_unique()).explain()
    assert all(strategy in text for strategy in ("range shuffle", "carries", "broadcast", "shuffle back"))


def test_nesting_agrees_with_polars(tiny, rng):
    table = pl.DataFrame({name: rng.integers(top, size=150) for name, top in [("a", 3), ("b", 9), ("x", 50)]})

    def windows(c):
        return {
            "inner": c("x").sum().over("a").max().over("b"),
            "scaled": ((c("x") - c("x").mean()) / c("x").std()).over("a"),
            "twice": c("x").cum_sum().over("a").shift(-2).rank("min"),
            "computed": c("x").cum_max().over(c("a") + c("b"), order_by=c("x") % 7),
            "by_window": c("x").sum().over(c("x") > c("x").mean()),
            "change": c("x").pct_change().over("b"),
            "gaps": c("x").shift(3).backward_fill().over("b"),
        }

    found = random_split(table.to_arrow(), rng).with_columns(**windows(col))
    assert_same(found, table.with_columns(**windows(pl.col)).to_arrow(), ordered=True)


def test_consecutive_calls_share_a_shuffle(tiny):
    frame = (
        FRAME.with_columns(x=X.cum_sum().over("key") * 10)
        .rename({"key": "x", "x": "key"})
        .with_columns(before=col("key").shift().over("x"))
        .with_columns(top=col("before").max().over("x"))
    )
    assert frame.drop("x").to_dict() == {
        "key": [10, 20, 40, 100, 90],
        "before": [None, None, 10, 20, 40],
        "top": [40, 20, 40, 20, 40],
    }
    rows = ddf.range(999, partitions=3).with_columns(x=col("id") // 2)
    text = rows.with_columns(a=col("id").shift().over("x")).filter(col("a").cum_max().over("x") > 0).explain()
    assert text.count("hash shuffle") == 1
    rekeyed = FRAME.with_columns(x=X.sum().over("key"), key=ddf.lit(0)).select(X.sum().over("key"))
    assert rekeyed.to_dict() == {"x": [47] * 5}


def test_a_udf_between_windows(tiny):
    doubled = udf(int)(lambda value: 2 * value)(X.shift()).cum_sum()
    assert FRAME.select(whole=doubled, keyed=doubled.over("key")).to_dict() == {
        "whole": [None, 2, 6, 12, 28],
        "keyed": [None, None, 2, 4, 8],
    }


def test_a_later_column_breaks_no_tie_that_shows():
    rows = parts([(1, "b", 0)], [(1, "a", 9), (0, "c", 5)], names="t word other").distinct()
    places = rows.with_columns(place=col("t").row_number().over(order_by="t")).select("word", "place")
    assert_same(places, {"word": ["c", "a", "b"], "place": [1, 2, 3]})


def test_aggregates_too_large_to_broadcast_are_shuffled(tiny):
    tiny.tuning = replace(tiny.tuning, partition_bytes=16)
    assert FRAME.select(X.to_list().over("key")).to_dict()["x"][:2] == [[1, 3, 5], [2, 8]]
    assert "shuffle back" in tiny.last_run.strategies


def test_a_group_does_not_leak_into_the_next():
    frame = parts([(0, math.nan), (0, 1e300), (1, 0.1)], [(1, 0.2)], names="key x")
    found = frame.select(running=X.cum_sum().over("key"), rolling=X.rolling_sum(2).over("key")).to_dict()
    assert (found["running"][2:], found["rolling"][2:]) == ([0.1, 0.1 + 0.2], [None, 0.1 + 0.2])


def test_rolling_windows_forget_outliers(tiny, rng):
    values = rng.normal(size=120)
    values[[5, 30, 31, 60, 90]] = [1e18, math.inf, -math.inf, math.nan, -1e12]
    spans = np.lib.stride_tricks.sliding_window_view(values, 4)
    with np.errstate(invalid="ignore"):
        expected = {"sum": spans.sum(1), "mean": spans.mean(1), "var": spans.var(1, ddof=1)}
    expected["median"] = np.sort(spans)[:, 1:3].mean(1)
    found = ddf.from_dict({"x": values}, 3).select(
        **{name: getattr(X, f"rolling_{name}")(4) for name in expected}
    )
    assert_same(found, {name: [None] * 3 + each.tolist() for name, each in expected.items()}, ordered=True)


def test_integer_sums_widen_and_then_raise():
    small = parts([100], [100], dtype=pa.int8()).select(a=X.cum_sum(), b=X.rolling_sum(2))
    assert small.to_dict() == {"a": [100, 200], "b": [None, 200]}
    large = parts([(0, 2**62), (1, 2**62)], [(2, 2**62)], names="key x")
    assert large.select(X.cum_sum().over("key")).to_dict() == {"x": [2**62] * 3}
    with pytest.raises(ddf.DDFError, match="overflow"):
        large.select(X.rolling_sum(2)).to_dict()


@pytest.mark.parametrize("dtype", [pa.null(), pa.float64()])
@pytest.mark.parametrize("rows", [0, 2])
def test_no_values(dtype, rows):
    windows = [X.shift(), X.cum_sum(), X.cum_max(), X.rank(), X.rolling_min(2), X.forward_fill(), X.median()]
    placed = [*windows, *(each.over("x") for each in windows), *(each.over(order_by="x") for each in windows)]
    found = parts([None] * rows, [], dtype=dtype).with_columns(**{str(i): w for i, w in enumerate(placed)})
    assert_same(found, {name: [None] * rows for name in found.columns})


@pytest.mark.parametrize(
    ("window", "message"),
    [
        (lambda: X.shift(), r"Sort the frame first, or add \.over\(order_by="),
        (lambda: X.cum_sum().over("key"), "needs a row order"),
        (lambda: X.last().over("key"), "needs a row order"),
        (lambda: X.sum().over("kye"), "Did you mean 'key'"),
        (lambda: X.sum().over("key", order_by="y"), "No column 'y'"),
        (lambda: X.over("key"), "over needs an aggregate or a window"),
        (lambda: col("key").cum_sum().over(order_by="x"), "expected a number"),
        (lambda: X.shift(10**7).over(order_by="x"), "may reach 1,048,576 rows"),
        (lambda: X.shift(1.5), "whole number"),
        (lambda: X.rank("first"), "method must be one of"),
        (lambda: X.rolling_sum(2, min_samples=3), "has only 2 rows"),
    ],
)
def test_mistakes_are_refused_when_planning(window, message):
    with pytest.raises(ddf.PlanError, match=message):
        FRAME.distinct().with_columns(window())


@pytest.mark.parametrize("share", [0.5, 1], ids=["among many", "alone"])
@pytest.mark.parametrize("ordered", [True, False])
def test_a_large_group_with_several_orders_is_never_whole(tiny, rng, monkeypatch, share, ordered):
    keys = np.where(rng.random(400) < share, -1, np.arange(400))
    table = pa.table({"key": keys, "a": rng.integers(9, size=400), "b": rng.permutation(400)})
    frame = ddf.from_arrow(table, 4) if ordered else ddf.from_arrow(table, 4).distinct()
    heights, compute = [0], Windows.__call__
    monkeypatch.setattr(
        Windows, "__call__", lambda self, rows: heights.append(rows.height) or compute(self, rows)
    )
    a, b = col("a"), col("b")
    found = frame.with_columns(
        x=(b - b.mean()).cum_sum().over("key", order_by="a"), y=a.shift().over("key", order_by="b")
    )
    query = f"""
        select key, a, b, sum(gap) over (partition by key order by a, {"place" if ordered else "b"}) x,
        lag(a) over (partition by key order by b) y
        from (select *, rowid place, b - avg(b) over (partition by key) gap from t) order by place"""
    expected = sql(f"select key, a, b, round(x, 6) x, y from ({query})", t=table)
    assert_same(found.with_columns(col("x").round(6)), expected, ordered=ordered)
    assert max(heights) < 100


def test_arithmetic_on_aggregates_is_done_for_each_group(tiny):
    x = col("x")
    frame = parts([(1, 2), (2, None)], [(1, 6), (3, 5)], names="key x")
    spread = (x.max() - x.min()).over("key")
    found = frame.select(
        a=spread * 2 + x.count().over("key"), b=x.sum().over("key") / x.sum(), c=1 - x.median()
    )
    assert found.to_dict() == {"a": [10, None, 10, 1], "b": [8 / 13, None, 8 / 13, 5 / 13], "c": [-4.0] * 4}
    assert len(frame.select(spread * 2)._plan.input.calls) == 1
    long = functools.reduce(operator.add, [x.max()] * 500)
    assert frame.select(x + long).to_dict() == {"x": [3002, None, 3006, 3005]}
