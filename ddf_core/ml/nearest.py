"""The classes of the nearest rows among those that one task holds."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ddf_core.ml.labels import Integers
from ddf_core.ml.threads import one_blas_thread, one_openmp_thread
from ddf_core.ml.vectors import Floats, Matrix, is_sparse

WIDEST_TREE = 15
"""With more features, a k-d tree visits most of its rows, and comparing all pairs is faster."""


def kd_tree(points: Floats) -> Any:
    from scipy.spatial import KDTree

    return KDTree(points, leafsize=16, balanced_tree=False)


class Neighbours(NamedTuple):
    """For each query a row, in order of distance and then class. Infinite distances pad it."""

    distances: Floats
    classes: Floats

    @classmethod
    def best(cls, count: int, *found: Neighbours) -> Neighbours:
        distances, classes = (np.hstack(each) for each in zip(*found, strict=True))
        order = np.lexsort((classes, distances))[:, :count]
        return cls(np.take_along_axis(distances, order, 1), np.take_along_axis(classes, order, 1))


class Index:
    def __init__(self, x: Matrix, classes: Integers) -> None:
        self._x, self._classes = x, classes
        self._tree = None if is_sparse(x) or x.shape[1] > WIDEST_TREE else kd_tree(x)

    def neighbours(self, queries: Matrix, count: int) -> Neighbours:
        """Of rows at the same distance, the first class is nearer, so no split changes the answer."""
        found = self._search(queries, count + 1)
        last, spare = found.distances[:, count - 1], found.distances[:, count]
        tied = np.flatnonzero((spare <= last * (1 + 1e-9)) & np.isfinite(spare))
        distances, classes = found.distances[:, :count], found.classes[:, :count]
        if len(tied):
            best = Neighbours(distances[tied, :0], classes[tied, :0])
            for rows in (np.flatnonzero(self._classes == each) for each in np.unique(self._classes)):
                best = Neighbours.best(
                    count, best, Index(self._x[rows], self._classes[rows])._search(queries[tied], count)
                )
            distances[tied], classes[tied] = best
        return Neighbours(distances, classes)

    def _search(self, queries: Matrix, count: int) -> Neighbours:
        shape = queries.shape[0], count
        found = Neighbours(np.full(shape, np.inf), np.zeros(shape))
        if (count := min(count, len(self._classes))) and shape[0]:
            search = self._tree.query if self._tree else self._compare_all
            distances, rows = search(queries, count)
            found.distances[:, :count] = distances.reshape(-1, count)
            found.classes[:, :count] = self._classes[rows.reshape(-1, count)]
        return found

    def _compare_all(self, queries: Matrix, count: int) -> tuple[Floats, Integers]:
        """scikit-learn ranks by dot products, which round unevenly, so the winners are measured again."""
        from sklearn.neighbors import NearestNeighbors

        x = self._x
        centred, asked = (x, queries) if is_sparse(x) else (x - x[0], queries - x[0])
        with one_blas_thread(), one_openmp_thread():
            rows = (
                NearestNeighbors(algorithm="brute")
                .fit(centred)
                .kneighbors(asked, count, return_distance=False)
            )
        distances = np.sqrt([((x[each] - queries) ** 2).sum(axis=1) for each in rows.T]).T
        order = distances.argsort(axis=1)
        return np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)
