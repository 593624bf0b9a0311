"""Moving and casting moments, against Python's calendar and zones."""

import datetime as dt
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ddf_core as ddf
from ddf_core import col

X = col("x")
DAY, HOUR = dt.timedelta(days=1), dt.timedelta(hours=1)
CHANGES = [
    ("America/New_York", "2021-03-14 07:00Z"),
    ("America/New_York", "2020-11-01 06:00Z"),
    ("America/Sao_Paulo", "2017-10-15 03:00Z"),
    ("America/Asuncion", "2017-10-01 04:00Z"),
    ("America/Havana", "2021-11-07 05:00Z"),
    ("Australia/Lord_Howe", "2021-10-02 15:30Z"),
    ("Pacific/Apia", "2011-12-30 10:00Z"),
]


def results(expression, values, dtype=None):
    return ddf.from_arrow(pa.table({"x": pa.array(values, dtype)})).select(expression).to_arrow()["x"]


def around(zone, change):
    start = dt.datetime.fromisoformat(change)
    return [(start + dt.timedelta(minutes=n)).astimezone(ZoneInfo(zone)) for n in range(-3000, 3000, 23)]


@pytest.mark.parametrize("unit", ["ms", "ns"])
@pytest.mark.parametrize(("zone", "change"), CHANGES)
def test_days_follow_the_wall_clock_over_a_change(zone, change, unit):
    moments = around(zone, change)
    for expression, move in [
        (X.dt.offset_by("1d"), lambda at: at + DAY),
        (X.dt.offset_by("-1d2h"), lambda at: (at - DAY).astimezone(dt.UTC) - 2 * HOUR),
        (X.dt.offset_by("0d"), lambda at: at),
        (X.dt.truncate("1d"), lambda at: at.replace(hour=0, minute=0, fold=0)),
        (X.dt.round("1d"), lambda at: (at + 12 * HOUR).replace(hour=0, minute=0)),
        (X.dt.month_start(), lambda at: at.replace(day=1, fold=0)),
    ]:
        found = results(expression.dt.epoch("s"), moments, pa.timestamp(unit, zone))
        assert found.to_pylist() == [move(at).timestamp() for at in moments]


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_a_zoned_timestamp_is_cast_by_its_wall_clock(unit):
    moments, dtype = around(*CHANGES[0]), pa.timestamp(unit, CHANGES[0][0])
    assert results(X.cast(dt.date), moments, dtype).to_pylist() == [at.date() for at in moments]
    assert results(X.try_cast(dt.time), moments, dtype).to_pylist() == [at.time() for at in moments]


@pytest.mark.parametrize("dtype", [pa.date32(), pa.timestamp("us"), pa.timestamp("ns")])
@pytest.mark.parametrize(("period", "months"), [("1mo", 1), ("1q", 3), ("1y", 12)])
def test_rounding_to_months_gives_the_nearest_start(period, months, dtype):
    kind = dt.date if dtype == pa.date32() else dt.datetime
    starts = [kind(year, month, 1) for year in (1971, 1970, 1969, 1968) for month in range(1, 13, months)]
    moments = [kind(1968, 1, 1) + n * 17 * HOUR for n in range(1400)]
    nearest = [min(sorted(starts, reverse=True), key=lambda start: abs(start - at)) for at in moments]
    assert results(X.dt.round(period), moments, dtype).to_pylist() == nearest


def test_a_period_keeps_its_nanoseconds_or_is_refused():
    for ticks in (1500, -1500):
        moved = results(X.dt.offset_by(pd.Timedelta(ticks)), [0], pa.timestamp("ns"))
        assert moved[0].value == ticks
    assert results(X + pd.Timedelta(1), [0], pa.date32())[0].value == 1
    for expression in (X.dt.offset_by("1500us"), X.dt.truncate("1500us")):
        with pytest.raises(ddf.PlanError, match="finer than"):
            results(expression, [0], pa.timestamp("ms"))


@pytest.mark.parametrize(
    ("dtype", "text"),
    [
        (pa.timestamp("ns"), "1970-01-01 00:00:00.00000001"),
        (pa.timestamp("ns", "Asia/Tokyo"), "1970-01-01 09:00:00.000000010"),
        (pa.timestamp("ns", "Asia/Tokyo"), "1970-01-01T00:00:00.000000010Z"),
        (pa.time64("ns"), "00:00:00.000000010"),
    ],
)
def test_literals_keep_their_nanoseconds(dtype, text):
    listed = pa.array([10], dtype)
    for test in (
        X.eq_missing(text),
        X.eq_missing(listed[0]),
        X.is_in([text]),
        X.is_in(listed),
        X.is_in(pl.Series(listed)),
    ):
        assert results(test.alias("x"), [0, 10, 11], dtype).to_pylist() == [False, True, False]


def test_an_offset_is_not_dropped_from_a_literal():
    for value, text in ((dt.time(1), "01:00+02:00"), (dt.date(2020, 1, 1), "2020-01-01T00:00+14:00")):
        with pytest.raises(ddf.PlanError):
            results(X.eq_missing(text), [value])


@pytest.mark.parametrize(
    "dtype", [pa.timestamp("s"), pa.timestamp("s", "UTC"), pa.duration("s"), pa.time32("ms"), pa.time64("us")]
)
def test_a_number_counts_the_unit_that_its_cast_names(dtype):
    expected = pa.array([5000, None], dtype).to_pylist()
    assert results(X.cast(dtype), [5000, None]).to_pylist() == expected
    assert results(X.cast(str(dtype)), [5000.0, None]).to_pylist() == expected
    assert results(X.try_cast(dtype), [5000, 2**62]).to_pylist() == expected


@pytest.mark.parametrize("expression", [-X, X.abs(), X.dt.total_microseconds()])
def test_an_extreme_duration_raises(expression):
    with pytest.raises(ddf.DDFError, match="64 bits"):
        results(expression, [-(2**63)], pa.duration("ms"))


@pytest.mark.parametrize("unit", ["us", "ns"])
def test_seconds_since_1970_are_an_instant_in_any_zone(unit):
    parsed = X.str.to_datetime("%s", time_unit=unit, time_zone="Asia/Tokyo")
    assert results(parsed, ["1600000000"])[0].as_py() == dt.datetime.fromtimestamp(1600000000, dt.UTC)


@pytest.mark.parametrize("method", ["cast", "try_cast"])
def test_a_named_unit_holds_for_text_and_inside_lists_and_structs(method):
    cast, five = getattr(X, method), dt.timedelta(seconds=5)
    moment = dt.datetime(1970, 1, 1) + five
    assert results(cast("duration[s]"), ["5", None]).to_pylist() == [five, None]
    assert results(cast("list<timestamp[s]>"), [[5, None], None]).to_pylist() == [[moment, None], None]
    assert results(cast(list[pa.duration("s")]), [[5]]).to_pylist() == [[five]]
    fields = pa.struct({"a": pa.int8(), "b": pa.list_(pa.duration("s"), 1), "c": pa.time32("ms")})
    found = results(cast(fields), [{"a": 5, "b": [5.5], "c": 5000}])
    assert found.to_pylist() == [{"a": 5, "b": [five], "c": moment.time()}]


def test_a_cast_to_a_coarser_unit_drops_the_rest():
    ticks = [-1500, -1000, 0, 1999]
    for source, dtype, expected in [
        (pa.timestamp("ms"), "timestamp[s]", [n // 1000 * 1000 for n in ticks]),
        (pa.duration("ms"), "duration[s]", [int(n / 1000) * 1000 for n in ticks]),
    ]:
        assert results(X.cast(dtype), ticks, source).cast(pa.int64()).to_pylist() == expected
    assert results(X.cast("time32[s]"), ["01:02:03.9"]).to_pylist() == [dt.time(1, 2, 3)]
    assert results(X.try_cast("timestamp[s]"), [-(2**63)], pa.timestamp("ms")).null_count == 1
    with pytest.raises(ddf.DDFError, match=rf"{2**62} cannot be cast to timestamp\[s\]"):
        results(X.cast("list<timestamp[s]>"), [[2**62]])


@pytest.mark.parametrize("as_text", [X.cast(str), ddf.concat_str(X)], ids=["cast", "concat_str"])
def test_text_names_the_very_moment(as_text):
    times = [dt.time(1, 2, 3), dt.time(1, 2, 3, 500)]
    assert ddf.from_dict({"x": times}).select(x=as_text).to_dict()["x"] == list(map(dt.time.isoformat, times))
    instants = [dt.datetime(year, 1, 1, tzinfo=dt.UTC) for year in (1970, 2000)]
    zoned = ddf.from_dict({"x": pa.array(instants, pa.timestamp("us", "Africa/Monrovia"))})
    assert list(map(dt.datetime.fromisoformat, zoned.select(x=as_text).to_dict()["x"])) == instants


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_a_move_by_days_keeps_the_unit(unit):
    dtype = pa.timestamp(unit, "America/New_York")
    start = pd.Timestamp("2021-03-13 02:30:00.123456789", tz=dtype.tz).as_unit(unit)
    moments = [start, start + 5 * HOUR]
    moved = results(X.dt.offset_by("1d"), moments, dtype)
    assert moved.to_pylist() == [moments[0] + 24 * HOUR, moments[1] + 23 * HOUR]
    for expression in (X.dt.offset_by("1mo"), X.dt.truncate("1d"), X.dt.round("1w"), X.dt.month_end()):
        assert results(expression, moments, dtype).type == dtype


def test_midnight_in_utc_is_compared_with_dates():
    days = [dt.date(2024, 3, day) for day in (15, 16, 17)]
    for text in ("2024-03-16T00:00:00Z", "2024-03-16 00:00+00:00"):
        assert results(text <= X, days).to_pylist() == [day >= days[1] for day in days]
        assert results(X.is_in([text]), days).to_pylist() == [day == days[1] for day in days]
    with pytest.raises(ddf.PlanError, match="do not mix"):
        results(X >= "2024-03-16 00:00+02:00", days)
