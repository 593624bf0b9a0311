"""Aggregates on awkward values and types, and the promises of the approximate ones."""

import datetime as dt
import math

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import ddf_core as ddf
from ddf_core import col
from ddf_core.runtime.settings import Tuning
from ddf_core.testing.data import parts
from ddf_core.testing.oracle import assert_same, sql

INF, NAN = math.inf, math.nan


@pytest.fixture(params=[Tuning(), Tuning(batch_rows=2, bucket_rows=1)], ids=["together", "spread"])
def either_way(request):
    with ddf.Session("local") as session:
        session.tuning = request.param
        yield


@pytest.mark.parametrize(
    ("values", "fraction", "expected"),
    [
        ([1.0, INF, INF, INF], 0.5, INF),
        ([1.0, 2.0, INF], 0.5, 2.0),
        ([-INF, 1.0], 0.5, -INF),
        ([-INF, INF], 0.5, NAN),
        ([-NAN, 1.0, 3.0], 0.5, 3.0),
        ([NAN, 1.0, 3.0], 0.75, NAN),
        ([-1.7e308, 1.7e308], 0.5, 0.0),
        ([-0.0, 0.0, -1.0, None], 0.5, 0.0),
        ([None, None], 0.5, None),
    ],
)
def test_quantiles_of_awkward_values(either_way, values, fraction, expected):
    frame = parts(values[:1], [], values[1:], dtype=pa.float64())
    found = frame.agg(exact=col("x").quantile(fraction), approximate=col("x").approx_quantile(fraction))
    assert_same(found, {"exact": [expected], "approximate": [expected]})


@pytest.mark.parametrize("draw", ["normal", "poisson", "standard_cauchy"])
def test_selection_agrees_with_numpy(tiny, rng, draw):
    values = getattr(rng, draw)(size=701) + (1e9 if draw == "normal" else 0)
    fractions = [0, 1, 0.1, 0.29, *rng.random(4)]
    found = ddf.from_dict({"x": values}, 3).agg(col("x").quantile(q).alias(str(q)) for q in fractions)
    assert found.to_polars().row(0) == pytest.approx(np.quantile(values, fractions), rel=1e-14)


def test_nan_and_infinity_are_values(either_way):
    x = col("x")
    frame = parts([1.0, NAN], [-0.0, INF, None], [0.0, -NAN, NAN])
    results = [x.min(), x.max(), x.sum(), x.var(), x.n_unique(), x.approx_n_unique(), x.mode(), x.to_set()]
    found = frame.agg(**{str(index): each for index, each in enumerate(results)})
    expected = [0.0, NAN, NAN, NAN, 4, 4, NAN, [0.0, 1.0, INF, NAN]]
    assert_same(found, {str(index): [each] for index, each in enumerate(expected)})
    assert_same(parts([INF], [1.0]).agg(a=x.mean(), b=x.std()), {"a": [INF], "b": [NAN]})


@pytest.mark.parametrize(
    "values",
    [
        [[2], [1], [1]],
        [{"a": 2}, {"a": 1}, {"a": 1}],
        [b"b", b"a", b"a"],
        [dt.time(2), dt.time(1), dt.time(1)],
    ],
)
def test_values_and_keys_of_any_type(either_way, values):
    x, (high, low, _) = col("x"), values
    frame = parts(values[:1], [None], values[1:])
    found = frame.agg(a=x.first("x"), b=x.max_by("x"), c=x.to_list("x"), d=x.to_set(), e=x.n_unique())
    assert_same(found, {"a": [low], "b": [high], "c": [[low, low, high]], "d": [[low, high]], "e": [2]})
    assert frame.select(n=x.count().over("x"), before=x.shift().over("x")).to_dict() == {
        "n": [1, 0, 2, 2],
        "before": [None, None, None, low],
    }


@pytest.mark.parametrize("dtype", [pa.null(), pa.int64()])
@pytest.mark.parametrize("rows", [0, 5])
def test_no_values(either_way, dtype, rows):
    x = col("x")
    nulls = [
        x.sum(),
        x.mean(),
        x.max(),
        x.median(),
        x.approx_quantile(0.5),
        x.mode(),
        x.last("x"),
        x.min_by("x"),
    ]
    others = [x.n_unique(), x.approx_n_unique(), x.to_list(), x.to_list("x"), x.to_set()]
    frame = parts([None] * rows, [], dtype=dtype)
    found = frame.agg(**{str(index): each for index, each in enumerate(nulls + others)})
    expected = [*[None] * len(nulls), 0, 0, [], [], []]
    assert_same(found, {str(index): [each] for index, each in enumerate(expected)})


def test_the_median_of_times_is_a_time(either_way):
    days = [dt.datetime(2024, 1, day) for day in (1, 2, 5, 9)]
    found = parts(days[:1], days[1:]).agg(at=col("x").median(), gap=col("x").diff().median())
    assert found.to_dict() == {"at": [dt.datetime(2024, 1, 3, 12)], "gap": [dt.timedelta(3)]}


def test_sketches_are_close_and_do_not_depend_on_the_split(rng):
    rows = 120_000
    table = pl.DataFrame(
        {
            "key": rng.choice(3, rows, p=[0.7, 0.01, 0.29]),
            "n": np.arange(rows),
            "x": 1e9 + rng.lognormal(size=rows),
        }
    )
    found = [
        ddf.from_arrow(table.sample(fraction=1, shuffle=True, seed=count), count)
        .group_by("key")
        .agg(col("n").approx_n_unique(), col("x").approx_quantile(0.9))
        .sort("key")
        .to_dict()
        for count in (1, 3, 25)
    ]
    assert found[0] == found[1] == found[2]
    for key, distinct, quantile in zip(*found[0].values(), strict=True):
        group = table.filter(key=key)
        assert distinct == pytest.approx(group.height, rel=0.03)
        assert (group["x"] < quantile).mean() == pytest.approx(0.9, abs=0.001)


def test_windows_inside_an_aggregate_span_its_group():
    frame = parts([("a", 1), ("b", 10)], [("a", 5), ("b", 30)], names="key x")
    found = frame.group_by("key").agg(far=(col("x") - col("x").mean()).max(), step=col("x").diff().sum())
    assert_same(found, {"key": ["a", "b"], "far": [2.0, 10.0], "step": [4, 20]})


def test_selecting_only_aggregates_gives_one_row():
    assert ddf.range(4).select(col("id").sum(), unit="m").to_dict() == {"id": [6], "unit": ["m"]}


@pytest.mark.parametrize(
    ("aggregate", "message"),
    [
        (lambda: col("id").first(), "Sort the frame first, or give order_by="),
        (lambda: col("id").to_list(), "needs a row order"),
        (lambda: col("id").first(order_by="di"), "No column 'di'"),
        (lambda: col("id").first(descending=True), "needs an order_by"),
        (lambda: col("id").sum().over("id"), "expected an aggregate"),
        (lambda: col("id").any(), "expected true or false"),
        (lambda: col("id").approx_quantile(50), "from 0 to 1"),
    ],
)
def test_mistakes_are_refused_when_planning(aggregate, message):
    with pytest.raises(ddf.PlanError, match=message):
        ddf.range(3).distinct().agg(aggregate())


@pytest.mark.parametrize(
    ("keys", "decision"),
    [
        (lambda rng, rows: rng.integers(50, size=rows), "it shrank 16 of 16"),
        (lambda rng, rows: np.arange(rows) // 4, "it shrank 16 of 16"),
        (lambda rng, rows: rng.integers(3000, size=rows), "it shrank 2 of 2"),
        (lambda rng, rows: rng.integers(rows, size=rows), "too few keys repeat"),
        (lambda rng, rows: np.arange(rows) * (rng.random(rows) < 0.6), "too few keys repeat"),
    ],
    ids=["few", "clustered", "across batches", "many", "hot among unique"],
)
def test_reducing_first_is_tried_where_it_pays(rng, keys, decision):
    table = pa.table({"key": keys(rng, 32_000)})
    with ddf.Session("local") as session:
        session.tuning = Tuning(batch_rows=2000)
        found = ddf.from_arrow(table, 2).group_by("key").agg(n=ddf.count())
        assert_same(found, sql("select key, count(*) n from t group by key", t=table))
        assert decision in str(session.last_run)
