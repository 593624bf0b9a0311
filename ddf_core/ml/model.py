"""What the models share: naming their columns, predicting as an expression, and reporting convergence."""

from __future__ import annotations

import functools
import math
import numbers
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from ddf_core.errors import PlanError, Site
from ddf_core.expr.terms import Call, Column, Kernel, Term, Typed, row_wise
from ddf_core.frame import DDF
from ddf_core.frame.base import flattened, plan_of
from ddf_core.ml.base import Estimator
from ddf_core.ml.threads import one_blas_thread
from ddf_core.ml.training import pieces
from ddf_core.ml.vectors import Features, Floats, Matrix, dense_type, vector_column
from ddf_core.ops.project import assign
from ddf_core.types import require_unique


class ConvergenceWarning(UserWarning):
    """A fit stopped before it had converged."""


def require_number(parameter: str, value: Any, *, positive: bool = False, finite: bool = True) -> float:
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_real or not (value > 0 if positive else value >= 0) or (finite and math.isinf(value)):
        raise PlanError(
            f"{parameter} must be a number {'above' if positive else 'of at least'} 0, not {value!r}."
        )
    return float(value)


def require_outputs(*names: str | None) -> None:
    given = [name for name in names if name is not None]
    if not all(isinstance(name, str) for name in given):
        raise PlanError(f"The names of new columns must be strings, not {given!r}.")
    require_unique(given)


@row_wise("model")
def _OF_MATRIX(*values: Typed, run: Callable[..., pl.Series], dtype: pl.DataType) -> Kernel:
    return Kernel(run, [value.expr for value in values], dtype)


def _apply(features: Features, function: Callable[[Matrix], Any], *columns: pl.Series) -> pl.Series:
    batch = pl.DataFrame(dict(zip(features.names, columns, strict=True)))
    with one_blas_thread():
        results = [function(features.matrix(piece, any_order=True)) for piece in pieces(batch, features)]
    values = np.concatenate(results)
    return vector_column(values) if values.ndim == 2 else pl.Series(values)


def matrix_term(features: Features, function: Callable[[Matrix], Any], dtype: pl.DataType) -> Term:
    """An expression for a function from the feature matrix to an array with as many rows."""
    run = functools.partial(_apply, features, function)
    return Call(_OF_MATRIX, tuple(map(Column, features.names)), {"run": run, "dtype": dtype})


class Model(Estimator):
    """Learns from `features`, and adds the column `prediction`."""

    n_features_in_: int

    def _name_columns(self, features: str | Sequence[str], prediction: str, *outputs: str | None) -> None:
        self.features = features if isinstance(features, str) else flattened([features])
        self.prediction = prediction
        require_outputs(prediction, *outputs)

    def _features(self, frame: DDF) -> Features:
        return Features.of(plan_of(frame).schema, self.features, vars(self).get("n_features_in_"))

    def _site(self) -> Site:
        return Site.here(f"{type(self).__name__}.fit")

    def _with_columns(self, frame: DDF, terms: Mapping[str, Term]) -> DDF:
        return DDF(assign(plan_of(frame), terms, Site.here(type(self).__name__)))

    def _report_convergence(self, rounds: int, converged: bool) -> None:
        self.n_iter_, self.converged_ = rounds, converged
        if not converged:
            message = f"{type(self).__name__} did not converge in {rounds:,} rounds. Raise max_iter or tol."
            warn(message)


def warn(message: str) -> None:
    """On the user's line, however deep in a pipeline the fit is."""
    file, _, line = Site.here("").line.rpartition(":")
    warnings.warn_explicit(message, ConvergenceWarning, file, int(line))


class Classifier(Model):
    """Predicts the class with the highest score. Of equal scores, the first class wins."""

    _classes_: pl.Series

    def _learn_classes(self, classes: pl.Series) -> None:
        self._classes_, self.classes_ = classes, classes.to_numpy()

    def _classified(
        self, frame: DDF, scores: Term, outputs: Mapping[str | None, Callable[[Floats], Floats]]
    ) -> DDF:
        """Add the prediction, and a vector for each named function of the scores."""
        classes = self._classes_
        terms = {
            self.prediction: _of_scores(scores, lambda s: classes.gather(s.argmax(axis=1)), classes.dtype)
        }
        for name, function in outputs.items():
            if name is not None:
                terms[name] = _of_scores(scores, functools.partial(_as_vectors, function), self._score_type)
        return self._with_columns(frame, terms)

    @property
    def _score_type(self) -> pl.DataType:
        return dense_type(self._classes_.len())


def _of_scores(scores: Term, function: Callable[[Floats], pl.Series], dtype: pl.DataType) -> Term:
    return Call(_OF_MATRIX, (scores,), {"run": lambda values: function(values.to_numpy()), "dtype": dtype})


def _as_vectors(function: Callable[[Floats], Floats], scores: Floats) -> pl.Series:
    return vector_column(function(scores))


def softmax(scores: Floats) -> Floats:
    powers = np.array(scores.T, order="C")
    powers = np.exp(powers - powers.max(axis=0))
    shares: Floats = (powers / powers.sum(axis=0)).T
    return shares
