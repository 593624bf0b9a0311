"""What holds for every model."""

import datetime as dt
import decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import decomposition, naive_bayes, neighbors

import ddf_core as ddf
from ddf_core import col, ml
from ddf_core.testing.data import parts
from ddf_core.testing.samples import columns_frame, vector_frame

CLASSIFIERS = ["LogisticRegression", "LinearSVC", "GaussianNB", "KNeighborsClassifier"]
SUPERVISED = [*CLASSIFIERS, "LinearRegression", "Ridge", "GDRegressor"]
MODELS = [*SUPERVISED, "KMeans", "DBSCAN", "PCA"]


def make(name, features=("a", "b"), **options):
    others = ["y"] if name in SUPERVISED else ["prediction"] if name == "PCA" else []
    return getattr(ml, name)(features, *others, **options)


@pytest.fixture
def frame(rng):
    return columns_frame(rng.normal(size=(60, 2)), rng, y=np.arange(60) % 3)


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_predicts_the_same_in_another_session(frame, name, tmp_path):
    with ddf.Session():
        model = make(name).fit(frame)
        model.save(tmp_path / "model")
        expected = model.transform(frame).to_arrow()
    with ddf.Session(rehearse=True):
        assert name in model.transform(frame).explain()
        assert model.transform(frame).to_arrow() == expected
        assert ml.load(tmp_path / "model").transform(frame).to_arrow() == expected


@pytest.mark.parametrize("name", MODELS)
def test_the_input_is_read_once_and_transform_fuses(frame, name, tmp_path):
    @ddf.udf("float64", batch="numpy")
    def logged(values):
        with open(tmp_path / "log", "a") as log:
            log.write("." * len(values))
        return values

    with ddf.Session() as session:
        model = make(name).fit(frame.repartition(1).with_columns(a=logged(col("a"))))
        assert (tmp_path / "log").stat().st_size == 60
        result = model.transform(frame.filter(col("y") > 0)).drop("a")
        assert result.to_arrow().schema == result.schema
        assert session.last_run.stages == 1
        assert model.transform(frame.limit(0)).to_arrow().num_rows == 0


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("value", "message"), [(None, "a null"), (np.inf, "an infinity")])
def test_bad_values_name_their_column(frame, name, value, message):
    spoilt = frame.with_columns(b=ddf.when(col("y") == 1).then(value).otherwise(col("b")))
    with pytest.raises(ddf.DDFError, match=f"Column 'b' holds {message}"):
        make(name).fit(spoilt)
    with pytest.raises(ddf.DDFError, match=f"Column 'b' holds {message}"):
        make(name).fit(frame).transform(spoilt).to_arrow()


@pytest.mark.parametrize("name", [name for name in MODELS if name != "DBSCAN"])
def test_no_rows_and_uneven_vectors_are_refused(frame, name):
    with pytest.raises(ddf.DDFError, match="no rows to fit in columns 'a', 'b'"):
        make(name).fit(frame.limit(0))
    with pytest.raises(ddf.DDFError, match=r"column 'v' must have one size above 0, not \[1, 2\]"):
        make(name, "v").fit(parts([([1.0], 0)], [([1.0, 2.0], 1)], names="v y"))


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_bad_labels_name_their_column(frame, name):
    with pytest.raises(ddf.DDFError, match="Column 'y' holds only the class 'same'"):
        make(name).fit(frame.with_columns(y="same"))
    with pytest.raises(ddf.DDFError, match="Column 'y' holds a null"):
        make(name).fit(frame.with_columns(y=ddf.when(col("y") > 0).then(col("y"))))


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize(
    "pair",
    [
        (True, False),
        (-1, 7),
        (0.0, 2.5),
        (dt.date(2020, 1, 1), dt.date.min),
        (decimal.Decimal(1), decimal.Decimal(3)),
    ],
)
def test_predictions_have_the_label_type(name, pair):
    rows = [[(10.0 * side + step, label) for step in range(4)] for side, label in enumerate(pair)]
    found = make(name, "a").fit_transform(parts(*rows, names="a y")).to_arrow()
    assert found["prediction"] == found["y"]


@pytest.mark.parametrize("name", ["LogisticRegression", "LinearSVC", "GDRegressor", "KMeans"])
def test_a_fit_that_did_not_converge_says_so(frame, name):
    options = {"init": "random", "random_state": 0} if name == "KMeans" else {}
    with pytest.warns(ml.ConvergenceWarning, match=f"{name} did not converge") as caught:
        assert not make(name, max_iter=1, **options).fit(frame).converged_
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LogisticRegression", {"C": 0}),
        ("LogisticRegression", {"probability": "prediction"}),
        ("LinearSVC", {"loss": "log"}),
        ("Ridge", {"alpha": float("nan")}),
        ("GaussianNB", {"priors": [0.5, 0.6]}),
        ("KMeans", {"init": [[0.0, 0.0]]}),
        ("DBSCAN", {"eps": -1}),
        ("PCA", {"n_components": 1.5}),
    ],
)
def test_bad_parameters_are_refused_at_once(name, options):
    with pytest.raises(ddf.DDFError, match=f"{next(iter(options))}|prediction"):
        make(name, **options)


def test_sparse_features_in_bayes_and_neighbours(rng):
    x, y = sparse.random_array((120, 40), density=0.5, rng=rng, format="csr"), rng.integers(3, size=120)
    frame = vector_frame(x, rng, y=y)
    for name, reference in (("GaussianNB", naive_bayes), ("KNeighborsClassifier", neighbors)):
        found = make(name, "v", probability="p").fit_transform(frame).to_polars()["p"].to_numpy()
        assert_allclose(
            found, getattr(reference, name)().fit(x.toarray(), y).predict_proba(x.toarray()), atol=1e-9
        )


@pytest.mark.parametrize("width", [2, 20])
@pytest.mark.parametrize(("partition_size", "workers"), [(None, 2), (100, 2), (100, 15)])
def test_tied_neighbours_go_to_the_first_class(rng, width, partition_size, workers):
    x, y = rng.integers(3, size=(300, width)).astype(float), rng.integers(3, size=300)
    squares = ((x[:40, None] - x) ** 2).sum(axis=2)
    expected = [np.bincount(y[np.lexsort((y, row))[:5]], minlength=3) / 5 for row in squares]
    with ddf.Session(partition_size=partition_size and partition_size * (width + 1) * 5, workers=workers):
        model = make("KNeighborsClassifier", "v", probability="p").fit(vector_frame(x, rng, y=y))
        assert_allclose(model.transform(vector_frame(x[:40], rng)).to_polars()["p"].to_numpy(), expected)


@pytest.mark.parametrize(
    ("width", "options"), [(30, {"n_components": 0.8}), (30, {"whiten": True}), (5000, {"n_components": 3})]
)
def test_pca_of_sparse_vectors(rng, width, options):
    x = sparse.random_array((80, width), density=10 / width, rng=rng, format="csr")
    frame = vector_frame(x, rng)
    model, reference = make("PCA", "v", **options).fit(frame), decomposition.PCA(svd_solver="full", **options)
    found = model.transform(frame).to_polars()["prediction"].to_numpy()
    assert_allclose(found, reference.fit_transform(x.toarray()), atol=1e-7)
    assert_allclose(model.explained_variance_ratio_, reference.explained_variance_ratio_)


@pytest.mark.parametrize("name", ["LogisticRegression", "KMeans"])
def test_data_three_times_the_memory(rng, name, tmp_path):
    x = rng.normal(size=(40_000, 10)) + 2 * (y := np.arange(40_000) % 2)[:, None]
    vector_frame(x, rng, y=y).repartition(40).save.parquet(tmp_path / "rows")
    model = make(name, "v", **({"n_clusters": 2} if name == "KMeans" else {}))
    with ddf.Session(memory=x.nbytes // 3, scratch=tmp_path / "scratch") as session:
        rows = ddf.read.parquet(tmp_path / "rows")
        model.fit(rows)
        assert session.last_run.bytes_spilled > x.nbytes * 2 / 3
        assert not [path for path in (tmp_path / "scratch").rglob("[0-9]*") if path.is_file()]
        assert abs(np.mean(model.transform(rows).to_polars()["prediction"].to_numpy() == y) - 0.5) > 0.49


def test_one_round_is_enough_from_a_start_that_is_already_settled(frame):
    """With so few rows, k-means|| draws them all as candidates, and clusters them to the end."""
    model = make("KMeans", max_iter=1, random_state=0).fit(frame)
    found = model.transform(frame).to_polars().group_by("prediction").mean().sort("prediction")
    assert model.converged_
    assert_allclose(model.cluster_centers_, found["a", "b"].to_numpy())


@pytest.mark.parametrize("name", SUPERVISED)
@pytest.mark.parametrize("label", [None, ["y"]])
def test_the_label_is_one_name(name, label):
    with pytest.raises(ddf.DDFError, match="label must name one column"):
        getattr(ml, name)(["a", "b"], label)


@pytest.mark.parametrize("name", ["LogisticRegression", "LinearSVC", "Ridge", "GDRegressor", "PCA"])
def test_a_seed_changes_nothing_where_there_is_no_chance(frame, name):
    first, second = (make(name, random_state=seed).fit_transform(frame).to_arrow() for seed in (0, 1))
    assert first == second


def test_scikit_learns_methods_point_to_transform(frame):
    with pytest.raises(AttributeError, match=r"'predict'\. transform\(frame\) adds"):
        make("Ridge").fit(frame).predict(frame)


@pytest.mark.parametrize("name", ["GaussianNB", "KNeighborsClassifier", "KMeans", "LogisticRegression"])
def test_a_timestamp_among_sparse_features_loses_no_digits(rng, name):
    y = np.arange(90) % 3
    near = np.column_stack(
        [np.eye(4)[rng.integers(4, size=90)], 1 + y + rng.integers(2**20, size=90) / 2**19]
    )
    found = []
    for x in (near, near + np.array([0, 0, 0, 0, 1.7e9])):
        options = {"n_clusters": 3, "init": x[:3]} if name == "KMeans" else {"probability": "p"}
        rows = make(name, "v", **options).fit_transform(vector_frame(sparse.csr_array(x), rng, y=y))
        found.append(rows.to_polars()[:, -1].to_numpy())
    assert_allclose(found[1], found[0], atol=1e-4)
