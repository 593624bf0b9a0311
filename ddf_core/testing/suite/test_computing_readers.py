"""Work that the Parquet reader takes over: functions of numbers, and numbering text keys."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ddf_core as ddf
from ddf_core import col, when
from ddf_core.testing.oracle import assert_same, sql

ROWS = 900
WORDS = ["", "a", "A", "é", None, "a text too long to be held inline", "null"]


def written(rng, folder):
    """Each file has words of its own and, in another order, those of the others."""
    tables = []
    for number in range(3):
        words = [*WORDS, f"only in {number}"]
        table = pa.table(
            {
                "word": [words[each] for each in rng.integers(len(words), size=ROWS)],
                "kind": [WORDS[each] for each in rng.integers(3, size=ROWS)],
                "small": pa.array(rng.integers(-9, 9, ROWS), pa.int8(), mask=rng.random(ROWS) < 0.1),
                "mixed": pa.array(rng.integers(100, size=ROWS), pa.int32() if number else pa.int64()),
                "value": pa.array(rng.integers(-800, 800, ROWS) / 8, mask=rng.random(ROWS) < 0.1),
            }
        )
        pq.write_table(table, folder / f"{number}.parquet", row_group_size=ROWS // 2)
        tables.append(table)
    return pa.concat_tables(tables, promote_options="permissive")


@pytest.mark.parametrize("partitions", [1, 4])
def test_text_keys_group_alike_as_codes(strategy, rng, tmp_path, partitions):
    table = written(rng, tmp_path)
    frame = ddf.read.parquet(tmp_path, partitions=partitions)
    kept = frame.filter(col("small") * 2 > -9).with_columns(half=col("value") / 2)
    assert_same(
        kept.group_by("word", "kind", "small").agg(n=ddf.count(), x=col("half").sum()),
        sql(
            "select word, kind, small, count(*) n, sum(value / 2) x from t where small > -5 group by all",
            t=table,
        ),
    )
    assert_same(
        frame.group_by("word", "kind").agg(x=col("kind").max(), y=col("value").min()),
        sql("select word, kind, max(kind) x, min(value) y from t group by all", t=table),
    )
    pairs = frame.select("word", "mixed").distinct()
    assert_same(pairs, sql("select distinct word, mixed from t", t=table))
    assert ("as codes" in pairs.explain()) == (
        strategy.tuning.optimize and strategy.tuning.bucket_rows < ROWS
    )
    assert_same(
        frame.filter(col("value") > 1000).select("word").distinct(),
        sql("select word from t limit 0", t=table),
    )


def test_functions_of_numbers_are_alike_in_the_reader(strategy, rng, tmp_path):
    table = written(rng, tmp_path)
    value, small = col("value"), col("small")
    found = (
        ddf.read.parquet(tmp_path, partitions=4)
        .filter(value < 90)
        .select(
            a=(value * 2 + 1) / (small + 0.5),
            b=when(small > 0).then(small * small).otherwise(-1),
            c=value.fill_null(small),
            d=col("mixed") * 2.5,
        )
    )
    query = """
        select (value * 2 + 1) / (small + 0.5::double) a, if(small > 0, small::bigint * small, -1) b,
        coalesce(value, small) c, mixed * 2.5::double d from t where value < 90
    """
    assert_same(found, sql(query, t=table), ordered=True)
