"""Feature transformers, against scikit-learn."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn import preprocessing

import ddf_core as ddf
from ddf_core.ml import StandardScaler, StringIndexer
from ddf_core.testing.data import parts, random_split


def test_standard_scaler(strategy, rng):
    values = np.column_stack([rng.normal(1e6, 2, 200), rng.integers(0, 9, 200), np.full(200, 0.1)])
    frame = random_split(pa.table(dict(zip("abc", values.T, strict=True))), rng)
    scaled = StandardScaler(columns=["a", "b", "c"]).fit_transform(frame).to_polars().to_numpy()
    np.testing.assert_allclose(scaled, preprocessing.StandardScaler().fit_transform(values), atol=1e-8)


def test_string_indexer(strategy, rng):
    words = rng.choice(["S", "C", "Q", "é"], 100)
    frame = random_split(pa.table({"port": words}), rng)
    indexed = StringIndexer(columns=["port"], output=["n"]).fit_transform(frame).to_dict()
    assert indexed == {"port": list(words), "n": list(preprocessing.LabelEncoder().fit_transform(words))}


def test_an_unseen_category_names_its_column(session):
    indexer = StringIndexer(columns=["x"]).fit(parts(["a"], ["b"]))
    with pytest.raises(ddf.DDFError, match="Column 'x' holds 'c'"):
        indexer.transform(parts(["c"])).to_arrow()
