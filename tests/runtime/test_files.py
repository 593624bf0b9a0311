"""A FILE in memory takes about the room that it is charged for."""

import polars as pl
import pytest

from ddf_core.runtime.files import MemoryFile, Run

TEXT = pl.col("id").cast(str).str.zfill(100)


@pytest.mark.parametrize(
    "values", [TEXT, TEXT.cast(pl.Binary), pl.concat_list(TEXT), pl.struct(TEXT), TEXT.str.tail(1)]
)
@pytest.mark.parametrize(
    "pick",
    [
        lambda rows: rows.filter(pl.col("id") % 1000 == 0),
        lambda rows: rows[5:9],
        lambda rows: rows[:0],
        lambda rows: rows,
    ],
)
def test_picked_rows_do_not_keep_the_text_of_the_others(values, pick):
    rows = pick(pl.DataFrame({"id": range(20_000)}).with_columns(values.alias("*")))
    file = MemoryFile()
    file.write(Run.whole(rows))
    [run] = file.read()
    assert run.frame.schema == rows.schema
    assert run.frame.equals(rows)
    text = run.frame[["*"]].to_arrow(compat_level=pl.CompatLevel.newest())
    assert text.get_total_buffer_size() <= 1.5 * file.nbytes + 100
