"""Values that the samples miss read as they would in a small file, or stop the job."""

import csv
import datetime as dt
import gzip
import io
import json
import random
import warnings
from decimal import Decimal

import pyarrow as pa
import pytest

import ddf_core as ddf
from ddf_core.io.csv import empty_rows
from ddf_core.io.csv import reader as csv_reader
from ddf_core.io.json import reader as json_reader
from ddf_core.io.text import files
from ddf_core.io.text import reader as text


def shrink(patch, is_checked):
    """Makes a few kilobytes a large file, whose samples are its two ends."""
    patch.setattr(text, "SAMPLES", 2)
    patch.setattr(text, "SAMPLE_BYTES", 100)
    patch.setattr(text, "HEAD_BYTES", 100)
    patch.setattr(empty_rows, "HEAD_BYTES", 100)
    patch.setattr(files, "HEAD_BYTES", 100)
    if not is_checked:
        patch.setattr(text, "CHECKED_BYTES", 100)
        patch.setattr(text, "CHECKED_REMOTE_BYTES", 100)
        patch.setattr(csv_reader, "CHECKED_CSV_BYTES", 100)
        patch.setattr(json_reader, "CHECKED_REGULAR_BYTES", 100)


@pytest.fixture(params=["local", "remote", "compressed"])
def read_late(request, tmp_path, monkeypatch):
    """Reads the row of line 302, past the checked size."""
    shrink(monkeypatch, is_checked=False)

    def read_late(usual, late, sep=";", **options):
        content = "\n".join([f"x{sep}y", *[usual] * 300, late, *[usual] * 100, ""]).encode()
        (tmp_path / "t.csv").write_bytes(gzip.compress(content) if request.param == "compressed" else content)
        scheme = "local://" * (request.param == "remote")
        return ddf.read.csv(f"{scheme}{tmp_path}/t.csv", **options).to_polars().row(300)

    return read_late


@pytest.mark.parametrize(
    ("dtype", "usual", "late"),
    [
        *((dtype, "10", late) for dtype in ("float64", "int64", None) for late in ("1.000", "1,000")),
        ("float64", "", "1.234"),
        (pa.decimal128(10, 3), "10", "1.234"),
        (None, "1e3", "1.234"),
        ("date32", "01/01/2020", "03/04/2020"),
        (None, "01/01/2020", "03/04/2020"),
        (None, "01/01/2020 10:00", "03/04/2020 10:00"),
    ],
)
def test_past_the_checked_size_two_meanings_are_refused(read_late, dtype, usual, late):
    fix = "date_format=" if "/" in late else "decimal="
    with pytest.raises(ddf.DDFError, match=rf"t\.csv, line 302, column 'x': '{late}' .*{fix}"):
        read_late(f"{usual};a", f"{late};a", schema=dtype and {"x": dtype})


@pytest.mark.parametrize(
    ("usual", "late", "options", "expected"),
    [
        ("1,5;a", "1.234;a", {"schema": {"x": float}}, 1234),
        ("1.5;a", "1,234.5;a", {}, 1234.5),
        ("10;0,5", "1.234;0,5", {"schema": {"x": float}}, 1234),
        ("10;0,5", "1.000;0,5", {"schema": {"x": int}}, 1000),
        ("10;0,5", "1.000;0,5", {}, 1000),
        (";0,5", "1.234;0,5", {"schema": {"x": float}}, 1234),
        ("10;0.5", "1.234;0.5", {"schema": {"x": float}}, 1.234),
        ("10;a", "1.234;a", {"schema": {"x": float}, "decimal": ","}, 1234),
        ("10,a", "1.234,a", {"schema": {"x": pa.decimal128(10, 3)}, "sep": ","}, Decimal("1.234")),
        ("01/01/2020;12/31/2020", "03/04/2020;12/31/2020", {}, dt.date(2020, 3, 4)),
    ],
)
def test_past_the_checked_size_a_known_convention_holds(read_late, usual, late, options, expected):
    assert read_late(usual, late, **options)[0] == expected


@pytest.mark.parametrize("late", ["5", "2,5", "TRUE", "31/01/2020"])
def test_a_column_that_was_empty_does_not_turn_other_types_into_text(read_late, late):
    with pytest.raises(ddf.DDFError, match=f"line 302, column 'x': '{late}' .*schema="):
        read_late(";a", f"{late};a")
    assert read_late(";a", f"{late};a", schema={"x": str})[0] == late
    assert read_late(";a", "5 apples;a")[0] == "5 apples"


@pytest.mark.parametrize("form", ['{"x":%s}\n', '{"x":{"k":%s}}\n', '{"x":[%s]}\n'])
def test_a_key_that_was_null_does_not_turn_numbers_into_text(tmp_path, monkeypatch, form):
    shrink(monkeypatch, is_checked=False)
    nulls = ["null"] * 200
    (tmp_path / "t.json").write_text("".join(form % each for each in [*nulls, '"a"', 5, *nulls]))
    with pytest.raises(ddf.DDFError, match=r"line 202, column 'x': .*5.*schema="):
        ddf.read.json(tmp_path / "t.json").to_arrow()


def test_a_late_decimal_comma_reopens_the_check_of_other_columns(tmp_path, monkeypatch):
    shrink(monkeypatch, is_checked=True)
    usual = "10\t10\n" * 200
    (tmp_path / "t.csv").write_text(f"x\ty\n{usual}1.5\t0,25\n{usual}")
    assert ddf.read.csv(tmp_path / "t.csv", schema={"x": float}).to_polars().row(200) == (1.5, 0.25)


# Each has a type that may be given, the usual spellings, and the late ones.
NUMBERS = ["1.234", "1,234", "1.000", "1,000", "2.5", "2,5", "1.234,5", "1,234.5", "1 234,5", "1\u00a0234"]
ODD_NUMBERS = [" 7 ", "007", "(3.75)", "1.234-", "NA", "-", "\\N", "inf", "1e3", "+441130000000", "true"]
DAYS = [
    "03/04/2020",
    "13/04/2020",
    "04/13/2020",
    "03-04-2020",
    "2020-03-04",
    "03.04.2020",
    " 03/04/2020",
    "?",
]
TIMES = ["03/04/2020 1:00 PM", "2020-03-04 10:00:00+02:00", "2020-03-04T10:00:00.123456789", "2020-03-04"]
KINDS = [
    *[("float64", ["10", "1.5", "1,5", "1.234", "1,234", "1e3", " 4", "NA"], NUMBERS)] * 3,
    ("float64", ["10", "1.5", "1,5"], ODD_NUMBERS),
    ("int64", ["10", "1.000.000", "2.0"], NUMBERS + ODD_NUMBERS),
    (pa.decimal128(12, 3), ["10", "1,5"], NUMBERS),
    ("bool", ["true", "FALSE"], ["yes", "0", " true", "NA", "True"]),
    ("date32", ["01/01/2020", "13/01/2020", "01/13/2020", "03/04/2020", "2020-01-01"], DAYS),
    ("timestamp[us]", ["01/01/2020 10:00", "2020-01-01 10:00:00"], TIMES),
    (pa.timestamp("us", "Europe/Paris"), ["2020-01-01 10:00:00Z", "2020-01-01 10:00:00"], TIMES),
    ("string", ["plain", "José"], ["Zoë", "NA", " a ", "Привет из Москвы", "Łódź żółć gęślą", 'a "b"']),
]


def written(rows, sep, end):
    if sep is None:
        return "".join(
            json.dumps(dict(zip("pq", row, strict=True)), ensure_ascii=False) + end for row in rows
        )
    csv.writer(lines := io.StringIO(), delimiter=sep, lineterminator=end).writerows([["p", "q"], *rows])
    return lines.getvalue()


def outcome(read, path, schema):
    with warnings.catch_warnings(action="ignore"):
        try:
            return read(path, schema=schema, partitions=2).to_dict()
        except ddf.DDFError as error:
            return error


@pytest.mark.parametrize("seed", range(150))
def test_a_large_file_reads_as_a_small_one_or_is_refused(tmp_path, monkeypatch, seed):
    draw = random.Random(seed)
    kinds = draw.choices(KINDS, k=2)
    schema = {name: kind[0] for name, kind in zip("pq", kinds, strict=True) if draw.random() < 0.6}
    usual = [draw.choice([*kind[1], ""]) for kind in kinds]
    usual[0] = usual[0] if any(usual) else kinds[0][1][0]
    late = [draw.choice([*kind[2], each]) for kind, each in zip(kinds, usual, strict=True)]
    late = draw.choice([late, late, [late[0], usual[1]], [late[0], usual[1]], ["", ""]])
    rows = [*[usual] * 250, late, *[usual] * 50]
    sep, end = draw.choice([";", ";", ",", "\t", None]), draw.choice(["\n", "\r\n"])
    page = next(
        (name for word, name in (("П", "cp1251"), ("Ł", "cp1250")) if word in "".join(late)), "cp1252"
    )
    encoding = draw.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", page])
    read = ddf.read.csv if sep else ddf.read.json
    parts = draw.choice([[rows], [rows[:100], rows[100:]]])
    for number, part in enumerate(parts):
        (tmp_path / f"{number}.txt").write_bytes(written(part, sep, end).encode(encoding, "replace"))

    small = outcome(read, tmp_path, schema)
    for is_checked in (True, False):
        shrink(monkeypatch, is_checked)
        large = outcome(read, tmp_path, schema)
        assert isinstance(large, ddf.DDFError) or large == small, (usual, late, schema, sep, is_checked)


@pytest.mark.parametrize(("late", "encoding"), [("Łódź żółć gęślą", "cp1250"), ("Zoë", "utf-8")])
def test_a_late_word_in_another_encoding_is_refused(tmp_path, monkeypatch, late, encoding):
    shrink(monkeypatch, is_checked=False)
    usual = "1,José\n".encode("cp1252") * 200
    (tmp_path / "t.csv").write_bytes(b"n,t\n" + usual + f"2,{late}\n".encode(encoding) + usual)
    with pytest.raises(ddf.DDFError, match=r"t\.csv, line 202: .* the cp1252 .*encoding="):
        ddf.read.csv(tmp_path / "t.csv").to_arrow()


@pytest.mark.parametrize(
    ("usual", "late", "encoding"),
    [
        ("José", "Zoë paid 5 € for crème brûlée in São Paulo", "cp1252"),
        ("Müller", "Straße", "cp1252"),
        ("Привет из Москвы и доброго вечера", "Щука съела ёжика", "cp1251"),
    ],
)
def test_new_letters_of_the_same_code_page_are_read(tmp_path, monkeypatch, usual, late, encoding):
    shrink(monkeypatch, is_checked=False)
    (tmp_path / "t.csv").write_text("n,t\n" + f"1,{usual}\n" * 200 + f"2,{late}\n", encoding)
    assert ddf.read.csv(tmp_path / "t.csv").to_dict()["t"] == [usual] * 200 + [late]


@pytest.mark.parametrize("checked_bytes", [100, 2**30])
@pytest.mark.parametrize(("sep", "end"), [(";", "\n"), (",", "\r\n")])
def test_a_late_row_of_bare_separators_is_not_guessed(tmp_path, monkeypatch, sep, end, checked_bytes):
    shrink(monkeypatch, is_checked=False)
    monkeypatch.setattr(csv_reader, "CHECKED_CSV_BYTES", checked_bytes)
    usual = [["1", "a"]] * 300
    (tmp_path / "t.csv").write_text(written([*usual, ["", ""], *usual], sep, end), newline="")
    with pytest.raises(ddf.DDFError, match=r"t\.csv, line 302: .*empty_rows="):
        ddf.read.csv(tmp_path / "t.csv").to_arrow()
    assert ddf.read.csv(tmp_path / "t.csv", empty_rows="drop").to_arrow().num_rows == 600
