"""Calls that Polars and PySpark habits lead to."""

import datetime as dt
import math

import pytest

import ddf_core as ddf
from ddf_core import col
from ddf_core.testing.data import parts

X = col("x")
FRAME = parts([(4, "a b"), (1, "c")], [(9, None), (None, "d")], names="x s")


def test_a_window_is_a_key():
    groups = FRAME.dropna("x").group_by(high=X.mean() < X)
    found = groups.agg(total=X.sum(), spread=(X - X.min()).max()).sort("high")
    assert found.to_dict() == {"high": [False, True], "total": [5, 9], "spread": [3, 0]}
    schema = {"x": int, "s": str, "high": bool}
    firsts = groups.map_groups(lambda rows: rows.head(1), schema, "polars").sort("x")
    assert firsts.to_dict() == {"x": [4, 9], "s": ["a b", None], "high": [False, True]}


def test_a_star_selects_every_column():
    assert FRAME.select("*", y=X + 1).columns == ["x", "s", "y"]
    assert FRAME.rename({"s": "*"}).select("*").columns == ["*"]


def test_filter_takes_several_conditions():
    assert FRAME.filter(X > 1, X.max() > X).to_dict()["x"] == [4]


def test_explode_takes_an_expression():
    found = FRAME.explode(col("s").str.split(" ").alias("word")).select("x", "word")
    assert found.to_dict() == {"x": [4, 4, 1, None], "word": ["a", "b", "c", "d"]}


def test_statistics_take_expressions():
    assert FRAME.covariance(X.sqrt(), X.sqrt()) == pytest.approx(1)
    assert FRAME.correlation(-X, "x") == pytest.approx(-1)
    assert FRAME.correlation(X.exp(), "x", "spearman") == pytest.approx(1)


def test_a_seed_may_follow_the_fraction():
    assert ddf.range(99).sample(0.5, 7).to_dict() == ddf.range(99).sample(0.5, seed=7).to_dict()


def test_null_count_and_is_not_nan():
    assert FRAME.agg(X.null_count()).to_dict() == {"x": [1]}
    assert parts([1.0, math.nan, None]).select(X.is_not_nan()).to_dict() == {"x": [True, False, None]}


def test_dates_have_a_mean_and_quantiles():
    days = parts([dt.date(2020, 1, 1)], [None, dt.date(2020, 1, 2)])
    found = days.agg(a=X.mean(), b=X.median(), c=X.approx_quantile(0.5)).to_dict()
    assert list(found.values()) == [[dt.datetime(2020, 1, 1, 12)]] * 3


def test_replacing_null_leaves_columns_of_other_types():
    assert FRAME.replace({None: 0}).to_dict() == {"x": [4, 1, 9, 0], "s": ["a b", "c", None, "d"]}
    assert parts(["m", None]).replace({"m": 1, None: 0}).to_dict() == {"x": [1, 0]}


def test_cleaning_rounds_no_identifier():
    ids = parts([2**53 + 1, 2], [None])
    for cleaned in (ids.fillna(strategy="mean"), ids.fillna(strategy="median"), ids.replace({2: 2.5})):
        with pytest.raises(ddf.DDFError, match="rounds 9007199254740993"):
            cleaned.to_dict()
    assert ids.replace({2**53 + 1: 0.5}).to_dict() == {"x": [0.5, 2.0, None]}
