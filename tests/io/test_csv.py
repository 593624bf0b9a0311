import bz2
import csv
import datetime as dt
import gzip
import io
import lzma
import random
import zipfile

import pyarrow as pa
import pytest

import ddf_core as ddf
from ddf_core.io.csv import parser as csv_parser

PEOPLE = {
    "id": [1, 2, 3],
    "name": ["José Silva", "Müller, Anna", 'Zoë "Z"'],
    "paid": [1234.5, -20.25, None],
    "day": [dt.date(2017, 3, 4), dt.date(2017, 11, 23), dt.date(2018, 1, 15)],
}


def people(sep=",", paid=("1234.5", "-20.25", ""), day="%Y-%m-%d", **style):
    out = io.StringIO()
    days = [each.strftime(day) for each in PEOPLE["day"]]
    rows = [list(PEOPLE), *zip(PEOPLE["id"], PEOPLE["name"], paid, days, strict=True)]
    csv.writer(out, delimiter=sep, **{"lineterminator": "\n", **style}).writerows(rows)
    return out.getvalue()


def zipped(content):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("people.csv", content)
    return out.getvalue()


@pytest.fixture(params=["grid", "records"])
def read(request, tmp_path, monkeypatch):
    """Reads these contents, once with each of the two parsers."""
    monkeypatch.setattr(csv_parser, "_SMALL_BLOCK", 0 if request.param == "grid" else 2**30)

    def read(content, **options):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return ddf.read.csv(tmp_path / "t.csv", **options).to_dict()

    return read


SPELLINGS = {
    "plain": people(),
    "semicolons": people(";", ("1234,5", "-20,25", "")),
    "thousands points": people(";", ("1.234,5", "\u221220,25", "")),
    "thousands commas": people(",", ("1,234.5", "-20.25", "")),
    "thousands spaces": people(";", ("1\u00a0234,5", "-20,25", "")),
    "accountants' brackets": people(",", ("1,234.50", "(20.25)", "")),
    "trailing minus": people(";", ("1234,5", "20,25-", "")),
    "tabs": people("\t"),
    "bars": people("|"),
    "all quoted": people(quoting=csv.QUOTE_ALL),
    "crlf": people(lineterminator="\r\n"),
    "cr": people(lineterminator="\r"),
    "no last line end": people().rstrip(),
    "empty rows": "\n" + people().replace("\n2", "\n\n,,,\n  \n2") + ",,,\n\n",
    "title": "Payments, by person\n\n" + people(),
    "title without a gap": "Payments\n" + people(";"),
    "padded title": "Payments,,,\nExported,2024-01-31,,\n,,,\n" + people(),
    "sep line": "sep=;\n" + people(";"),
    "trailing separators": people(lineterminator=",\n"),
    "spaces after separators": people("\t").replace("Müller, Anna", '"Müller, Anna"').replace("\t", ", "),
    **{f"null {null}": people(paid=(" 1234.5 ", "-2.025e1", null)) for null in ("NA", "#N/A", "null", "-")},
    **{form: people(day=form) for form in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y")},
    **{name: people().encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
    **{each.__name__: each.compress(people().encode()) for each in (gzip, bz2, lzma)},
    "zstd": pa.compress(people().encode(), "zstd", asbytes=True),
    "zip": zipped(people().encode("utf-16")),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_files_as_people_save_them(read, spelling):
    assert read(SPELLINGS[spelling]) == PEOPLE


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        *(("cp1252", word) for word in ("Zoë", "5 €", "£5", "São João", "“ok”", "Ångström", "20°", "Ñandú")),
        *(("cp1252", word) for word in ("Genève", "À", "Kraków Muñoz", "Michèle Nîmes Tromsø")),
        ("cp1251", "Иван Петров из Москвы"),
        ("cp1250", "Łukasz mieszka w Łodzi, a Paweł w Gdańsku"),
        ("cp932", "東京の山田さんです"),
    ],
)
def test_windows_code_pages(read, encoding, word):
    assert read(f"n;word\n1;{word}\n".encode(encoding))["word"] == [word]


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        *(("cp1250", word) for word in ("Paweł", "Dvořák", "Gdańsk", "Győr", "Petrović")),
        ("cp1252", "naïve"),
        ("cp1254", "Şişli"),
        ("cp1257", "Rīga"),
        ("cp932", "山田"),
    ],
)
def test_a_code_page_in_doubt_is_refused_with_the_fix(read, encoding, word):
    content = f"n;word\n1;plain\n2;{word}\n".encode(encoding)
    with pytest.raises(ddf.DDFError, match=rf"t\.csv, line 3: .*'{word}' \(encoding='{encoding}'\)"):
        read(content)
    assert read(content, encoding=encoding)["word"][1] == word


def test_the_word_that_tells_the_code_page_may_come_late(read):
    def words(last):
        return "w\nKraków\n" + "plain\n" * 30_000 + f"{last}\n"

    assert read(words("Muñoz").encode("cp1252"))["w"][-1] == "Muñoz"
    assert read(words("Wrocław Gdańsk Paweł").encode("cp1250"))["w"][-1] == "Wrocław Gdańsk Paweł"


@pytest.mark.parametrize(
    ("content", "b"),
    [
        ("\ufeffa,b\r\n1,x\r\n,\r\n2,y\r\n,\r\n", ["x", "y"]),
        ("a,b\r1,TRUE\r,\r2,FALSE\r", [True, False]),
        ("a,b\r\n1,1/31/2024\r\n,\r\n2,2/1/2024\r\n", [dt.date(2024, 1, 31), dt.date(2024, 2, 1)]),
        ("a;b\r\n1;1,5\r\n;\r\n2;3\r\n;", [1.5, 3]),
        ("a\tb\r\n1\tx\r\n\t\r\n2\ty\r\n".encode("utf-16"), ["x", "y"]),
    ],
)
def test_a_spreadsheets_empty_rows_go_but_not_in_silence(read, content, b):
    with pytest.warns(UserWarning, match=r"t\.csv, line 3: .*left out.*empty_rows='keep'"):
        assert read(content) == {"a": [1, 2], "b": b}
    assert read(content, empty_rows="keep")["a"][:3] == [1, None, 2]


@pytest.mark.parametrize("content", ["a,b\r\n1,x\r\n,\r\n2,y\r\n", "a;b\n1;x\n;\n2;y\n"])
def test_empty_rows_that_either_could_have_saved_are_refused_with_the_fix(read, content):
    with pytest.raises(ddf.DDFError, match=r"t\.csv, line 3: .*empty_rows='drop'.*empty_rows='keep'"):
        read(content)
    assert read(content, empty_rows="keep")["a"] == [1, None, 2]
    assert read(content, empty_rows="drop")["a"] == [1, 2]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_they_stay_where_every_column_has_other_nulls(read, end):
    content = end.join(["a,b", "1,", ",", ",y", ""])
    with pytest.warns(UserWarning, match=r"t\.csv, line 3: .*empty_rows='drop'"):
        assert read(content) == {"a": [1, None, None], "b": [None, None, "y"]}


@pytest.mark.filterwarnings("error")
def test_empty_rows_that_are_in_no_doubt(read):
    clean = {"a": [1, 2], "b": ["x", "y"]}
    assert read("Title,\n,\na,b\n1,x\n,\n2,y\n") == clean
    assert read("a,b,\n1,x,\n,,\n2,y,\n") == clean
    assert read("a,b\n1,x\n,\n2,y\n", empty_rows="drop") == clean
    assert read('a,b\r\n1,"x\r\n,\r\n"\r\n2,\r\n') == {"a": [1, 2], "b": ["x\r\n,\r\n", None]}


def test_utf_8_is_never_taken_for_a_code_page(read):
    assert read("w\nJos\ufffd\n") == {"w": ["Jos\ufffd"]}
    long = "x" * (2**17 - 3) + "é"
    assert read(f"w\r{long}\r") == {"w": [long]}
    for filler in (1, 30_000):
        with pytest.raises(ddf.DDFError, match="line 2: the byte 0x93 is not utf-8"):
            read(b"w\n\x93ok\x94\n" + b"plain\n" * filler + "José\n".encode())


def test_the_first_accent_may_come_late(read):
    assert read(("w\n" + "plain\n" * 30_000 + "José\n").encode("cp1252"))["w"][-1] == "José"


@pytest.mark.parametrize(
    "values",
    [
        ["007", "12"],
        ["+5511999990000", "+441130000000"],
        ["12345678901234567890", "1"],
        ["9007199254740993", "0.5"],
        ["192.168.100.200"],
        ["NA", "-"],
        ["2017-02-30", "2017-02-01"],
        ["31/01/24"],
        ["x^y", "\ufeffz"],
    ],
)
def test_text_that_only_looks_like_something_else(read, values):
    assert read("\n".join(["x", *values])) == {"x": values}


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("2017-03-04T05:06:07.25", dt.datetime(2017, 3, 4, 5, 6, 7, 250_000)),
        ("2017-03-04 05:06:07-03:00", dt.datetime(2017, 3, 4, 8, 6, 7, tzinfo=dt.UTC)),
        ("1/31/2024 1:05 PM", dt.datetime(2024, 1, 31, 13, 5)),
        ("31.01.2024 13:05", dt.datetime(2024, 1, 31, 13, 5)),
        ('"January 31, 2024"', dt.date(2024, 1, 31)),
        ("TRUE", True),
    ],
)
def test_other_types(read, value, expected):
    assert read(f"n,x\n1,{value}\n")["x"] == [expected]


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        (
            "n,x\n1,01/01/2017\n2,03/04/2017\n",
            r"line 3, column 'x': '03/04/2017' could be 2017-04-03 \(date_format='%d/%m/%Y'\) or 2017-03-04",
            {"date_format": "%m/%d/%Y"},
            [dt.date(2017, 1, 1), dt.date(2017, 3, 4)],
        ),
        ("n;x\n1;1.234\n", "line 2, column 'x': '1.234' could be 1.234 .* or 1234", {"decimal": ","}, [1234]),
        ('n,x\n1,"1,234"\n', "line 2, column 'x': '1,234' could be", {"decimal": "."}, [1234]),
        ('n,x\n1,"a\nb"\n2\n', "line 4: '2' has 1 fields.*'x'.*pad", {"short_rows": "pad"}, ["a\nb", None]),
        ('n,x\n1,"Hi" you\n', "line 2, column 'x'.*quote=None", {"quote": None}, ['"Hi" you']),
        ('n,x\n1,"a\n2,b\n', "line 2, column 'x'.*opens a quote", {"quote": None}, ['"a', "b"]),
        (
            "x\nLee, Ann\nRoe, Bo\n",
            "line 2: 'Lee, Ann' has 2 fields.*sep=",
            {"sep": ";"},
            ["Lee, Ann", "Roe, Bo"],
        ),
        ("n,x,z\nu,v\nw,1\ny,2\n", "line 2.*pad", {"short_rows": "pad"}, ["v", "1", "2"]),
        ("Towns\nn,x\nRome,big\n", "line 2.*skip_rows=", {"skip_rows": 1}, ["big"]),
    ],
)
def test_a_refusal_names_the_place_and_a_fix_that_works(read, content, message, options, expected):
    with pytest.raises(ddf.DDFError, match=rf"t\.csv, {message}"):
        read(content)
    assert read(content, **options)["x"] == expected


def test_other_columns_settle_an_ambiguous_one(read):
    found = read("a;b;c;d\n1.234;2,5;03/04/2017;25/04/2017\n")
    assert (found["a"], found["c"]) == ([1234], [dt.date(2017, 4, 3)])


@pytest.mark.parametrize("partitions", [1, 40])
def test_backslashes_as_spark_writes_them(read, partitions):
    content = 'n,t\n1,"a,\\"b\\"\n"\n2,"c,\\\\"\n3,d\\e\n4,""\n'
    assert read(content, partitions=partitions)["t"] == ['a,"b"\n', "c,\\", "d\\e", ""]
    assert read('n,t\n1,"C:\\"\n2,"D:\\"\n', partitions=partitions)["t"] == ["C:\\", "D:\\"]


def test_one_column_of_decimal_commas(read):
    assert read("x\n1,5\n2,25\n") == {"x": [1.5, 2.25]}


def test_names(read):
    assert list(read(",a ,a,\n0,1,2,3\n")) == ["column_1", "a", "a_3", "column_4"]
    assert read("a,b\n") == {"a": [], "b": []}
    assert read("1,2\n", header=False) == {"column_1": [1], "column_2": [2]}
    assert read("1,2\n", header=False, schema={"x": str, "y": float}) == {"x": ["1"], "y": [2.0]}


def test_declared_types(read):
    assert read("a,b\n007,-9\n3.0,4\n", schema=int, null_values=-9) == {"a": [7, 3], "b": [None, 4]}
    for value, dtype in [("300", "int8"), ("1.239", pa.decimal128(5, 2)), ("2017-03-04 10:00", "date32")]:
        with pytest.raises(ddf.DDFError, match=f"line 2, column 'a': '{value}' does not fit"):
            read(f"a\n{value}\n", schema={"a": dtype})
    with pytest.raises(ddf.DDFError, match="Did you mean 'age'"):
        read("age\n1\n", schema={"agee": int})


def with_late(path, row, usual="1,10,"):
    """A file in which the sample misses this row."""
    rows = [f"{usual}\n"] * 200_000
    rows[100_003] = f"{row}\n"
    path.write_text("n,x,y\n" + "".join(rows))
    return path


@pytest.mark.parametrize(
    ("row", "expected"), [("1,2.5,", (2.5, None)), ("1,007,", ("007", None)), ("1,NA,4", (None, 4))]
)
def test_a_late_value_widens_the_type(tmp_path, row, expected):
    assert ddf.read.csv(with_late(tmp_path / "t.csv", row)).to_polars().row(100_003)[1:] == expected


@pytest.mark.parametrize(("usual", "code"), [("10", "+441130000000"), ("1.5", "9007199254740993")])
def test_a_late_code_stays_as_it_was_written(tmp_path, usual, code):
    path = with_late(tmp_path / "t.csv", f"1,{code},", f"1,{usual},")
    assert ddf.read.csv(path).to_polars()["x"][100_003] == code


@pytest.mark.parametrize(
    ("usual", "late", "expected"),
    [
        ("2020-02-29", "2021-02-29", "2021-02-29"),
        ("2020-02-29", "2020-03-01 10:00:00", dt.datetime(2020, 3, 1, 10)),
        ("true", "maybe", "maybe"),
        ('"1,5"', '"2,5 kg"', "2,5 kg"),
        ("12", "9999999999999999999", "9999999999999999999"),
        ('"1,234.5"', '"9,007,199,254,740,993"', "9,007,199,254,740,993"),
    ],
)
def test_a_late_value_of_any_kind_is_learnt(tmp_path, usual, late, expected):
    path = with_late(tmp_path / "t.csv", f"1,{late},", f"1,{usual},")
    assert ddf.read.csv(path).to_polars()["x"][100_003] == expected


def test_a_later_fraction_does_not_round_an_earlier_integer(tmp_path):
    rows = ["1,10\n"] * 2_000_000
    rows[100_003], rows[1_900_003] = "1,9007199254740993\n", "1,2.5\n"
    (tmp_path / "t.csv").write_text("n,x\n" + "".join(rows))
    assert ddf.read.csv(tmp_path / "t.csv").to_polars()["x"][100_003] == "9007199254740993"


@pytest.mark.parametrize(
    ("usual", "code"), [("10", "+441130000000"), ("1.5", "9007199254740993"), ('"1,5"', "9007199254740993")]
)
def test_past_the_checked_size_a_late_code_is_refused_not_rounded(tmp_path, monkeypatch, usual, code):
    monkeypatch.setattr("ddf_core.io.csv.reader.CHECKED_CSV_BYTES", 1000)
    frame = ddf.read.csv(with_late(tmp_path / "t.csv", f"1,{code},", f"1,{usual},"))
    with pytest.raises(ddf.DDFError, match=rf"line 100005, column 'x': '\+?{code.lstrip('+')}'"):
        frame.to_arrow()


def test_many_small_files_read_as_each_would_alone(tmp_path):
    expected = []
    for number in range(150):
        rows = [(number * 400 + row, f"a\n{row}") for row in range(400)]
        body = "\n".join(f'{n},"{t}"' for n, t in rows) + "\n" * (number % 3)
        (tmp_path / f"{number:03}.csv").write_text("Title\n\n" * (number == 70) + "n,t\n" + body)
        expected += rows
    assert ddf.read.csv(tmp_path, partitions=3).to_polars().rows() == expected
    (tmp_path / "090.csv").write_text('n,t\n1,"open')
    (tmp_path / "091.csv").write_text('n,t\n2,closed"')
    with pytest.raises(ddf.DDFError, match=r"090\.csv, line 2"):
        ddf.read.csv(tmp_path, schema=str).to_arrow()
    (tmp_path / "090.csv").unlink()
    (tmp_path / "091.csv").write_bytes(b"n,t\n" + b"1,a\n" * 400 + b"2,\xff\n")
    with pytest.raises(ddf.DDFError, match=r"091\.csv, line 402"):
        ddf.read.csv(tmp_path, encoding="utf-8").to_arrow()


def test_rows_that_might_be_data_are_not_taken_for_a_title_in_silence(read):
    content = "name,\nann,\n,\nbob,late\ncy,ok\n"
    with pytest.warns(UserWarning, match=r"t\.csv, line 4: .*skip_rows=0; skip_rows=3"):
        assert read(content) == {"bob": ["cy"], "late": ["ok"]}
    assert read(content, skip_rows=0, empty_rows="keep")["name"] == ["ann", None, "bob", "cy"]


def test_one_files_decimal_mark_does_not_speak_for_another_kind_of_file(tmp_path):
    (tmp_path / "1.csv").write_text("a,b\n1,1.234\n")
    (tmp_path / "2.csv").write_text("a;b\n1;2,5\n")
    with pytest.raises(ddf.DDFError, match=r"different separators.* column 'b'"):
        ddf.read.csv(tmp_path)


@pytest.mark.parametrize("row", ["1,2.5,", "1,007,", "1,2", "1,2,3,4", '1,"2,'])
def test_past_the_checked_size_a_late_value_is_refused_not_misread(tmp_path, monkeypatch, row):
    monkeypatch.setattr("ddf_core.io.csv.reader.CHECKED_CSV_BYTES", 1000)
    frame = ddf.read.csv(with_late(tmp_path / "t.csv", row), partitions=3).select("x")
    with pytest.raises(ddf.DDFError, match=r"t\.csv, line 100005"):
        frame.to_arrow()


@pytest.mark.parametrize("names", [["n"], ["y"], ["n", "x", "y"]])
@pytest.mark.parametrize("rows", ["1,2\n1,2,3,4", "1,2,3,4\n1,2", "1,2,3,\n1,2"])
def test_a_long_and_a_short_row_do_not_hide_each_other(tmp_path, monkeypatch, rows, names):
    monkeypatch.setattr("ddf_core.io.csv.reader.CHECKED_CSV_BYTES", 1000)
    frame = ddf.read.csv(with_late(tmp_path / "t.csv", rows)).select(names)
    with pytest.raises(ddf.DDFError, match=r"line 10000[56]: .* fields, not 3"):
        frame.to_arrow()


def test_a_record_past_the_limit(tmp_path):
    (tmp_path / "t.csv").write_text('a,b\n1,"' + ("x" * 1023 + "\n") * 9000 + '"\n')
    with pytest.raises(ddf.DDFError, match="line 2: the record is longer than the limit of 8 MiB"):
        ddf.read.csv(tmp_path / "t.csv").count()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (gzip.compress(people().encode())[:-20], "Cannot read"),
        (lzma.compress(people().encode())[:-20], "Cannot read"),
        (b"PAR1\x15\x04", "read.parquet"),
    ],
    ids=["empty", "gzip", "xz", "parquet"],
)
def test_unreadable_files(read, content, message):
    with pytest.raises(ddf.DDFError, match=message):
        read(content)


@pytest.mark.parametrize("seed", range(25))
def test_random_text_reads_as_it_was_written_wherever_it_is_cut(read, seed):
    draw = random.Random(seed)
    width, sep, end = draw.randint(1, 4), draw.choice(",;\t"), draw.choice(["\n", "\r\n", "\r"])
    letters = draw.choice(['ab0 ,;"\n\r\té', 'ab"', "abcdefgh0123"])
    rows = [["".join(draw.choices(letters, k=draw.randint(0, 6))) for _ in range(width)] for _ in range(40)]

    def field(value):
        is_bare = (
            value[:1] not in '"' and not set(value) & {sep, "\r", "\n"} and (seed % 2 or '"' not in value)
        )
        return value if is_bare else '"' + value.replace('"', '""') + '"'

    names = list("pqrs"[:width])
    content = "".join(sep.join(map(field, row)) + end for row in [names, *rows])
    found = read(content, sep=sep, schema=str, partitions=draw.randint(1, 12))
    assert [list(row) for row in zip(*found.values(), strict=True)] == rows
