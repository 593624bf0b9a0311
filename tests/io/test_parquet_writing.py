import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ddf_core.io.columnar import parquet_writing

ROWS = 3000
FEW = ["b", "", None, "é", "a text too long to be held inline"] * (ROWS // 5)
LATER = {
    "the same": FEW,
    "all null": [None] * ROWS,
    "short": [None, "z", "0"] * (ROWS // 3),
    "all different": [f"a long text, number {number}" for number in range(ROWS)],
    "none": [],
}


@pytest.mark.parametrize("later", LATER)
def test_text_that_repeats_at_first_is_written_whatever_follows(tmp_path, monkeypatch, later):
    monkeypatch.setattr(parquet_writing, "_ROW_GROUP_ROWS", ROWS)
    path, words = str(tmp_path / "t.parquet"), [FEW, LATER[later]]
    batches = (
        pl.DataFrame({"^w.*$": each, "n": np.arange(len(each))}, {"^w.*$": pl.String, "n": pl.Int64})
        for each in words
    )
    with pa.OSFile(path, "wb") as stream:
        parquet_writing.write_parquet(batches, stream)
    expected = [(word, number) for each in words for number, word in enumerate(each)]
    assert duckdb.sql(f"from '{path}'").fetchall() == pl.read_parquet(path).rows() == expected
    assert pq.read_schema(path).types == [pa.string(), pa.int64()]
    metadata = pq.read_metadata(path)
    for group, each in enumerate(filter(None, words)):
        statistics, present = (
            metadata.row_group(group).column(0).statistics,
            [w for w in each if w is not None],
        )
        assert (statistics.min, statistics.max) == (min(present, default=None), max(present, default=None))
        assert statistics.null_count == len(each) - len(present)
