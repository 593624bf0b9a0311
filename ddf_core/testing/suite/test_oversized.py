"""Shuffles of more rows than were planned for."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import ddf_core as ddf
from ddf_core import col


@pytest.mark.parametrize("slice_reads", [True, False])
def test_both_sides_of_a_join_are_split_again(tiny, slice_reads):
    tiny.tuning = replace(tiny.tuning, slice_reads=slice_reads, max_outputs=4, bucket_rows=64)
    # The plan takes these texts for short ones.
    long = ddf.range(200, partitions=2).with_columns(text=col("id").cast(str) + "." * 400)
    other = ddf.range(300, partitions=2).select(id=col("id") + 100, number=col("id"))
    found = long.join(other, on="id", how="full").to_polars().sort("id")
    assert "split buckets again" in tiny.last_run.strategies
    assert found["text"].to_list() == [f"{n}{'.' * 400}" for n in range(200)] + [None] * 200
    assert found["number"].to_list() == [None] * 100 + list(range(300))


def test_a_hot_key_is_reduced_in_portions_and_in_order(tiny, rng):
    tiny.tuning = replace(tiny.tuning, reduce_first=False)
    keys = np.where(rng.random(1500) < 0.8, -1, np.arange(1500))
    rows = ddf.from_arrow(pa.table({"key": keys, "row": np.arange(1500)}))
    groups = rows.group_by("key").agg(first=col("row").first(), last=col("row").last(), sum=col("row").sum())
    hot = np.flatnonzero(keys == -1)
    found = groups.to_polars().sort("key")
    assert found.row(0) == (-1, hot[0], hot[-1], hot.sum())
    assert found["sum"][1:].to_list() == np.flatnonzero(keys >= 0).tolist()
