"""The masks may clear only rows that the pattern matches, and should clear the usual ones."""

import random

import polars as pl
import pytest

import ddf_core as ddf
from ddf_core.io.csv import numbers as csv_numbers
from ddf_core.io.csv.dialect import Dialect
from ddf_core.io.csv.grammar import rows_pattern, value_pattern
from ddf_core.io.text.grammar import match_whole
from ddf_core.io.text.notation import Number

INTEGERS = ["0", "-7", "10", "", "-0", "9" * 15]
USUAL = {
    "": INTEGERS,
    ".": [*INTEGERS, "0.5", "-10.007", "8.", "1." + "0" * 200],
    ",": [*INTEGERS, "0,5", "-1,25"],
    None: ["", "a-1.", "007", "x" * 63, "y" * 300, '"a;\n""b"'],
}
ODD = ["007", "-01", "-", "--1", "1-", "1.2.3", ".5", "2.5", "2,5", "1e5", "+5", "9" * 16, "-" + "9" * 19]
ODD += ["NA", '"3"', '"', 'a"b', "1;2", "\n", "1\r2", " 1", "é", "/", ":"]


@pytest.mark.parametrize("seed", range(8))
def test_the_masks_agree_with_the_pattern(monkeypatch, seed):
    monkeypatch.setattr(csv_numbers, "_LEAST_BYTES", 0)
    draw = random.Random(seed)
    for _ in range(100):
        kinds = dict(zip("pqrs", draw.choices(list(USUAL), k=draw.randint(2, 4)), strict=False))
        marks = {name: mark for name, mark in kinds.items() if mark is not None}
        numbers = {
            name: Number(pl.Float64() if mark else pl.Int64(), None, mark) for name, mark in marks.items()
        }
        dialect = Dialect(";", '"', names=tuple(kinds))
        pattern = rows_pattern(dialect, {name: value_pattern(each, ";") for name, each in numbers.items()})
        rows = [[draw.choice(USUAL[mark]) for mark in kinds.values()] for _ in range(draw.randint(2, 40))]
        end = draw.choice(["\n", "\r\n"])
        texts = ["".join(";".join(row) + end for row in rows).encode()]
        assert csv_numbers.doubtful_rows(texts[0], dialect, marks) == b""
        if draw.random() < 0.1:
            rows[0].append(rows[-1].pop())
        for _ in range(2):
            row = draw.choice(rows)
            row[draw.randrange(len(row))] = draw.choice(ODD)
            texts.append("".join(";".join(row) + end for row in rows).encode())
        doubtful = [csv_numbers.doubtful_rows(text, dialect, marks) for text in texts]
        assert match_whole(pattern, doubtful) == match_whole(pattern, texts)


@pytest.mark.parametrize(("late", "value"), [("2.5", 2.5), ("007", "007"), ("1e-3", 0.001), ("NA", None)])
def test_a_late_value_in_a_large_file_has_its_say(tmp_path, late, value):
    lines = [f"{n},word {n}\n" for n in range(200_000)]
    lines[104_001] = f"{late},odd\n"
    (tmp_path / "t.csv").write_text("n,w\n" + "".join(lines))
    assert ddf.read.csv(tmp_path / "t.csv").filter(ddf.col("w") == "odd").to_dict()["n"] == [value]
