"""k-means and density clustering, against scikit-learn."""

import datetime as dt

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, metrics

from ddf_core import ml
from ddf_core.geo import STDBSCAN
from ddf_core.testing.data import parts
from ddf_core.testing.samples import FEATURES, awkward_rows, columns_frame


def test_k_means_with_an_empty_partition(session):
    model = ml.KMeans("x", n_clusters=2).fit(parts([], [0, 2], [20, 22]))
    assert_allclose(np.sort(model.cluster_centers_.ravel()), [1, 21])


def test_k_means_from_given_centres(tiny, rng):
    x, _ = awkward_rows(rng)
    frame = columns_frame(x, rng)
    model = ml.KMeans(FEATURES, n_clusters=3, init=x[:3]).fit(frame)
    reference = cluster.KMeans(3, init=x[:3]).fit(x)
    assert_allclose(model.cluster_centers_, reference.cluster_centers_, rtol=1e-9)
    assert_allclose(model.inertia_, reference.inertia_, rtol=1e-9)
    assert_array_equal(model.transform(frame).to_dict()["prediction"], reference.labels_)


@pytest.mark.filterwarnings("ignore:KMeans did not converge")
def test_a_seed_gives_the_same_centres_for_any_split(session, rng):
    frame = columns_frame(rng.random((200, 2)), rng)
    a, b = (
        ml.KMeans(["a", "b"], n_clusters=5, max_iter=1, random_state=3).fit(each).cluster_centers_
        for each in (frame, frame.repartition(1))
    )
    assert_allclose(a, b, rtol=1e-12)


def test_dbscan_merges_clusters_across_borders(tiny, rng):
    turns = rng.random(300) * 2 * np.pi
    ring = np.column_stack([np.cos(turns), np.sin(turns)]) * 5
    x = rng.permutation(np.vstack([ring, rng.uniform(-8, 8, (200, 2))]))
    frame = columns_frame(x, rng)
    labels = ml.DBSCAN(["a", "b"], eps=0.7, min_samples=3).fit_transform(frame).to_dict()["prediction"]
    assert "overlapping cells" in tiny.last_run.strategies
    assert_array_equal(labels, cluster.DBSCAN(0.7, min_samples=3).fit_predict(x))


def test_stdbscan_across_the_date_line(tiny, rng):
    lon, lat = (rng.uniform(179.9, 180.1, 300) + 180) % 360 - 180, rng.uniform(60, 60.05, 300)
    minutes = rng.integers(0, 120, 300)
    frame = columns_frame(
        np.column_stack([lon, lat]), rng, at=np.datetime64("2020-01-01", "ms") + 60_000 * minutes
    )
    model = STDBSCAN("a", "b", "at", eps=900, time_eps=dt.timedelta(minutes=15), min_samples=4)
    metres = metrics.pairwise.haversine_distances(np.radians(np.column_stack([lat, lon]))) * 6_371_008.8
    apart = np.maximum(metres / 900, np.abs(minutes - minutes[:, None]) / 15)
    expected = cluster.DBSCAN(1, min_samples=4, metric="precomputed").fit_predict(apart)
    assert expected.max() > 2
    assert_array_equal(model.fit_transform(frame).to_dict()["prediction"], expected)
