"""Pipelines, cross-validation, metrics at their edges, and Predictor."""

import numpy as np
import pandas as pd
import pytest
from sklearn import cluster, compose, linear_model, model_selection, pipeline, preprocessing
from sklearn.feature_extraction import text

import ddf_core as ddf
from ddf_core import col, ml
from ddf_core.testing.data import parts
from ddf_core.testing.matrices import frame_of, random_texts


@pytest.fixture
def data(rng):
    labels = np.sort(rng.choice(["no", "yes"], 80))
    return rng.normal(size=(80, 2)) + (labels == "yes")[:, None], labels


def classifier():
    return ml.Pipeline(
        [ml.StandardScaler(["a", "b"]), ("model", ml.LogisticRegression(["a", "b"], "y", tol=1e-10))]
    )


@pytest.mark.parametrize(
    "estimator",
    [classifier(), ml.CrossValidator(classifier(), {"model__C": [1, 2]}, cv=2), ml.TfidfVectorizer("y", "v")],
    ids=lambda each: type(each).__name__,
)
def test_fit_reads_once_and_survives_saving(estimator, data, rng, tmp_path):
    log = tmp_path / "reads"

    def logged(table):
        with log.open("a") as file:
            file.write("." * table.height)
        return table

    frame = frame_of(data[0], rng, y=data[1])
    estimator.fit(frame.map_partitions(logged, frame.schema, format="polars")).save(tmp_path / "model")
    assert len(log.read_text()) == 80
    assert ml.load(tmp_path / "model").transform(frame).to_arrow() == estimator.transform(frame).to_arrow()


def test_a_pipeline_leaves_the_users_cache_alone(data, rng):
    frame = frame_of(data[0], rng, y=data[1]).with_columns(c=col("a")).cache()
    classifier().fit(frame)
    assert "cached rows" in frame.explain()


def test_a_pipeline_is_fitted_when_its_steps_are():
    frame = parts([1, 3])
    steps = [ml.StandardScaler("x").fit(frame), ml.Binarizer("x"), ml.Binarizer("x")]
    assert ml.Pipeline(steps).transform(frame).to_dict() == {"x": [0, 1]}
    assert list(ml.Pipeline(steps).named_steps) == ["standardscaler", "binarizer", "binarizer-2"]
    with pytest.raises(ml.NotFittedError):
        ml.Pipeline(steps).clone().transform(frame)


@pytest.mark.parametrize("scoring", [None, "roc_auc", "average_precision", "balanced_accuracy"])
def test_searching_a_pipeline(scoring, data, rng):
    frame, grid = frame_of(data[0], rng, y=data[1]), {"model__C": [0.01, 10]}
    search = ml.CrossValidator(classifier(), grid, cv=3, scoring=scoring).fit(frame)
    folds = model_selection.PredefinedSplit(search.with_folds(frame).to_dict()["fold"])
    steps = [("scale", preprocessing.StandardScaler()), ("model", linear_model.LogisticRegression(tol=1e-10))]
    expected = model_selection.GridSearchCV(pipeline.Pipeline(steps), grid, cv=folds, scoring=scoring)
    expected.fit(data[0], data[1] == "yes")
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    assert search.transform(frame).columns == ["a", "b", "y", "prediction"]


def test_errors_are_negated_and_functions_can_score():
    line = ddf.range(30).select(x=col("id"), y=col("id") * 2)
    search = ml.CrossValidator(
        ml.Ridge(["x"], "y"), [{"alpha": [50]}, {"alpha": [1]}], scoring="neg_max_error"
    )
    assert search.fit(line).best_params_ == {"alpha": 1}
    assert search.best_score_ < 0
    assert (
        search.set_params(scoring=lambda model, test: model.alpha + test.count()).fit(line).best_score_ == 56
    )


def test_each_fold_has_its_share_of_a_rare_class():
    frame = ddf.range(200, partitions=3).with_columns(y=col("id") % 20 == 0)
    folded = ml.CrossValidator(ml.GaussianNB(["id"], "y")).with_folds(frame)
    assert folded.filter(col("y")).group_by("fold").agg(n=ddf.count()).to_dict()["n"] == [2] * 5


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ml.Pipeline([]), "at least one"),
        (lambda: ml.Pipeline([preprocessing.StandardScaler()]), "Predictor"),
        (lambda: ml.Pipeline([ml.StandardScaler("x")] * 2), "of its own"),
        (lambda: ml.CrossValidator(classifier(), {"model__c": [1]}), "Did you mean 'model__C'"),
        (lambda: ml.CrossValidator(classifier(), {"model__C": [-1]}), "C must be"),
        (lambda: ml.CrossValidator(classifier(), {"model__C": 1}), "list of values"),
        (lambda: ml.CrossValidator(classifier(), scoring="acuracy"), "Did you mean 'accuracy'"),
        (lambda: ml.CrossValidator(ml.KMeans(features=["x"])), "no label"),
        (lambda: ml.CrossValidator(ml.Ridge(["x"], "x")).fit(parts([1, 2])), "too few"),
        (lambda: ml.Predictor(linear_model.Ridge(), ["x"]), "not fitted"),
        (lambda: ml.Predictor(linear_model.Ridge(), ["x"], probability="p"), "predict_proba"),
    ],
)
def test_mistakes(build, message):
    with pytest.raises(ddf.DDFError, match=message):
        build()


def test_the_positive_class_picks_its_probability():
    rows = [("a", "a", [0.9, 0.1]), ("a", "b", [0.4, 0.6]), ("b", "b", [0.2, 0.8]), ("a", "b", [0.1, 0.9])]
    frame = parts(rows, names="y prediction probability")
    of_b, of_a = (ml.BinaryClassificationMetrics("y", pos_label=each).evaluate(frame) for each in (None, "a"))
    assert (of_b["recall"], of_b["roc_auc"], of_b["average_precision"]) == pytest.approx((1, 2 / 3, 0.5))
    assert (of_a["recall"], of_a["roc_auc"], of_a["precision"]) == pytest.approx((1 / 3, 2 / 3, 1))


def test_a_constant_label_is_explained_only_by_itself():
    scores = (
        ml.RegressionMetrics("y").evaluate(parts([(0.1, p)] * 3, names="y prediction")) for p in (0.1, 2)
    )
    assert [each["r2"] for each in scores] == [1, 0]


@pytest.mark.parametrize(
    ("metrics", "rows", "message"),
    [
        (ml.RegressionMetrics("y"), [(1, np.nan, 0)], "'prediction' holds NaN"),
        (ml.RegressionMetrics("y"), [("a", 1, 0)], "'y' is string"),
        (ml.MulticlassMetrics("y"), [(1, 1, 0), (None, 1, 0)], "'y' holds a null"),
        (ml.MulticlassMetrics("y"), [("a", 1, 0)], "'y' is string, but 'prediction' is int64"),
        (ml.BinaryClassificationMetrics("y"), [(0, 1, 0), (2, 1, 0)], "more than two"),
        (ml.BinaryClassificationMetrics("y"), [("a", "a", 0)], "Give pos_label"),
        (ml.BinaryClassificationMetrics("y", pos_label=5), [(0, 1, 0)], "pos_label is 5"),
        (ml.BinaryClassificationMetrics("y", score="s"), [(1, 0, 0)], "'y' holds only one class"),
        (
            ml.BinaryClassificationMetrics("y", score="s"),
            [(1, 0, 0), (0, 0, np.inf)],
            "'s' holds an infinity",
        ),
    ],
)
def test_what_cannot_be_measured(metrics, rows, message):
    with pytest.raises(ddf.DDFError, match=message):
        metrics.evaluate(parts(rows, names="y prediction s"))


def test_a_model_of_a_data_frame_gets_its_columns_by_name(tmp_path):
    table = pd.DataFrame({"city": ["x", "y", "x", "y"], "size": [1.0, 2, 3, 5]})
    encode = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), ["city"]), remainder="passthrough"
    )
    model = pipeline.make_pipeline(encode, linear_model.Ridge()).fit(table, [1, 5, 3, 9])
    predictor = ml.Predictor(model, ["size", "city"])
    found = predictor.transform(ddf.from_pandas(table)).to_dict()["prediction"]
    np.testing.assert_allclose(found, model.predict(table))
    with pytest.raises(ddf.DDFError, match="'size' holds a null"):
        predictor.transform(ddf.from_pandas(table.assign(size=[1, 2, 3, None]))).to_arrow()
    with pytest.raises(ddf.PlanError, match="cannot be saved"):
        predictor.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_model_of_text_gets_a_list():
    model = pipeline.make_pipeline(text.CountVectorizer(), linear_model.LogisticRegression())
    predictor = ml.Predictor(model.fit(["good day", "bad day"], [True, False]), "x")
    assert predictor.transform(parts(["so bad"], ["so good"])).to_dict()["prediction"] == [False, True]


def test_folds_of_a_frame_with_vectors_and_no_order(rng):
    table = ddf.from_dict({"t": random_texts(rng), "y": rng.integers(2, size=120)})
    vectors = ml.CountVectorizer("t", "v").fit_transform(table).select("v", "y")
    search = ml.CrossValidator(ml.LogisticRegression("v", "y"))
    one, several = (search.with_folds(vectors.hash_partition("v", partitions=n)).to_dict() for n in (1, 3))
    assert one == several


def test_clusters_are_whole_numbers():
    model = cluster.KMeans(2, init=[[0], [9]], n_init=1).fit([[0.0], [9.0]])
    assert repr(ml.Predictor(model, "x").transform(parts([8, 1])).to_dict()["prediction"]) == "[1, 0]"


def test_a_slice_of_a_pipeline_is_a_pipeline(data, rng):
    frame = frame_of(data[0], rng, y=data[1])
    head = classifier().fit(frame)[:-1]
    assert len(head) == 1
    found = head.transform(frame).to_polars()["a", "b"].to_numpy()
    np.testing.assert_allclose(found, preprocessing.scale(data[0]))


def test_a_grid_replaces_a_step_and_leaves_its_own_estimators_alone(data, rng):
    frame, bayes = frame_of(data[0], rng, y=data[1]), ml.GaussianNB(["a", "b"], "y")
    grid = {"model": [bayes], "model__priors": [[1e-9, 1 - 1e-9], [0.5, 0.5]]}
    search = ml.CrossValidator(classifier(), grid, cv=2).fit(frame)
    assert search.best_estimator_["model"].class_prior_.tolist() == [0.5, 0.5]
    assert bayes.priors is None
    with pytest.raises(ddf.DDFError, match="no parameter 'model__C'"):
        classifier().set_params(model=bayes, model__C=1)
