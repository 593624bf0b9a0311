"""Each of the other models beside scikit-learn's, on the same rows in memory, for ml_models.py."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from harness import best_of
from sklearn import cluster, decomposition, linear_model, naive_bayes, neighbors

import ddf_core as ddf
from ddf_core import ml
from ddf_core.geo import STDBSCAN

_DEGREES_PER_METRE = 1 / 111_195


class Case(NamedTuple):
    """Each side fits, and gives a figure by which to compare the models."""

    width: int
    share: float
    """Of the rows asked for. Searching for neighbours takes far longer a row than summing does."""
    figure: str
    ours: Callable[[ddf.DDF, list[str]], Any]
    theirs: Callable[[np.ndarray, pl.DataFrame], Any]


def _regression(name: str, reference: Any) -> Case:
    return Case(
        20,
        1,
        "norm of coef_",
        lambda frame, names: np.linalg.norm(getattr(ml, name)(names, "target").fit(frame).coef_),
        lambda x, table: np.linalg.norm(reference.fit(x, table["target"].to_numpy()).coef_),
    )


def _mean(frame: ddf.DDF, value: Any) -> float:
    return frame.agg(mean=value.cast("float64").mean()).to_dict()["mean"][0]


def _nearest(width: int, share: float) -> Case:
    is_right = ddf.col("prediction") == ddf.col("label")
    return Case(
        width,
        share,
        "accuracy",
        lambda frame, names: _mean(ml.KNeighborsClassifier(names, "label").fit_transform(frame), is_right),
        lambda x, table: (
            neighbors.KNeighborsClassifier(n_jobs=-1).fit(x, y := table["label"].to_numpy()).score(x, y)
        ),
    )


def _eps(rows: int, width: int) -> float:
    """About twenty neighbours where the points are densest."""
    return (40 / rows) ** 0.5 if width == 2 else 3.4


def _dbscan(width: int, share: float) -> Case:
    def ours(frame: ddf.DDF, names: list[str]) -> float:
        model = ml.DBSCAN(names, eps=_eps(frame.count(), width))
        return _mean(model.fit_transform(frame), ddf.col("prediction") < 0)

    def theirs(x: np.ndarray, _: object) -> float:
        return np.mean(cluster.DBSCAN(_eps(*x.shape), n_jobs=-1).fit_predict(x) < 0)

    return Case(width, share, "share of noise", ours, theirs)


def _stdbscan() -> Case:
    """scikit-learn has no such model. The nearest is DBSCAN, with a ball of the cylinder's volume."""

    def ours(frame: ddf.DDF, names: list[str]) -> float:
        eps = (50 / frame.count()) ** (1 / 3)
        model = STDBSCAN(*names, eps=eps / _DEGREES_PER_METRE, time_eps=eps)
        return _mean(model.fit_transform(frame), ddf.col("prediction") < 0)

    def theirs(x: np.ndarray, _: object) -> float:
        return np.mean(cluster.DBSCAN((75 / len(x)) ** (1 / 3), n_jobs=-1).fit_predict(x) < 0)

    return Case(3, 0.2, "share of noise", ours, theirs)


CASES = {
    "LinearRegression": _regression("LinearRegression", linear_model.LinearRegression()),
    "Ridge": _regression("Ridge", linear_model.Ridge()),
    "GDRegressor": _regression("GDRegressor", linear_model.SGDRegressor(random_state=0)),
    "GaussianNB": Case(
        20,
        1,
        "mean of var_",
        lambda frame, names: ml.GaussianNB(names, "label").fit(frame).var_.mean(),
        lambda x, table: naive_bayes.GaussianNB().fit(x, table["label"].to_numpy()).var_.mean(),
    ),
    "PCA": Case(
        20,
        1,
        "first variance",
        lambda frame, names: ml.PCA(names, "pc", n_components=5).fit(frame).explained_variance_[0],
        lambda x, _: decomposition.PCA(5).fit(x).explained_variance_[0],
    ),
    "KNeighborsClassifier": _nearest(4, 0.1),
    "KNeighborsClassifier-wide": _nearest(20, 0.01),
    "DBSCAN": _dbscan(2, 0.2),
    "DBSCAN-wide": _dbscan(20, 0.01),
    "STDBSCAN": _stdbscan(),
}


def _timed(repeats: int, work: Callable[..., float], *arguments: Any) -> tuple[float, float]:
    figures = []
    return best_of(repeats, lambda: figures.append(work(*arguments))), figures[-1]


def compare(name: str, sizes: list[int], repeats: int) -> Iterator[list[object]]:
    case, rng = CASES[name], np.random.default_rng(0)
    for index, size in enumerate([100, *sizes]):
        x = rng.normal(size=(max(int(size * case.share), min(size, 1000)), case.width))
        target = x @ rng.normal(size=case.width) + rng.normal(size=len(x))
        table = pl.DataFrame(x).with_columns(target=target, label=(target > 0).astype(int))
        ours, our_figure = _timed(repeats, case.ours, ddf.from_arrow(table), table.columns[: case.width])
        theirs, their_figure = _timed(repeats, case.theirs, x, table)
        if index:  # The first size only warms up.
            figures = f"{case.figure}: {our_figure:.6g}, {their_figure:.6g}"
            yield [name, f"{len(x):,} x {case.width}", ours, theirs, ours / theirs, figures]
