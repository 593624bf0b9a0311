import bisect
import functools
import math

import numpy as np
import pytest

from ddf_core.kernels.packing import SortKey
from ddf_core.kernels.sorting import distinct_rows, range_of_rows, sort_rows, top_rows
from ddf_core.tables import from_arrow
from ddf_core.testing.data import random_table


def python_order(keys):
    def compare(a, b):
        for key in keys:
            x, y = (row[key.name] for row in (a, b))
            if x is None or y is None:
                difference = ((x is None) - (y is None)) * (1 if key.nulls_last else -1)
            else:
                x, y = ((1, 0) if isinstance(v, float) and math.isnan(v) else (0, v) for v in (x, y))
                difference = ((x > y) - (x < y)) * (-1 if key.descending else 1)
            if difference:
                return difference
        return 0

    return functools.cmp_to_key(compare)


@pytest.mark.parametrize("seed", range(60))
def test_kernels_agree_with_plain_python(seed):
    rng = np.random.default_rng(seed)
    extremes = rng.choice(np.array([-(2**63), -1, 0, 2**63 - 1]), 120)
    table = random_table(rng, 120).append_column("extreme", [extremes])
    frame = from_arrow(table.append_column("unsigned", [extremes.view(np.uint64)])).with_row_index("row")
    names = rng.choice(frame.columns[1:], rng.integers(1, 4), replace=False).tolist()
    keys = [SortKey(name, *map(bool, rng.integers(2, size=2))) for name in names]
    order, rows = python_order(keys), frame.to_dicts()
    expected = sorted(rows, key=order)
    assert sort_rows(frame, keys)["row"].to_list() == [row["row"] for row in expected]
    assert top_rows(frame, keys, 7)["row"].to_list() == [row["row"] for row in expected[:7]]

    bounds = sort_rows(frame.sample(9, seed=seed), keys)
    marks = list(map(order, bounds.to_dicts()))
    assert range_of_rows(frame, keys, bounds).tolist() == [
        bisect.bisect_right(marks, order(row)) for row in rows
    ]

    firsts = [row["row"] for n, row in enumerate(expected) if not n or order(expected[n - 1]) != order(row)]
    assert distinct_rows(frame, names)["row"].to_list() == sorted(firsts)
