import polars as pl

import ddf_core as ddf
from ddf_core import col, lit


def test_more_than_two_gibibytes_of_text_survive_a_sort():
    rows, width = 2200, 2**20
    text = ddf.concat_str(((col("id") * 7919) % rows).cast(str).str.zfill(4), lit("x" * width))
    table = ddf.range(rows, partitions=22).select(text=text).sort("text")
    seen = 0
    for batch in table.iter_batches():
        values = pl.Series(batch["text"])
        assert values.str.head(4).cast(int).to_list() == list(range(seen, seen + len(values)))
        assert (values.str.len_bytes() == width + 4).all() and values.str.ends_with("x" * width).all()
        seen += len(values)
    assert seen == rows
