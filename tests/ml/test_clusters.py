import datetime as dt

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster, datasets

import ddf_core as ddf
from ddf_core import ml
from ddf_core.geo import STDBSCAN
from ddf_core.runtime.settings import Tuning
from ddf_core.testing.data import parts
from ddf_core.testing.samples import columns_frame, vector_frame


@pytest.mark.parametrize("width", [1, 4, 7])
@pytest.mark.parametrize("as_matrix", [np.asarray, sparse.csr_array])
def test_lloyd_rounds_match_even_with_an_empty_cluster(rng, width, as_matrix):
    x = rng.normal(size=(700, width))
    init = np.vstack([x[:4], np.full(width, 99)])
    model = ml.KMeans("v", n_clusters=5, init=init, tol=0).fit(vector_frame(as_matrix(x), rng))
    reference = cluster.KMeans(5, init=init, tol=0).fit(x)
    assert_allclose(model.cluster_centers_, reference.cluster_centers_, atol=1e-10)
    assert model.n_iter_ == reference.n_iter_


@pytest.mark.parametrize("seed", range(4))
def test_the_start_finds_every_blob_far_from_zero(rng, seed):
    x, blobs = datasets.make_blobs([500] * 5 + [10] * 15, 5, cluster_std=0.05, random_state=seed)
    model = ml.KMeans("v", n_clusters=20, random_state=seed).fit(vector_frame(x + 1e9, rng))
    assert_allclose(
        model.inertia_, sum(x[blobs == b].var(axis=0).sum() * sum(blobs == b) for b in range(20)), 1e-4
    )


@pytest.mark.parametrize("init", ["random", "k-means||"])
@pytest.mark.parametrize("ordered", [True, False])
def test_a_seed_gives_the_same_model_at_any_partition_count(rng, init, ordered):
    frame = columns_frame(rng.random((500, 2)), rng)
    splits = [frame.repartition(n) if ordered else frame.repartition(n).distinct() for n in (1, 7)]
    with ddf.Session(partition_size=2000):
        a, b = (ml.KMeans(["a", "b"], init=init, n_init=2, random_state=1).fit(each) for each in splits)
    assert_allclose(a.cluster_centers_, b.cluster_centers_, rtol=1e-12)


def test_too_few_rows_for_the_clusters():
    with pytest.raises(ddf.DDFError, match="2 rows in column 'x', fewer than 3 clusters"):
        ml.KMeans("x", n_clusters=3).fit(parts([1], [2]))
    with pytest.warns(ml.ConvergenceWarning, match="Only 2 of 3 clusters"):
        assert ml.KMeans("x", n_clusters=3).fit(parts([0.1] * 50, [0.7] * 50)).inertia_ == 0


def _shapes(rng):
    yield rng.integers(0, 25, (500, 2)).astype(float), 1.0, 4  # Repeated points, and pairs exactly eps apart.
    yield np.arange(600.0)[:, None], 1.0, 1
    yield datasets.make_blobs(500, 20, centers=9, random_state=0)[0], 4.6, 5
    yield rng.random((300, 3)), 1e-4, 2
    yield np.zeros((400, 2)), 1.0, 400


@pytest.mark.parametrize("case", range(5))
@pytest.mark.parametrize("tuning", [Tuning(), Tuning(partition_bytes=2000, batch_rows=64, bucket_rows=30)])
def test_dbscan_gives_the_labels_of_scikit_learn(rng, case, tuning):
    x, eps, min_samples = list(_shapes(rng))[case]
    expected = cluster.DBSCAN(eps, min_samples=min_samples).fit_predict(x)
    with ddf.Session() as session:
        session.tuning = tuning
        model = ml.DBSCAN("v", eps=eps, min_samples=min_samples)
        assert_array_equal(model.fit_transform(vector_frame(x, rng)).to_dict()["prediction"], expected)
    assert model.n_clusters_ == expected.max() + 1


def test_dbscan_numbers_an_unordered_frame_by_its_values(rng):
    x = rng.random((300, 2))
    found = ml.DBSCAN("v", eps=0.05).fit_transform(vector_frame(x, rng).distinct()).to_polars().sort("v")
    assert_array_equal(found["prediction"], cluster.DBSCAN(0.05).fit_predict(found["v"].to_numpy()))


def test_dbscan_labels_new_rows_and_fits_no_rows():
    frame = parts([0.0, 0.5], [9.0, 9.5])
    model = ml.DBSCAN("x", eps=1, min_samples=2).fit(frame)
    assert model.transform(parts([10.4, 5.0, -1.0])).to_dict()["prediction"] == [1, -1, 0]
    assert model.fit(frame.limit(0)).n_clusters_ == 0


def test_stdbscan_checks_its_columns_and_can_be_saved(tmp_path):
    day = dt.date(2020, 1, 1)
    frame = parts([(0.0, 90.0, day)], [(120.0, 90.0, day + dt.timedelta(1))], names="lon lat day")
    model = STDBSCAN("lon", "lat", "day", eps=1, time_eps=dt.timedelta(1), min_samples=2)
    model.fit(frame).save(tmp_path / "model")
    assert ml.load(tmp_path / "model").transform(frame).to_dict()["prediction"] == [0, 0]
    with pytest.raises(ddf.DDFError, match="Column 'lon' holds 120"):
        model.clone().set_params(lon="lat", lat="lon").fit(frame)
    with pytest.raises(ddf.DDFError, match="Column 'day' is date32"):
        model.clone().set_params(time_eps=1).fit(frame)
