"""Reading and saving files. The workers must see pytest's temporary folder."""

import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ddf_core as ddf
from ddf_core import col
from ddf_core.testing.data import parts, random_split, random_table
from ddf_core.testing.oracle import assert_same, sql


def test_parquet_round_trip(strategy, rng, tmp_path):
    table = random_table(rng)
    random_split(table, rng).save.parquet(tmp_path / "out")
    assert_same(ddf.read.parquet(tmp_path / "out"), table, ordered=True)
    assert_same(ddf.from_arrow(table), sql(f"from '{tmp_path}/out/*.parquet'"), ordered=True)


def test_csv_round_trip(strategy, rng, tmp_path):
    table = random_table(rng)
    random_split(table, rng).save.csv(tmp_path / "out")
    assert_same(ddf.read.csv(tmp_path / "out", schema=table.schema), table, ordered=True)


def test_one_row_group_is_split(session, tmp_path):
    pq.write_table(pa.table({"x": range(1000)}), tmp_path / "one.parquet")
    frame = ddf.read.parquet(tmp_path / "one.parquet", partitions=4)
    assert frame.partition_sizes() == [250] * 4
    assert frame.to_dict() == {"x": list(range(1000))}


def test_columns_filters_and_limits_reach_the_reader(session, tmp_path):
    pq.write_table(
        pa.table({"x": range(20_000), "y": range(20_000)}), tmp_path / "t.parquet", row_group_size=1000
    )
    frame = ddf.read.parquet(tmp_path / "t.parquet")

    def bytes_read(query, rows):
        assert query.to_arrow().num_rows == rows
        return session.last_run.bytes_read

    everything = bytes_read(frame, 20_000)
    assert bytes_read(frame.select("x"), 20_000) < 0.6 * everything
    assert bytes_read(frame.filter(col("x") >= 19_500), 500) < 0.1 * everything
    assert bytes_read(frame.with_columns(z=col("x") + 1).limit(10), 10) < 0.1 * everything


def test_types_do_not_depend_on_the_block(session, tmp_path):
    (tmp_path / "t.csv").write_text("x\n007\n1.50\nabc\n")
    assert_same(ddf.read.csv(tmp_path / "t.csv", partitions=3), {"x": ["007", "1.50", "abc"]}, ordered=True)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_quoted_newlines_cut_at_every_byte(session, tmp_path, newline):
    content = f'id,t\n1,"p{newline}2,q"\n3,r\n'.encode()
    (tmp_path / "t.csv").write_bytes(content)
    frame = ddf.read.csv(tmp_path / "t.csv", partitions=len(content))
    assert_same(frame, {"id": [1, 3], "t": [f"p{newline}2,q", "r"]}, ordered=True)


@pytest.mark.parametrize("names", ["12", "21"])
def test_schema_drift(session, tmp_path, names):
    pq.write_table(pa.table({"a": [1]}), tmp_path / f"{names[0]}.parquet")
    pq.write_table(pa.table({"a": [2], "b": ["z"]}), tmp_path / f"{names[1]}.parquet")
    assert_same(ddf.read.parquet(tmp_path), {"a": [1, 2], "b": [None, "z"]})


def test_categories_with_their_own_dictionaries(session, tmp_path):
    tables = [
        pa.table({"x": pa.array(each).dictionary_encode()}) for each in (["red", "tan"], ["blue", "red"])
    ]
    ddf.from_partitions(tables).save.parquet(tmp_path / "out")
    counts = ddf.read.parquet(tmp_path / "out").group_by("x").agg(n=ddf.count())
    assert_same(counts, {"x": ["red", "tan", "blue"], "n": [2, 1, 1]})


def test_overwriting_the_input(session, tmp_path):
    parts([1], [2]).save.parquet(tmp_path / "data")
    ddf.read.parquet(tmp_path / "data").with_columns(x=col("x") + 10).save.parquet(
        tmp_path / "data", "overwrite"
    )
    assert_same(ddf.read.parquet(tmp_path / "data"), {"x": [11, 12]}, ordered=True)


def test_a_failed_save_leaves_the_old_data(session, tmp_path):
    parts([1], [2]).save.parquet(tmp_path / "data")
    with pytest.raises(ddf.DDFError, match="'oops'"):
        parts(["3"], ["oops"]).cast({"x": int}).save.parquet(tmp_path / "data", mode="overwrite")
    assert_same(ddf.read.parquet(tmp_path / "data"), {"x": [1, 2]}, ordered=True)


@pytest.mark.parametrize("kind", ["csv", "json", "arrow"])
def test_a_saved_folder_keeps_its_types(tiny, rng, tmp_path, kind):
    table = random_table(rng)
    getattr(random_split(table, rng).save, kind)(tmp_path / "out")
    frame = getattr(ddf.read, kind)(tmp_path / "out", partitions=7)
    assert frame.schema == table.schema
    assert_same(frame, table, ordered=True)


@pytest.mark.parametrize("values", [[None, 1, None, None], ["", None, " ", None]])
def test_null_rows_of_a_single_column(session, tmp_path, values):
    parts(values[:1], values[1:]).save.csv(tmp_path / "t.csv", single_file=True)
    assert_same(ddf.read.csv(tmp_path / "t.csv", partitions=4), {"x": values}, ordered=True)


def test_json_lines_and_text_cut_at_every_byte(session, tmp_path):
    content = '{"a":"é"}\r\n\r\n{"a":"b"}'.encode()
    (tmp_path / "t").write_bytes(content)
    assert_same(ddf.read.json(tmp_path / "t", partitions=len(content)), {"a": ["é", "b"]}, ordered=True)
    lines = ddf.read.text(tmp_path / "t", partitions=len(content))
    assert_same(lines, {"value": content.decode().splitlines()}, ordered=True)


def test_schema_drift_in_text_files(session, tmp_path):
    (tmp_path / "1.csv").write_text("a\n1\n")
    (tmp_path / "2.csv").write_bytes(gzip.compress(b"b;a\nz;2.5\n"))
    (tmp_path / "1.json").write_text('{"a":1}')
    (tmp_path / "2.json").write_text('[{"b":"z","a":2.5}]')
    for frame in (ddf.read.csv(tmp_path / "*.csv", partitions=5), ddf.read.json(tmp_path / "*.json")):
        assert_same(frame, {"a": [1.0, 2.5], "b": [None, "z"]}, ordered=True)


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_partition_values(session, tmp_path, kind):
    frame = parts([("08", 1), ("8", 2)], [], [(None, 3), ("8", 4)], names="k v")
    getattr(frame.save, kind)(tmp_path / "out", partition_by="k")
    assert_same(getattr(ddf.read, kind)(tmp_path / "out"), {"k": ["08", "8", None, "8"], "v": [1, 2, 3, 4]})


def test_partitioned_saves_append_and_prune(strategy, rng, tmp_path):
    table = random_table(rng, 60)
    for _ in range(2):
        random_split(table, rng).save.parquet(tmp_path / "out", "append", partition_by=["flag", "word"])
    frame = ddf.read.parquet(tmp_path / "out").filter(col("flag") & (col("word") > "a") & (col("key") > 0))
    assert_same(frame, sql("from (from t union all from t) where flag and word > 'a' and key > 0", t=table))
