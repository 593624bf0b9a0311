"""Comparisons, conditionals, casts, replacement and literals."""

import datetime as dt
import itertools
import operator
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest

import ddf_core as ddf
from ddf_core import col, lit, when

x, key, odd, flag, word, price, day = map(col, ["x", "key", "odd", "flag", "word", "price", "day"])
NAN = float("nan")
CASES = {
    **{
        f"{left} {symbol} {right}": compare(col(left), col(right))
        for (left, right), (symbol, compare) in itertools.product(
            [("odd", "key"), ("odd", "odd"), ("price", "key"), ("word", "text"), ("day", "moment")],
            [("=", operator.eq), ("<", operator.lt), (">=", operator.ge)],
        )
    },
    "odd = 'nan'::double": odd == NAN,
    "key < 5000000000": key < 5_000_000_000,
    "key = 2.5": key == 2.5,
    "price between 0.15 and 0.5": price.is_between(0.15, 0.5),
    "day < timestamp '1970-01-01 12:00'": day < "1970-01-01 12:00",
    "word is not distinct from text": word.eq_missing(col("text")),
    "flag and key > 3 or not odd > 0": flag & (key > 3) | ~(odd > 0),
    "flag or null": flag | None,
    "key in (1, 2.5, 5000000000)": key.is_in([1, 2.5, 5_000_000_000]),
    "odd in (0, 'nan'::double)": odd.is_in([0, NAN]),
    "price in (0.15, -3)": price.is_in([0.15, -3]),
    "day in ('1970-01-01', '1969-12-31')": day.is_in(["1970-01-01", dt.date(1969, 12, 31)]),
    "word != word": word.is_in([]),
    "word = 'a'": word.is_in({"a", None}),
    "coalesce(key, price, 0.125)": ddf.coalesce("key", "price", Decimal("0.125")),
    "coalesce(key, 0.5)": key.fill_null(0.5),
    "coalesce(day, '2000-01-01')": day.fill_null("2000-01-01"),
    "coalesce(items, [])": col("items").fill_null([]),
    "case when flag then price else 0 end": when(flag).then(price).otherwise(0),
    "case when flag then null when key > 0 then key else 5000000000 end": when(flag)
    .then(None)
    .when(key > 0)
    .then(key)
    .otherwise(5_000_000_000),
    "case key when 1 then 2 when 2 then 1 else key end": key.replace({1: 2, 2: 1}),
    "case when key = 1 then 0.5 else key end": key.replace({1: 0.5}),
    "case when word is null then '?' else nullif(word, '') end": word.replace({"": None, None: "?"}),
    "case when isnan(odd) then null when odd = 0 then 7 else odd end": odd.replace({NAN: None, 0: 7}),
    "trunc(real)::int": col("real").cast("int32"),
    "try_cast(text as bigint)": col("text").try_cast(int),
    "try_cast(key as utinyint)": key.try_cast("uint8"),
    "price::text": price.cast(str),
    "price": price.cast(str).cast(pa.decimal128(9, 2)),
    "moment": col("moment").cast(str).cast("timestamp[us]"),
    "moment::date": col("moment").cast("date32"),
    "key != 0": key.cast(bool),
    "items::double[]": col("items").cast(list[float]),
}


@pytest.mark.parametrize("query", CASES)
def test_agrees_with_duckdb(agrees, query):
    agrees(CASES[query], query)


def random_branches(rng, depth):
    """An expression whose casts fail on rows that do not reach them, and the same as a Python function."""
    if not depth:
        name = f"text{rng.integers(3)}"
        return col(name).cast(int), lambda row: row[name] and int(row[name])
    (left, of_left), (right, of_right) = (
        random_branches(rng, depth - 1),
        random_branches(rng, rng.integers(depth)),
    )
    name = f"flag{rng.integers(3)}"
    return [
        (when(name).then(left).otherwise(right), lambda row: of_left(row) if row[name] else of_right(row)),
        (left.fill_null(right), lambda row: of_right(row) if of_left(row) is None else of_left(row)),
        (
            when(name).then(0).when(left > 1).then(left).otherwise(right),
            lambda row: 0 if row[name] else of_left(row) if (of_left(row) or 0) > 1 else of_right(row),
        ),
    ][rng.integers(3)]


@pytest.mark.parametrize("seed", range(15))
def test_a_branch_sees_only_the_rows_that_reach_it(computed, seed):
    rng = np.random.default_rng(seed)
    expression, function = random_branches(rng, 3)
    choices = {f"text{i}": ["1", "2", "bad", None] for i in range(3)} | {
        f"flag{i}": [True, False, None] for i in range(3)
    }
    rows, expected = [], []
    for values in itertools.product(*choices.values()):
        row = dict(zip(choices, values, strict=True))
        try:
            expected.append(function(row))
        except ValueError:
            continue
        rows.append(row)
    assert computed(expression, **{name: [row[name] for row in rows] for name in choices}) == expected


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (300, "int8"),
        (-1, "uint64"),
        (NAN, "int64"),
        (2.0**63, "int64"),
        (1e300, "float32"),
        (1000, pa.decimal128(4, 2)),
        ("1.5", "int64"),
        ("1e50", "float32"),
        ("2500-01-01", "timestamp[ns]"),
        ([1], pa.list_(pa.int64(), 2)),
        ("", "float64"),
        ("yes please", "bool"),
        ("2021-02-29", "date32"),
        (dt.datetime(2500, 1, 1), "timestamp[ns]"),
        (dt.timedelta(days=200_000), "duration[ns]"),
    ],
)
def test_a_value_that_does_not_fit_raises_or_is_null(computed, value, dtype):
    with pytest.raises(ddf.DDFError, match="cannot be cast"):
        computed(x.cast(dtype), x=[None, value])
    assert computed(x.try_cast(dtype), x=[value]) == [None]


def test_items_and_fields_are_cast_as_values_are(computed):
    dtype = pa.struct({"days": pa.list_(pa.date32())})
    values = [{"days": [" 2017-04-03", None]}, None, {"days": ["03/04/2017"]}]
    expected = [{"days": [dt.date(2017, 4, 3), None]}, None, {"days": [None]}]
    assert computed(x.try_cast(dtype), x=values) == expected
    assert computed(x.cast(dtype), x=values[:2]) == expected[:2]
    with pytest.raises(ddf.DDFError, match="'03/04/2017' cannot be cast"):
        computed(x.cast(dtype), x=values)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("key", list[int]), ("items", str), ("day", dt.time), ("place", pa.struct({"z": pa.int8()}))],
)
def test_a_cast_that_no_value_passes_is_refused_when_planning(table, name, dtype):
    for cast in (col(name).cast, col(name).try_cast):
        with pytest.raises(ddf.PlanError, match="cannot be cast"):
            ddf.from_arrow(table).select(cast(dtype))


def test_nanoseconds_compare_with_days_beyond_their_range(computed):
    moments = pa.array([dt.datetime(2020, 1, 1), None], pa.timestamp("ns"))
    assert computed(x < dt.date(9999, 12, 31), x=moments) == [True, None]
    assert computed(x == "2020-01-01", x=moments) == [True, None]
    assert computed(x > col("y"), x=moments, y=[dt.datetime(1, 1, 1)] * 2) == [True, None]


def test_a_mapping_that_changes_the_type_must_cover_every_value(computed):
    assert computed(x.replace({"a": 1}), x=["a", None]) == [1, None]
    with pytest.raises(ddf.DDFError, match="holds 'b'"):
        computed(x.replace({"a": 1}), x=["a", "b"])


def test_large_integers_are_matched_exactly(computed):
    values = [2**53, 2**53 + 1]
    assert computed(x.is_in([2**53 + 1, 0.5]), x=values) == [False, True]
    assert computed(x == 2.0**53, x=values) == [True, False]
    assert computed(x.replace({2.0**53: 0}), x=values) == [0, 2**53 + 1]


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        2**64 - 1,
        "x",
        b"x",
        Decimal("-0.010"),
        Decimal("1E+3"),
        dt.date(1, 1, 1),
        dt.time(1, 2, 3, 4),
        dt.timedelta(-1, 2, 3),
        dt.datetime(2020, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=5, minutes=30))),
        [1, None],
        [1, 2.5],
        {"a": 1, "b": ["c"]},
        np.float32(0.5),
        np.datetime64("2020-01-01T10:00"),
    ],
    ids=repr,
)
def test_a_literal_comes_back_unchanged(computed, value):
    assert computed(lit(value), x=[1, 2]) == [value, value]


def test_a_nanosecond_literal_keeps_its_nanoseconds(computed):
    import pandas as pd

    moments = pa.array([1000, 1001], pa.timestamp("ns"))
    for value in (np.datetime64(1001, "ns"), pd.Timestamp(1001)):
        assert computed(x == value, x=moments) == [False, True]
        assert computed(x.is_in([value]), x=moments) == [False, True]


def test_an_expression_has_no_truth_value():
    with pytest.raises(ddf.PlanError, match="no truth value"):
        assert 0 < x < 1


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo", "America/New_York"])
def test_a_moment_in_any_zone_compares_by_its_instant(computed, zone):
    # The last two are both 01:30 in New York.
    moments = [dt.datetime(2020, 11, 1, hour, 30, tzinfo=dt.UTC) for hour in (4, 5, 6)]
    x, last = pa.array(moments, pa.timestamp("us", "America/New_York")), moments[2].astimezone(ZoneInfo(zone))
    assert computed(col("x") < last, x=x) == [True, True, False]
    assert computed(col("x").is_in([last]), x=x) == [False, False, True]
    assert computed(col("x") == last.isoformat(), x=x) == [False, False, True]


@pytest.mark.parametrize("written_in", [dt.UTC, ZoneInfo("Europe/Rome"), ZoneInfo("America/New_York")])
@pytest.mark.parametrize("day", [(2021, 10, 31), (2200, 7, 1), (1850, 7, 1)])
def test_a_zoned_literal_keeps_its_instant(day, written_in):
    moments = [dt.datetime(*day, hour, 30, tzinfo=dt.UTC) for hour in range(3)]
    column = pa.array(moments, pa.timestamp("us", "Europe/Rome"))
    value = moments[1].astimezone(written_in)
    found = ddf.from_arrow(pa.table({"x": column})).select(same=x == value, ticks=lit(value).cast("int64"))
    assert found.to_dict() == {"same": [False, True, False], "ticks": [column[1].value] * 3}
