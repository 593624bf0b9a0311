"""Classifiers, regressors and PCA, against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import decomposition, linear_model, naive_bayes, neighbors, svm

import ddf_core as ddf
from ddf_core import ml
from ddf_core.testing.data import parts
from ddf_core.testing.samples import FEATURES, awkward_rows, columns_frame, vector_frame


def assert_classifies_alike(model, frame, reference, x, atol):
    found = model.transform(frame).to_polars()
    assert_array_equal(model.classes_, reference.classes_)
    assert_array_equal(found["prediction"], reference.predict(x))
    assert_allclose(found["p"].to_numpy(), reference.predict_proba(x), atol=atol)


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_regression(tiny, rng, classes):
    x, y = awkward_rows(rng, classes)
    frame = columns_frame(x, rng, y=y)
    model = ml.LogisticRegression(FEATURES, "y", probability="p").fit(frame)
    assert tiny.last_run.stages > model.n_iter_
    reference = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(x, y)
    assert_allclose(model.coef_, reference.coef_, rtol=1e-5, atol=1e-7)
    assert_classifies_alike(model, frame, reference, x, atol=1e-6)


def test_linear_svc(tiny, rng):
    x, y = awkward_rows(rng)
    frame = columns_frame(x, rng, y=y)
    found = ml.LinearSVC(FEATURES, "y", decision="d").fit_transform(frame).to_polars()
    reference = svm.LinearSVC(tol=1e-14, max_iter=10_000).fit(x, y)
    assert_allclose(found["d"].to_numpy(), reference.decision_function(x), atol=1e-3)
    assert_array_equal(found["prediction"], reference.predict(x))


def test_wide_sparse_features(session, rng):
    x = sparse.random_array((200, 3000), density=0.01, rng=rng, format="csr")
    y = x @ rng.normal(size=3000) > 0
    frame = vector_frame(x, rng, y=y)
    model = ml.LogisticRegression("v", "y", probability="p").fit(frame)
    assert_classifies_alike(model, frame, linear_model.LogisticRegression(tol=1e-10).fit(x, y), x, atol=1e-3)


def test_gaussian_nb(tiny, rng):
    x, y = awkward_rows(rng)
    frame = columns_frame(x, rng, y=y)
    model = ml.GaussianNB(FEATURES, "y", probability="p").fit(frame)
    assert_classifies_alike(model, frame, naive_bayes.GaussianNB().fit(x, y), x, atol=1e-9)


@pytest.mark.parametrize(("rows", "strategy_taken"), [(60, "broadcast"), (200, "search block by block")])
def test_nearest_neighbours(tiny, rng, rows, strategy_taken):
    x, y = awkward_rows(rng, rows=rows)
    queries, _ = awkward_rows(rng, rows=120)
    model = ml.KNeighborsClassifier(FEATURES, "y", probability="p", weights="distance")
    model.fit(columns_frame(x, rng, y=y))
    reference = neighbors.KNeighborsClassifier(weights="distance").fit(x, y)
    assert_classifies_alike(model, columns_frame(queries, rng), reference, queries, atol=1e-9)
    assert strategy_taken in tiny.last_run.strategies


@pytest.mark.parametrize(
    ("name", "options", "reference"),
    [
        ("LinearRegression", {}, linear_model.LinearRegression(tol=1e-12)),
        ("Ridge", {"alpha": 3}, linear_model.Ridge(3)),
        ("GDRegressor", {"alpha": 0.1}, linear_model.Ridge(0.1 * 150)),
    ],
)
def test_regression(tiny, rng, name, options, reference):
    x, _ = awkward_rows(rng)
    y = x @ [1, -2, 0, 300, 0.004, 0] + rng.normal(7, 1, len(x))
    frame = columns_frame(x, rng, y=y)
    model = getattr(ml, name)(FEATURES, "y", **options).fit(frame)
    assert_allclose(model.coef_, reference.fit(x, y).coef_, rtol=1e-7, atol=1e-9)
    assert_allclose(model.transform(frame).to_dict()["prediction"], reference.predict(x), rtol=1e-8)


def test_pca(tiny, rng):
    x, _ = awkward_rows(rng)
    frame = columns_frame(x, rng)
    model = ml.PCA(FEATURES, "pc", n_components=5).fit(frame)
    reference = decomposition.PCA(5, svd_solver="full").fit(x)
    assert_allclose(model.explained_variance_, reference.explained_variance_, rtol=1e-8)
    assert_allclose(model.transform(frame).to_polars()["pc"].to_numpy(), reference.transform(x), atol=1e-8)


def test_a_bad_value_in_one_partition_names_its_column(session):
    frame = parts([(1.0, "a")], [], [(np.nan, "b")], names="x y")
    with pytest.raises(ddf.DDFError, match="Column 'x' holds NaN"):
        ml.LogisticRegression("x", "y").fit(frame)
