"""The base of the transformers that map each column to a column."""

from __future__ import annotations

from collections.abc import Sequence

from ddf_core.errors import PlanError, Site
from ddf_core.expr.expression import Expr
from ddf_core.frame import DDF
from ddf_core.frame.base import flattened
from ddf_core.ml.base import Estimator
from ddf_core.ops.project import assign
from ddf_core.types import require_columns, require_unique


class ColumnTransformer(Estimator):
    """Learns from some columns, then maps each to a column: in place, or under its name in `output`."""

    def __init__(self, columns: str | Sequence[str], output: str | Sequence[str] | None = None) -> None:
        self.columns: list[str] = flattened([columns])
        self.output: list[str] | None = None if output is None else flattened([output])
        if not self.columns or len(self.output or self.columns) != len(self.columns):
            raise PlanError("Give at least one column, and as many names in output as there are columns.")
        require_unique(self.columns)
        require_unique(self.output or ())

    def _fit(self, frame: DDF) -> None:
        self._check(frame)
        self._learn(frame)

    def _transform(self, frame: DDF) -> DDF:
        self._check(frame)
        names = self.output or self.columns
        terms = {name: self._expression(index, frame)._term for index, name in enumerate(names)}
        return DDF(assign(frame._plan, terms, Site.here(type(self).__name__)))

    def _check(self, frame: DDF) -> None:
        require_columns(frame._plan.schema, self.columns)

    def _learn(self, frame: DDF) -> None:
        raise NotImplementedError

    def _expression(self, index: int, frame: DDF) -> Expr:
        raise NotImplementedError
