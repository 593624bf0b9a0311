"""Checking blocks by pattern must find what looking at every value does."""

import datetime as dt
import random

import duckdb
import pytest

import ddf_core as ddf
from ddf_core.io.csv import parser as csv_parser
from ddf_core.io.csv.grammar import value_pattern
from ddf_core.io.text import reader as text
from ddf_core.io.text.grammar import match_whole
from ddf_core.io.text.notation import notations
from ddf_core.types import parse_type

USUAL = [
    ["1", "-20", "0", ""],
    ["1.5", "-2e3", "7", "8."],
    ["2020-02-29"],
    ["true", "FALSE"],
    [""],
    ["a", '"b\n""c"'],
]
RARE = [
    *(
        "2.5",
        "007",
        "-0",
        "+5",
        "+441130000000",
        "9007199254740993",
        "9223372036854775808",
        "1e400",
        " 4",
        '"3"',
    ),
    *(
        "NA",
        '""',
        "nan",
        "x",
        'q"r',
        '"1,5"',
        "1.234",
        "2021-02-29",
        "2020-01-01 10:00:00",
        "03/04/2020",
        "\\N",
    ),
]


def outcome(path):
    try:
        table = ddf.read.csv(path, empty_rows="keep", partitions=2).to_polars()
    except ddf.DDFError as error:
        return str(error)
    return repr((table.schema, table.rows()))


@pytest.mark.parametrize("seed", range(40))
def test_a_sampled_and_checked_file_reads_as_a_small_one(tmp_path, monkeypatch, seed):
    draw = random.Random(seed)
    pools = draw.sample(USUAL, 3)
    rows = [[draw.choice(pool) for pool in pools] for _ in range(400)]
    for _ in range(seed % 3):
        draw.choice(rows[100:300])[draw.randrange(3)] = draw.choice(RARE)
    end = draw.choice(["\n", "\r\n"])
    (tmp_path / "t.csv").write_text(end.join(map(",".join, [list("pqr"), *rows])), newline="")
    with monkeypatch.context() as patch:
        patch.setattr(csv_parser, "_SMALL_BLOCK", 2**30)
        expected = outcome(tmp_path / "t.csv")
    monkeypatch.setattr(text, "SAMPLES", 2)
    monkeypatch.setattr(text, "SAMPLE_BYTES", 200)
    assert outcome(tmp_path / "t.csv") == expected


def test_the_pattern_of_dates_knows_the_calendar():
    pattern = value_pattern(notations(parse_type("date32"), True, None)[0], ",")
    for year in (1900, 2000, 2023, 2024):
        real = {str(dt.date(year, 1, 1) + dt.timedelta(day)) for day in range(366)}
        days = [f"{year}-{month:02}-{day:02}" for month in range(14) for day in range(33)]
        assert match_whole(pattern, [day.encode() for day in days]) == [day in real for day in days]


@pytest.mark.parametrize("partitions", [1, 7])
def test_one_late_quote_counts_in_its_own_file_alone(tmp_path, partitions):
    lines = "".join(f"{number},word\n" for number in range(300_000))
    (tmp_path / "a.csv").write_text(f"n,text\n{lines}")
    (tmp_path / "b.csv").write_text(f'n,text\n{lines}1,"x,\n2,y"\n3,end\n')
    found = ddf.read.csv(tmp_path, partitions=partitions).to_polars()
    assert found.rows() == duckdb.sql(f"""from read_csv('{tmp_path}/*.csv', quote='"')""").fetchall()
