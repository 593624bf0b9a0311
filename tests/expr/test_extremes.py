"""Inputs for which Polars gives a wrong value in silence."""

import datetime as dt
import math
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import ddf_core as ddf
from ddf_core import col, when
from ddf_core.testing.data import parts

X = col("x")


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("size", [1, 2, 3, 6, 13, 500])
def test_a_huge_value_leaves_no_trace_in_later_windows(size, center):
    rng = np.random.default_rng(size)
    values = [1e300, 1e200, 1e100, None, *rng.normal(5, 1, 56).tolist()]
    keys = [0] * 20 + rng.integers(2, size=40).tolist()
    after = (size - 1) // 2 if center else 0
    windows = []
    for row, key in enumerate(keys):
        group = [value for value, each in zip(values, keys, strict=True) if each == key]
        end = keys[:row].count(key) + after + 1
        windows.append([value for value in group[max(end - size, 0) : end] if value is not None])
    options = {"min_samples": 1, "center": center}
    found = [
        ddf.from_dict({"k": keys, "x": values}, partitions=partitions)
        .select(sum=X.rolling_sum(size, **options).over("k"), mean=X.rolling_mean(size, **options).over("k"))
        .to_dict()
        for partitions in (1, 3)
    ]
    assert found[0] == found[1]
    assert found[0]["sum"] == pytest.approx([math.fsum(rows) if rows else None for rows in windows])
    assert found[0]["mean"] == pytest.approx([np.mean(rows) if rows else None for rows in windows])


def test_an_overflow_ends_with_its_window(computed):
    assert computed(X.rolling_sum(2), x=[1e308, 1e308, 1.0, 1.0]) == [None, math.inf, 1e308, 2.0]


def test_a_huge_value_leaves_no_trace_in_a_later_variance(computed):
    assert computed(X.rolling_var(3), x=[1e150, 1e100, 1e50, 1.0, 2.0, 3.0])[-1] == pytest.approx(1)
    decaying = [*(1.5**power for power in range(200, 0, -1)), 1.0, 2.0, 3.0]
    assert computed(X.rolling_var(3), x=decaying)[-1] == pytest.approx(1)


@pytest.mark.parametrize("size", [2, 4])
def test_a_centred_window_of_even_size_leans_back(computed, size):
    found = computed(X.rolling_max(size, min_samples=1, center=True), x=[1, 2, 3, 4])
    assert found == {2: [1, 2, 3, 4], 4: [2, 3, 4, 4]}[size]


@pytest.mark.parametrize(
    ("ticks", "moved"),
    [
        (2**63 - 1, X.dt.round("1d")),
        (2**63 - 1, X.dt.month_end()),
        (1 - 2**63, X.dt.truncate("1d")),
        (1 - 2**63, X.dt.month_start()),
    ],
)
def test_nanoseconds_do_not_wrap(ticks, moved):
    frame = parts([ticks, 0], dtype=pa.timestamp("ns"))
    with pytest.raises(ddf.DDFError, match="does not fit in timestamp"):
        frame.select(moved).to_arrow()
    assert frame.select(when(X.dt.year() == 1970).then(moved.dt.year())).to_dict() == {"x": [None, 1970]}


def test_a_branch_keeps_an_endless_date_from_the_calendar():
    text = when(X < "9999-01-01").then(X.dt.month_end().dt.strftime("%d") + X.dt.strftime("/%m"))
    assert parts([2**31 - 1, 0], dtype=pa.date32()).select(text).to_dict() == {"x": [None, "31/01"]}


def test_a_replacement_names_only_groups_that_exist(computed):
    for pattern, template in [("a", "$5"), ("(a)", "$1st"), ("(?<n>a)", "${m}")]:
        with pytest.raises(ddf.PlanError, match="has no group"):
            X.str.replace_all(pattern, template)
    with pytest.raises(ddf.PlanError, match="has no group 2"):
        parts(["a"]).replace({"(a)": r"\2"}, regex=True)
    assert computed(X.str.replace("(?<n>a)", "$$5 ${1}st $n $0 $"), x=["a"]) == ["$5 ast a a $"]
    assert computed(X.str.replace("a", "$5", literal=True), x=["a"]) == ["$5"]


def test_rolling_means_of_a_long_batch():
    values = np.random.default_rng(0).normal(size=70_000)
    found = ddf.from_dict({"x": values}, partitions=1).select(X.rolling_mean(301, center=True)).to_polars()
    assert found["x"].null_count() == 300
    np.testing.assert_allclose(
        found["x"][150:-150], np.convolve(values, np.ones(301), "valid") / 301, atol=1e-12
    )


@pytest.mark.parametrize(
    ("dtype", "unit", "end"),
    [("date32", "D", 2**31), ("timestamp[us]", "us", 2**63), ("timestamp[ms]", "ms", 2**63)],
)
def test_the_fields_of_the_furthest_moments(dtype, unit, end):
    ticks = [end - 2, 2 - end, -1, 0]
    moments = pa.array(ticks, pa.int32() if unit == "D" else pa.int64()).cast(dtype)
    days = [each // {"D": 1, "us": 86_400 * 10**6, "ms": 86_400 * 10**3}[unit] for each in ticks]
    months = np.array(days, "M8[D]").astype("M8[M]").astype(int)
    found = ddf.from_dict({"x": moments}).select(year=X.dt.year(), month=X.dt.month()).to_dict()
    assert found == {"year": (months // 12 + 1970).tolist(), "month": (months % 12 + 1).tolist()}


@pytest.mark.parametrize(
    ("dtype", "expression"),
    [
        ("date32", X + dt.timedelta(days=9)),
        ("date32", X.dt.epoch("us")),
        ("date32", X.dt.combine(dt.time(1))),
        ("date32", X.dt.round("7d")),
        ("date32", X.dt.strftime("%Y")),
        (pa.timestamp("us"), X.dt.offset_by("9d")),
        (pa.timestamp("ms"), X.dt.date()),
        (pa.timestamp("us", "Asia/Tokyo"), X.dt.hour()),
        (pa.timestamp("ns", "Asia/Tokyo"), X.dt.replace_time_zone(None)),
    ],
)
def test_what_has_no_result_at_the_end_of_the_range_is_an_error(computed, dtype, expression):
    last = pa.array([2**31 - 2], pa.int32()) if dtype == "date32" else pa.array([2**63 - 2])
    with pytest.raises(ddf.DDFError, match=r"at the end of its range|does not fit"):
        computed(expression, x=last.cast(dtype))


@pytest.mark.parametrize("batch", [None, "numpy"])
def test_a_udfs_result_does_not_become_infinite(computed, batch):
    same = ddf.udf("float32", batch=batch)(lambda x: x)
    assert computed(same(X), x=[0.5, math.inf, None])[:2] == [0.5, math.inf]
    with pytest.raises(ddf.DDFError, match=r"cannot hold 1e\+300"):
        computed(same(X), x=[0.5, 1e300])


@pytest.mark.parametrize("keys", [[], ["k"]])
@pytest.mark.parametrize("partitions", [1, 4])
@pytest.mark.parametrize("sign", ["", "-"])
def test_a_sum_of_decimals_is_exact_or_raises(keys, partitions, sign):
    def frame(*digits):
        values = pa.array([Decimal(f"{sign}{each}.25") for each in digits], pa.decimal128(38, 2))
        return ddf.from_arrow(pa.table({"x": values, "k": [1] * len(digits)}), partitions=partitions)

    for total in (X.sum(), X.cum_sum(), X.rolling_sum(4)):
        total = total.over(*keys) if keys else total
        found = frame(*["2" * 36] * 4).select(total=total).to_dict()["total"][-1]
        assert found == Decimal(f"{sign}{'8' * 35}9")
        # Four of these wrap 128 bits to a number that would fit.
        with pytest.raises(ddf.DDFError, match="Decimal overflow"):
            frame(*["9" * 36] * 4).select(total=total).to_dict()


@pytest.mark.parametrize(
    ("dtype", "end"),
    [(pa.date32(), 2**31 - 1), (pa.timestamp("ms"), 2**63 - 1), (pa.timestamp("us", "UTC"), 2**63 - 1)],
)
def test_a_moment_beyond_the_calendar_has_no_text(dtype, end):
    moments = ddf.from_dict({"x": pa.array([0, end, -end], dtype)})
    first, *others = moments.select(X.try_cast(str)).to_dict()["x"]
    assert (first[:10], others) == ("1970-01-01", [None, None])
    with pytest.raises(ddf.DDFError, match=f"{end} since 1970.* cannot be cast to string"):
        moments.select(X.cast(str)).to_dict()


def test_the_logarithm_of_a_power_is_whole(computed):
    powers = list(range(-20, 40))
    assert computed(X.log10(), x=[*(float(f"1e{n}") for n in powers), None]) == [*powers, None]
    assert computed(X.log(2), x=[2.0**n for n in powers]) == powers


def test_a_float_zero_leaves_decimals_exact(computed):
    large = Decimal("12345678901234567890.12")
    assert computed(X + 0.0, x=[large]) == [large]
    assert ddf.from_dict({"x": [large, None]}).fillna(0.0).to_dict() == {"x": [large, 0]}


def test_a_tiny_literal_is_not_a_float32_zero(computed):
    assert computed(X.cast("float32") < 1e-60, x=[0.0]) == [True]


def test_a_float_is_cast_to_the_decimal_that_it_prints_as(computed):
    values = [0.1, -123456789.123, 1e22, 1e-7]
    assert computed(X.cast("decimal(38,15)"), x=values) == [Decimal(repr(value)) for value in values]
    unfit = [999.999, 1e21, 1e300, math.inf, math.nan]
    assert computed(X.try_cast("decimal(5,2)"), x=[1.5, *unfit]) == [Decimal("1.5"), *[None] * 5]


def test_rounding_leaves_a_float_that_has_no_digit_to_lose(computed):
    values = [414743999308679.0, -7479375687311074.0, 123456789012345.67, 1.239, math.inf]
    assert computed(X.round(2), x=[*values, None]) == [*(round(value, 2) for value in values), None]
    assert computed(X.round(1000), x=values) == values


def test_a_listed_nan_leaves_decimals_exact(computed):
    values = [Decimal("12345678901234567890.12"), Decimal("12345678901234567890.13")]
    assert computed(X.is_in([values[0], math.nan]), x=values) == [True, False]
