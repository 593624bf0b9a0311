import pyarrow as pa
import pytest

import ddf_core as ddf
from ddf_core import col
from ddf_core.testing.data import parts, random_split, random_table
from ddf_core.testing.oracle import assert_same, sql

OPERATIONS = {
    "intersect": "intersect",
    "intersect_all": "intersect all",
    "subtract": "except",
    "except_all": "except all",
}


def check(operation, rng, names):
    a, b = random_table(rng).select(names), random_table(rng, 90).select(names)
    found = getattr(random_split(a, rng), operation)(random_split(b, rng))
    assert_same(found, sql(f"from a {OPERATIONS[operation]} from b", a=a, b=b))


@pytest.mark.parametrize("operation", OPERATIONS)
def test_nulls_nans_and_zeros_are_equal(tiny, rng, operation):
    check(operation, rng, ["odd", "word"])


def test_integers_of_two_widths_are_compared(tiny):
    narrow, wide = parts([-1, 2], [3, 3], dtype=pa.int32()), parts([4, 3], [3, -1])
    assert_same(narrow.intersect_all(wide).filter(col("x") != 2), {"x": [-1, 3, 3]})


def test_one_row_repeated_often_comes_in_bounded_batches(tiny):
    ones = ddf.range(500, partitions=2).select(x=1)
    sizes = [batch.num_rows for batch in ones.except_all(ones.limit(1)).iter_batches()]
    assert sum(sizes) == 499
    assert max(sizes) <= tiny.tuning.batch_rows


def test_union_by_name(tiny, rng):
    a, b = random_table(rng).select(["key", "word"]), random_table(rng).select(["real", "number"])
    b = b.rename_columns(["real", "key"])
    found = random_split(a, rng).union_by_name(random_split(b, rng), allow_missing_columns=True)
    assert_same(found, sql("from a union all by name from b", a=a, b=b), ordered=True)
