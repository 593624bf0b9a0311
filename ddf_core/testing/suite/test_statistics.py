"""Statistics of frames in several partitions, against pandas and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ddf_core.testing.data import random_split, random_table
from ddf_core.testing.oracle import assert_same, sql


def _drawn(rng):
    table = random_table(rng)
    return random_split(table, rng), table


def test_describe(tiny, rng):
    frame, table = _drawn(rng)
    found = frame.describe("key", "real", "word").to_pandas().set_index("statistic")
    expected = table.to_pandas()[["key", "real"]].describe()
    np.testing.assert_allclose(found.loc[expected.index, ["key", "real"]], expected)
    assert found.loc["null_count", "real"] == table["real"].null_count
    assert found.loc[["min", "max"], "word"].tolist() == ["", "日本"]


def test_correlation_and_covariance(tiny, rng):
    frame, table = _drawn(rng)
    pairs = table.to_pandas()[["key", "real"]].dropna()
    assert frame.correlation("key", "real") == pytest.approx(stats.pearsonr(pairs.key, pairs.real)[0])
    assert frame.correlation("key", "real", "spearman") == pytest.approx(stats.spearmanr(pairs)[0])
    assert frame.covariance("key", "real") == pytest.approx(pairs.key.cov(pairs.real))


def test_cross_tab(tiny, rng):
    frame, table = _drawn(rng)
    rows = table.to_pandas()
    expected = pd.crosstab(rows.key, rows.word, dropna=False)
    found = frame.cross_tab("key", "word").to_pandas().set_index("key")
    assert list(found.columns) == [*expected.columns[:-1], "null"]
    np.testing.assert_array_equal(found.index, expected.index)
    np.testing.assert_array_equal(found, expected)


def test_freq_items(tiny, rng):
    frame, table = _drawn(rng)
    query = "select key, count(*) count from t group by key having count >= 14 order by count desc, key"
    assert_same(frame.freq_items("key", support=0.07), sql(query, t=table), ordered=True)


def test_ks_test(tiny, rng):
    frame, table = _drawn(rng)
    expected = stats.kstest(table["key"].drop_null().to_numpy(), stats.norm(4, 5).cdf)
    assert frame.ks_test("key", "norm", (4, 5)) == pytest.approx((expected.statistic, expected.pvalue))
