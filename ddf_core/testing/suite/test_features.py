"""Feature transformers, against scikit-learn. Values agree to 1e-8."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn import preprocessing
from sklearn.tree import DecisionTreeClassifier

import ddf_core as ddf
from ddf_core import ml
from ddf_core.testing.data import parts, random_split
from ddf_core.testing.matrices import awkward_features, frame_of, matrix_of

NAMES = list("abcd")


@pytest.mark.parametrize("name", ["StandardScaler", "MinMaxScaler", "MaxAbsScaler", "Binarizer"])
def test_scalers(name, tiny, rng):
    values = awkward_features(rng)
    scaled = getattr(ml, name)(columns=NAMES).fit_transform(frame_of(values, rng))
    expected = getattr(preprocessing, name)().fit_transform(values)
    np.testing.assert_allclose(scaled.to_polars().to_numpy(), expected, atol=1e-8)


def test_string_indexer_and_back(strategy, rng):
    words = np.sort(rng.choice(["S", "C", "Q", "é"], 100))
    frame = random_split(pa.table({"port": words}), rng)
    indexer = ml.StringIndexer(columns=["port"], output=["n"]).fit(frame)
    back = ml.IndexToString(columns=["n"], output=["again"], categories=indexer.categories_)
    numbers = list(preprocessing.LabelEncoder().fit_transform(words))
    found = back.transform(indexer.transform(frame)).to_dict()
    assert found == {"port": list(words), "n": numbers, "again": list(words)}


def test_an_unseen_category_names_its_column(session):
    indexer = ml.StringIndexer(columns=["x"]).fit(parts(["a"], ["b"]))
    with pytest.raises(ddf.DDFError, match="Column 'x' holds 'c'"):
        indexer.transform(parts(["c"])).to_arrow()


def test_a_pipeline_of_vectors_is_one_stage(tiny, rng):
    values, words = awkward_features(rng), np.sort(rng.choice(["x", "y", "z"], 200))
    pipeline = ml.Pipeline(
        [
            ml.StandardScaler(NAMES),
            ml.PolynomialExpansion(NAMES, "products"),
            ml.OneHotEncoder(["word"], "flags"),
            ml.VectorAssembler(["flags", "a", "products"], "all"),
            ml.MaxAbsScaler(["all"]),
            ml.VectorSlicer(["all"], "some", indices=[17, 0, 3, 2, 9]),
        ]
    )
    result = pipeline.fit_transform(frame_of(values, rng, word=words))
    scaled = preprocessing.scale(values - values[0])
    flags = preprocessing.OneHotEncoder(sparse_output=False).fit_transform(words[:, None])
    joined = np.hstack([flags, scaled[:, :1], preprocessing.PolynomialFeatures().fit_transform(scaled)])
    expected = preprocessing.maxabs_scale(joined)[:, [17, 0, 3, 2, 9]]
    np.testing.assert_allclose(matrix_of(result, "some"), expected, atol=1e-8)
    assert tiny.last_run.stages == 1


def test_predictor(tiny, rng):
    values, labels = awkward_features(rng), np.sort(rng.choice(["x", "y", "z"], 200))
    tree = DecisionTreeClassifier(max_depth=3, random_state=0).fit(values, labels)
    found = ml.Predictor(tree, features=NAMES, probability="p").transform(frame_of(values, rng)).to_dict()
    assert found["prediction"] == list(tree.predict(values))
    assert found["p"] == tree.predict_proba(values).tolist()
