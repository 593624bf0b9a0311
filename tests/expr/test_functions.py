"""Maths, text, dates, lists and structs against DuckDB."""

import datetime as dt
import math

import pyarrow as pa
import pytest

import ddf_core as ddf
from ddf_core import col, lit, when

key, real, odd, price, day = map(col, ["key", "real", "odd", "price", "day"])
text, word, moment, items, pair = (
    col("text").str,
    col("word"),
    col("moment").dt,
    col("items").list,
    col("pair").list,
)
in_paris = moment.replace_time_zone("UTC").dt.convert_time_zone("Europe/Paris").dt
PARIS = "timezone('Europe/Paris', moment::timestamptz)"
SAME_NAME = [
    "cbrt",
    "exp",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
    "degrees",
    "radians",
    "floor",
    "ceil",
    "sign",
]

CASES = {
    **{f"{name}(real)": getattr(real, name)() for name in SAME_NAME},
    **{f"{name}(price)": getattr(price, name)() for name in ["floor", "ceil", "sign", "abs", "exp"]},
    **{f"a{name}(real / 99)": getattr(real / 99, f"arc{name}")() for name in ["sin", "cos", "tan"]},
    "sqrt(abs(key)) + ln(key + 4) + log2(key + 4)": key.abs().sqrt() + (key + 4).log() + (key + 4).log(2),
    "log10(key + 4) + ln(key + 4)": (key + 4).log10() + (key + 3).log1p(),
    "atan2(key, real)": ddf.arctan2("key", "real"),
    "round(real, 2)": real.round(2),
    "round(price, 1)": price.round(1, "half_away_from_zero"),
    "round_even(key / 2, 0)": (key / 2).round(),
    "key + key": key.round(1) + key.floor(),
    "isfinite(odd)": odd.is_finite(),
    "isinf(odd)": odd.is_infinite(),
    "if(isnan(odd), key, odd)": odd.fill_nan(key),
    "greatest(odd, key, 1)": ddf.greatest("odd", "key", 1),
    "least(odd, real)": ddf.least("odd", "real"),
    "greatest(price, key)": ddf.greatest(["price", "key"]),
    "least(word, text)": ddf.least("word", "text"),
    "case when odd < key then key else odd end": odd.clip(key),
    "case when key < 0.5 then 0.5 when key > 7 then 7 else key end": key.clip(0.5, 7),
    "case when key <= 0 then 'a' when key <= 2.5 then 'b' when key > 2.5 then 'c' end": key.cut(
        [0, 2.5], labels=[*"abc"]
    ),
    "case when odd < 0 then '[-inf, 0)' when not isnan(odd) then '[0, inf)' end": odd.cut(
        [0], left_closed=True
    ),
    "length(text)": text.len_chars(),
    "strlen(text)": text.len_bytes(),
    "upper(text) || lower(word)": text.to_uppercase() + word.str.to_lowercase(),
    "reverse(text)": text.reverse(),
    "regexp_matches(text, '\\d$')": text.contains(r"\d$"),
    "contains(text, word)": text.contains(word, literal=True),
    "contains('ab', word)": lit("ab").str.contains(word, literal=True),
    "contains(text, '.') or contains(text, 'ö')": text.contains_any([".", "ö"]),
    "starts_with(text, word)": text.starts_with(word),
    "ends_with(text, 'c')": text.ends_with("c"),
    "nullif(instr(text, 'l'), 0) - 1": text.find("l"),
    "len(regexp_extract_all(text, '[a-c]'))": text.count_matches("[a-c]"),
    "nullif(regexp_extract(text, '(\\w) (\\d+)', 2), '')": text.extract(r"(\w) (\d+)", 2),
    "regexp_extract_all(text, '\\d+')": text.extract_all(r"\d+"),
    "regexp_replace(text, '(\\d+)', '<\\1>')": text.replace(r"(\d+)", "<${1}>"),
    "replace(text, '.', '$1')": text.replace_all(".", "$1", literal=True),
    "trim(text)": text.strip_chars(),
    "ltrim(text, 'a,')": text.strip_chars_start("a,"),
    "rtrim(text)": text.strip_chars_end(),
    "regexp_replace(text, '^a,|C$', '')": text.strip_prefix("a,").str.strip_suffix("C"),
    "lpad(text, greatest(length(text), 5)::int, '*')": text.pad_start(5, "*"),
    "rpad(text, greatest(length(text), 5)::int, ' ')": text.pad_end(5),
    "printf('%03d', key)": key.cast(str).str.zfill(3),
    "substr(text, 2, 3)": text.slice(1, 3),
    "substr(text, 3)": text.slice(2),
    "left(text, key)": text.head(key),
    "right(text, key)": text.tail(key),
    "split(text, ',')": text.split(","),
    "concat_ws('-', text, key, day)": ddf.concat_str("text", "key", "day", separator="-", ignore_nulls=True),
    "word || price || flag": ddf.concat_str("word", "price", "flag"),
    **{
        f"{name}(moment)": getattr(moment, name)()
        for name in ["year", "quarter", "month", "week", "day", "hour", "minute", "second"]
    },
    "isodow(day) + dayofyear(day) * 10 + isoyear(day) * 10000": day.dt.weekday()
    + day.dt.ordinal_day() * 10
    + day.dt.iso_year() * 10000,
    "microsecond(moment) % 1000000": moment.microsecond(),
    "day(last_day(moment))": moment.days_in_month(),
    "last_day(day)": day.dt.month_end(),
    "moment::date": moment.date(),
    "moment::time": moment.time(),
    "moment": moment.date().dt.combine(moment.time()),
    "time_bucket(interval 5 minute, moment)": moment.truncate("5m"),
    "time_bucket(interval 90 minute, moment)": moment.truncate(dt.timedelta(minutes=90)),
    "date_trunc('week', moment)": moment.truncate("1w"),
    "date_trunc('quarter', day)::date": day.dt.truncate("1q"),
    "date_trunc('hour', moment + interval 30 minute)": moment.round("1h"),
    "moment - interval 13 month": moment.offset_by("-1y1mo"),
    "(day + interval 2 month)::date": day.dt.offset_by("2mo"),
    "floor(epoch(moment))::bigint": moment.epoch("s"),
    "epoch_us(moment) // 1": moment.epoch(),
    "epoch_ns(day)": day.dt.epoch("ns"),
    "strftime(moment, '%d/%m/%Y %H:%M:%S.%f')": moment.strftime("%d/%m/%Y %H:%M:%S.%f"),
    "moment::timestamp": moment.strftime("%d/%m/%Y %T.%f").str.to_datetime("%d/%m/%Y %T.%f"),
    "(epoch_us(moment) - epoch_us(day)) // 3600000000": (col("moment") - day).dt.total_hours(),
    f"hour({PARIS})": in_paris.hour(),
    f"{PARIS}::date": in_paris.date(),
    f"date_trunc('day', {PARIS})": in_paris.truncate("1d").dt.replace_time_zone(None),
    "make_date(2000 + key, 2, 28)": ddf.date(key + 2000, 2, 28),
    "len(items)": items.len(),
    "items[1]": items.first(),
    "items[-1]": items.last(),
    "items[if(key < 0, key, key + 1)]": items.get(key, null_on_oob=True),
    "case when len(items) > 1 then items[2] end": when(items.len() > 1).then(items.get(1)),
    **{f"list_{name}(items)": getattr(items, name)() for name in ["sum", "min", "max", "median"]},
    **{f"list_{name}(pair)": getattr(pair, name)() for name in ["sum", "min", "max"]},
    "list_avg(items)": items.mean(),
    "list_unique(items)": items.n_unique(),
    "if(key is null, null, list_contains(items, key))": items.contains(key),
    "list_contains(pair, 4)": pair.contains(4),
    "list_sort(items, 'desc', 'nulls last')": items.sort(descending=True),
    "items[2:3]": items.slice(1, 2),
    "items[:2]": items.head(2),
    "items[greatest(len(items) - 1, 1):]": items.tail(2),
    "pair[1]": pair.get(0),
    "list_filter(items, lambda x: x is not null)": items.drop_nulls(),
    "replace(text, ',', '+')": text.split(",").list.join("+"),
    "items || [key, 300]": ddf.concat_list("items", "key", 300),
    "[key, real]": ddf.concat_list("key", "real"),
    "{key: key, one: 1}": ddf.struct("key", one=1),
    "place.y": col("place").struct.field("y"),
    "place.x": col("place").struct.rename_fields(["a", "b"]).struct.field("a"),
    "if(place is null, null, {x: key, y: place.y})": col("place").struct.with_fields(x=key),
}


@pytest.mark.parametrize("query", CASES)
def test_agrees_with_duckdb(agrees, query):
    dtype = agrees(CASES[query], query)
    assert (
        not pa.types.is_integer(dtype)
        or dtype == pa.int64()
        or query.startswith(("items[", "list_m", "case"))
    )


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (key.str.len_chars(), "expected text, not int32"),
        (key.str.to_date(), "expected text"),
        (word.sqrt(), "expected a number"),
        (word.dt.year(), "expected a date or timestamp"),
        (day.dt.hour(), "expected a time"),
        (day.dt.strftime("%H"), "lacks"),
        (day.dt.offset_by("3h"), "cannot move"),
        (moment.truncate("5 minutes"), "not a period"),
        (moment.truncate("1mo2d"), "cannot mix"),
        (text.to_datetime("%F %T %Z"), "several zones"),
        (moment.truncate("0m"), "longer than zero"),
        (moment.convert_time_zone("UTC"), "with a time zone"),
        (text.to_date("%Q"), "not a format"),
        (key.cut([2, 1]), "must increase"),
        (word.list.len(), "expected a list"),
        (items.join(","), "a list of text"),
        (items.contains("a"), "do not mix"),
        (col("place").struct.field("X"), "Did you mean 'x'"),
        (ddf.greatest("key", "word"), "do not mix"),
    ],
)
def test_a_type_mistake_is_found_when_planning(table, expression, message):
    with pytest.raises(ddf.PlanError, match=message):
        ddf.from_arrow(table).select(expression)


@pytest.mark.parametrize(
    "build",
    [
        lambda: text.contains("("),
        lambda: text.extract("a"),
        lambda: text.pad_start(3, "ab"),
        lambda: moment.replace_time_zone("Europe/Pariss"),
        lambda: key.cut([1], labels=["a"]),
        lambda: key.round(-1),
    ],
)
def test_a_bad_argument_is_refused_at_once(build):
    with pytest.raises(ddf.PlanError):
        build()


x = col("x")


@pytest.mark.parametrize(
    ("expression", "good", "bad", "message"),
    [
        (x.str.to_date(), "2017-04-03", "03/04/2017", "'03/04/2017'"),
        (x.str.to_date(), "2017-04-03", "03-04-17", "'03-04-17'"),
        (x.str.to_date("%d/%m/%Y"), "01/01/0001", "03/04/17", "'03/04/17' does not match"),
        (x.str.to_datetime("%F", time_unit="ns"), "2020-01-01", "2500-01-01", "2500"),
        (x * 1e6, dt.timedelta(1), dt.timedelta(1000), "1000 days"),
        (x.str.to_time("%Hh%M"), "08h30", "25h00", "'25h00'"),
        (
            x.str.to_datetime("%F %R", time_zone="Europe/Paris"),
            "2021-03-28 03:30",
            "2021-03-28 02:30",
            "02:30",
        ),
        (x.str.to_integer(base=16), "ff", "fg", "'fg'"),
        (
            x.dt.replace_time_zone("Europe/Paris"),
            dt.datetime(2021, 1, 1),
            dt.datetime(2021, 10, 31, 2, 30),
            "02:30",
        ),
        (
            x.cast("timestamp[ns]").dt.offset_by("300y").dt.year(),
            dt.datetime(1900, 1, 1),
            dt.datetime(2020, 1, 1),
            "2020",
        ),
        (ddf.date(2021, 2, x), 28, 29, "day 29"),
        (x.list.get(1), [1, None], [1], "no index 1"),
        (x.list.sum(), [2**62, 1], [2**62, 2**62], str(2**63)),
    ],
)
def test_a_bad_value_is_named_unless_its_row_is_left_out(computed, expression, good, bad, message):
    with pytest.raises(ddf.DDFError, match=message):
        computed(expression, x=[good, None, bad])
    expected = computed(expression, x=[good])
    columns = {"x": [good, bad], "ok": [True, False]}
    assert computed(when("ok").then(expression), **columns) == [*expected, None]
    kept = ddf.from_dict(columns).filter("ok").filter(expression.is_null() | lit(True))
    assert kept.count() == 1


def test_lenient_parsing_gives_null(computed):
    assert computed(x.str.to_date("%d/%m/%Y", strict=False), x=["3/4/2017", "soon"]) == [
        dt.date(2017, 4, 3),
        None,
    ]


def test_an_offset_in_the_text_fixes_the_instant(computed):
    parsed = x.str.to_datetime("%F %R%z", time_zone="Asia/Tokyo")
    assert computed(parsed.dt.hour(), x=["2020-01-01 10:00+0100"]) == [18]


def test_a_day_whose_midnight_was_skipped_starts_at_one(computed):
    noon = x.str.to_datetime(time_zone="America/Sao_Paulo")
    assert computed(noon.dt.truncate("1d").dt.strftime("%F %R"), x=["2017-10-15 12:00"]) == [
        "2017-10-15 01:00"
    ]


def test_columns_of_only_nulls_are_taken(computed):
    for expression in (x.sqrt(), x.str.slice(1), x.dt.year(), x.list.sum(), x.str.to_date("%F"), x.cut([1])):
        assert computed(expression, x=[None, None]) == [None, None]


def test_outside_the_domain_is_nan(computed):
    assert all(map(math.isnan, computed(x.sqrt(), x=[-1]) + computed(x.log(), x=[-1])))
