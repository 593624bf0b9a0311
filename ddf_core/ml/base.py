"""What the estimators share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from ddf_core.errors import PlanError, Site
from ddf_core.expr.expression import Expr
from ddf_core.frame import DDF
from ddf_core.frame.base import flattened, plan_of
from ddf_core.ops.project import assign
from ddf_core.types import require_columns, require_unique


class ColumnTransformer:
    """Learns from some columns, then maps each to a column: in place, or under its name in `output`."""

    def __init__(self, columns: str | Sequence[str], output: str | Sequence[str] | None = None) -> None:
        self.columns: list[str] = flattened([columns])
        self.output: list[str] = self.columns if output is None else flattened([output])
        if not self.columns or len(self.output) != len(self.columns):
            raise PlanError("Give at least one column, and as many names in output as there are columns.")
        require_unique(self.columns)
        require_unique(self.output)
        self._fitted = False

    def fit(self, frame: DDF) -> Self:
        self._check(frame)
        self._learn(frame)
        self._fitted = True
        return self

    def transform(self, frame: DDF) -> DDF:
        if not self._fitted:
            raise PlanError(f"This {type(self).__name__} is not fitted. Call fit first.")
        self._check(frame)
        terms = {name: self._expression(index, frame)._term for index, name in enumerate(self.output)}
        return DDF(assign(frame._plan, terms, Site.here(type(self).__name__)))

    def fit_transform(self, frame: DDF) -> DDF:
        return self.fit(frame).transform(frame)

    def _check(self, frame: DDF) -> None:
        require_columns(plan_of(frame).schema, self.columns)

    def _learn(self, frame: DDF) -> None:
        raise NotImplementedError

    def _expression(self, index: int, frame: DDF) -> Expr:
        raise NotImplementedError
