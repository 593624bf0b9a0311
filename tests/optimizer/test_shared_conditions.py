"""Conditions on a file that use one calculation twice."""

import pyarrow as pa
import pytest

import ddf_core as ddf
from ddf_core import col
from ddf_core.testing.oracle import assert_same, sql

TABLE = pa.table({"n": [*range(-9, 9), None], "text": [*"aAbBcCdDeEfFgGhHiI", None]})
TWICE, LOWER = col("n") * 2.0, col("text").str.to_lowercase()
CASES = {
    "n * 2 between 0 and 7": lambda frame: frame.filter(TWICE.is_between(0, 7)),
    "lower(text) > 'b' and lower(text) != 'd'": lambda frame: frame.filter(LOWER > "b").filter(LOWER != "d"),
    "n > 0": lambda frame: frame.filter(col("n") > 0, (col("n") > 0) | (col("text") == "a")),
    "n * 2 > 3 and n * 2 < 9": lambda frame: (
        frame.filter(TWICE > 3).with_columns(m=TWICE).filter(col("m") < 9).drop("m")
    ),
}


@pytest.mark.parametrize("kind", ["parquet", "csv", "json"])
@pytest.mark.parametrize("condition", CASES)
def test_conditions_may_share_a_calculation(strategy, tmp_path, kind, condition):
    getattr(ddf.from_arrow(TABLE).save, kind)(tmp_path / "data")
    frame = getattr(ddf.read, kind)(tmp_path / "data")
    assert_same(CASES[condition](frame), sql(f"select * from t where {condition}", t=TABLE))
