"""scikit-learn for the models, and SciPy for PageRank."""

import numpy as np
import polars as pl
import scipy.sparse
from sklearn import cluster, linear_model

from racing.engines import base


class Scientific(base.Engine):
    def pagerank(self, links):
        src, dst = (values.to_numpy() for values in pl.read_parquet(links / "*.parquet"))
        size = max(src.max(), dst.max()) + 1
        out = np.bincount(src, minlength=size)
        matrix = scipy.sparse.csr_array((1 / out[src], (dst, src)), shape=(size, size))
        rank = np.full(size, 1 / size)
        for _ in range(base.RANK_ROUNDS):
            rank = base.DAMPING * (matrix @ rank + rank[out == 0].sum() / size) + (1 - base.DAMPING) / size
        top = np.argpartition(-rank, base.TOP)[: base.TOP]
        return top[np.argsort(-rank[top])]

    def load_points(self, folder):
        return tuple(map(np.concatenate, zip(*base.matrices(folder), strict=True)))

    def kmeans(self, points):
        model = cluster.KMeans(base.CLUSTERS, max_iter=base.ROUNDS, tol=0, random_state=0)
        return model.fit(points[0]).cluster_centers_

    def svm(self, points):
        # LinearSVC has only a dual solver for the hinge loss, which takes minutes on millions of rows.
        steps = {"learning_rate": "constant", "eta0": 0.002, "average": True, "shuffle": False}
        return base.weights_of(linear_model.SGDClassifier(alpha=1 / len(points[0]), **steps).fit(*points))

    def logistic(self, points):
        return base.weights_of(linear_model.LogisticRegression().fit(*points))
