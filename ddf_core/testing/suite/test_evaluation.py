"""Metrics and cross-validation, against scikit-learn. Scores agree to 1e-9."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics, model_selection, naive_bayes

import ddf_core as ddf
from ddf_core import ml
from ddf_core.testing.data import random_split
from ddf_core.testing.matrices import frame_of


@pytest.mark.parametrize("decimals", [0, 9], ids=["ties", "distinct"])
def test_binary_metrics(decimals, strategy, rng):
    truth = np.sort(rng.choice(["no", "yes"], 300))
    score = (rng.normal(size=300) + (truth == "yes")).round(decimals)
    guess = np.where(score > 0.5, "yes", "no")
    frame = random_split(pa.table({"y": truth, "prediction": guess, "s": score}), rng)
    found = ml.BinaryClassificationMetrics(label="y", score="s").evaluate(frame)
    for name in ("precision", "recall", "f1", "roc_auc", "average_precision"):
        given = guess == "yes" if name in ("precision", "recall", "f1") else score
        assert found[name] == pytest.approx(getattr(metrics, f"{name}_score")(truth == "yes", given), 1e-9)


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_multiclass_metrics(tiny, rng):
    truth, guess = np.sort(rng.choice(list("abcd"), 200)), rng.choice(list("bcde"), 200)
    found = ml.MulticlassMetrics(label="y").evaluate(
        random_split(pa.table({"y": truth, "prediction": guess}), rng)
    )
    assert found["labels"] == list("abcde")
    np.testing.assert_array_equal(found["confusion_matrix"], metrics.confusion_matrix(truth, guess))
    for name in ("accuracy", "balanced_accuracy"):
        assert found[name] == pytest.approx(getattr(metrics, f"{name}_score")(truth, guess), 1e-9)
    for mean in ("macro", "weighted"):
        expected = metrics.precision_recall_fscore_support(truth, guess, average=mean, zero_division=0)[:3]
        assert [found[f"{name}_{mean}"] for name in ("precision", "recall", "f1")] == pytest.approx(
            expected, 1e-9
        )


def test_regression_metrics(tiny, rng):
    truth = np.sort(rng.normal(1e6, 2, 200))
    guess = truth + rng.normal(0.3, 1, 200)
    found = ml.RegressionMetrics(label="y").evaluate(
        random_split(pa.table({"y": truth, "prediction": guess}), rng)
    )
    assert len(found) == 6
    for name, value in found.items():
        measure = getattr(metrics, name if name.endswith("error") else f"{name}_score")
        assert value == pytest.approx(measure(truth, guess), 1e-9)


@pytest.mark.parametrize("ordered", [True, False])
def test_folds_do_not_depend_on_the_partitions(ordered, tiny):
    search = ml.CrossValidator(ml.Ridge(features=["id"], label="id"), cv=3)
    frames = (ddf.range(100, partitions=count) for count in (1, 4))
    one, several = (search.with_folds(each if ordered else each.distinct()).to_dict() for each in frames)
    assert one == several
    assert sorted(np.bincount(one["fold"])) == [33, 33, 34]


def test_cross_validation(session, rng):
    labels = np.sort(rng.choice(["x", "y", "z"], 90))
    values = rng.normal(size=(90, 2)) * [1, 1e3] + (labels == "y")[:, None] * 2
    grid = {"var_smoothing": [1.0, 1e-9]}
    search = ml.CrossValidator(ml.GaussianNB(features=["a", "b"], label="y"), grid, cv=3, scoring="f1_macro")
    frame = frame_of(values, rng, y=labels)
    folds = model_selection.PredefinedSplit(search.with_folds(frame).to_dict()["fold"])
    expected = model_selection.GridSearchCV(naive_bayes.GaussianNB(), grid, cv=folds, scoring="f1_macro")
    search.fit(frame)
    expected.fit(values, labels)
    for name in ("mean_test_score", "std_test_score", "rank_test_score", "split2_test_score"):
        np.testing.assert_allclose(search.cv_results_[name], expected.cv_results_[name], atol=1e-9)
    assert search.best_params_ == expected.best_params_
    assert search.transform(frame).to_dict()["prediction"] == list(expected.predict(values))
