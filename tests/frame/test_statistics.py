"""Statistics of degenerate inputs, and their refusals."""

import math

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

import ddf_core as ddf
from ddf_core import col
from ddf_core.testing.data import parts, random_table

FRAME = parts([(1.0, 0.1, "a")], [(2.0, 0.1, "b"), (4.0, 0.1, "a")], names="x constant word")
NO_ROWS = FRAME.filter(col("x") > 9)


def test_undefined_statistics_are_nan():
    with_nan = parts([1.0], [math.nan, 2.0])
    assert math.isnan(FRAME.correlation("x", "constant"))
    assert math.isnan(
        parts([(x, 0.1) for x in range(999)], [(5, 0.1)] * 7, names="x y").correlation("x", "y")
    )
    assert math.isnan(FRAME.limit(1).covariance("x", "x"))
    assert math.isnan(with_nan.correlation("x", "x"))
    assert np.isnan([*NO_ROWS.ks_test("x"), *with_nan.ks_test("x")]).all()


def test_covariance_does_not_cancel():
    frame = parts([(1e10 + 2, 1e9)], [(1e10 + 4, 1e9 + 1), (1e10 + 6, 1e9 + 2)], names="a b")
    assert (frame.covariance("a", "b"), frame.correlation("a", "b")) == pytest.approx((2, 1), rel=1e-12)


def test_tables_of_no_rows():
    assert NO_ROWS.cross_tab("x", "word").to_dict() == {"x": []}
    assert NO_ROWS.freq_items("word").to_dict() == {"word": [], "count": []}
    assert NO_ROWS.describe("x").to_dict()["x"] == [0, 0, *[None] * 7]


def test_describe_takes_every_type(rng):
    table = random_table(rng)
    summary = ddf.from_arrow(table).with_columns(words=col("word").to_set()).describe().to_polars()
    assert [float(summary[name][1]) for name in table.column_names] == [each.null_count for each in table]
    assert summary["day"][4] == "1969-12-20"


def test_support_is_inclusive():
    assert ddf.range(100).select(x=col("id") < 7).freq_items("x", 0.07).to_dict()["count"] == [93, 7]


def test_ks_test_takes_a_function():
    expected = stats.kstest([1, 2, 4], stats.expon(0, 3).cdf)
    assert FRAME.ks_test("x", stats.expon.cdf, (0, 3)) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FRAME.correlation("x", "word"), "expected a number"),
        (lambda: FRAME.ks_test("x", "normal"), "Did you mean 'norm'"),
        (lambda: FRAME.ks_test("x", "gamma"), "does not take args"),
        (lambda: FRAME.ks_test("x", "norm", (0, -1)), "out of its range"),
        (lambda: FRAME.freq_items("x", 5), "from 0 to 1"),
        (lambda: FRAME.rename({"x": "statistic"}).describe(), "Rename it"),
        (lambda: ddf.range(20_000).cross_tab("id", "id"), "at most 10,000 columns"),
    ],
)
def test_mistakes_are_refused(call, message):
    with pytest.raises(ddf.DDFError, match=message):
        call()


@pytest.mark.parametrize("dtype", [pa.timestamp("ns"), pa.timestamp("ns", "Europe/Rome"), pa.duration("ns")])
def test_cross_tab_tells_nanoseconds_apart(dtype):
    table = pa.table({"a": [0] * 7, "b": pa.array([1, 2, 2, 3000, 3000, 3000, None], dtype)})
    assert list(ddf.from_arrow(table).cross_tab("a", "b").to_dict().values()) == [[0], [1], [2], [3], [1]]


def test_cross_tab_refuses_times_of_day_that_it_cannot_name():
    frame = ddf.from_arrow(pa.table({"a": [0], "b": pa.array([1], pa.time64("ns"))}))
    with pytest.raises(ddf.DataError, match="nanoseconds"):
        frame.cross_tab("a", "b")
    assert list(frame.cast({"b": "string"}).cross_tab("a", "b").to_dict().values()) == [[0], [1]]
