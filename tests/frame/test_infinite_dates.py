"""The "infinity" that databases write for a date or timestamp, on its ways out of a frame."""

import duckdb
import pytest

import ddf_core as ddf
from ddf_core import col


@pytest.fixture(params=["x::date", "x::timestamp", "x::timestamptz", "[x::date]", "{'a': x::date}"])
def endless(request, tmp_path):
    rows = "values ('2020-01-02 12:00'), ('infinity'), ('-infinity')"
    duckdb.sql(f"select {request.param} as until, 1 as n from ({rows}) t(x)").write_parquet(
        str(tmp_path / "in.parquet")
    )
    return ddf.read.parquet(tmp_path / "in.parquet")


def test_it_is_shown(endless, capsys):
    endless.show()
    assert "2020-01-02" in capsys.readouterr().out


def test_python_has_no_value_for_it(endless):
    called = endless.select(ddf.udf(bool)(lambda until: True)(col("until")))
    for action in (endless.to_dict, called.to_dict):
        with pytest.raises(ddf.DDFError, match="has a time that Python cannot hold"):
            action()


def test_text_has_no_spelling_for_it(endless, tmp_path):
    saves = [endless.save.json]
    if not endless.schema.field("until").type.num_fields:
        saves += [endless.save.csv, lambda path: endless.save.parquet(path, partition_by="until")]
    for save in saves:
        with pytest.raises(ddf.DDFError, match=r"Column 'until': .* at the end of its range"):
            save(tmp_path / "out")
        assert not (tmp_path / "out").exists()


def test_parquet_keeps_it(endless, tmp_path):
    endless.save.parquet(tmp_path / "out", single_file=True)
    texts = [
        duckdb.sql(f"select until::text from read_parquet('{tmp_path / name}')").fetchall()
        for name in ("in.parquet", "out")
    ]
    assert texts[0] == texts[1]


@pytest.mark.parametrize("action", ["to_dict", "to_pandas"])
def test_the_year_after_pythons_last_is_named(action):
    frame = ddf.from_arrow(duckdb.sql("select date '10000-01-01' as until").to_arrow_table())
    with pytest.raises(ddf.DataError, match=r"'until' has a time .* year 10000"):
        getattr(frame, action)()
