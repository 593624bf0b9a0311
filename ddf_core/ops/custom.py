"""Users' functions of whole tables."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import polars as pl

from ddf_core.errors import DataError, DDFError, require_option
from ddf_core.ops.node import Node
from ddf_core.runtime.flow import Flow
from ddf_core.runtime.job import Job
from ddf_core.runtime.primitives import whole
from ddf_core.tables import conform, empty, from_table, to_arrow, to_pandas
from ddf_core.types import Schema

TableFormat: TypeAlias = Literal["pandas", "arrow", "polars"]


@dataclass(frozen=True)
class TableFunction:
    """Calls a user's function on a table in their format, and holds its result to the declared schema."""

    function: Callable[[Any], Any]
    schema: Schema
    format: TableFormat

    def __post_init__(self) -> None:
        require_option("format", self.format, ("pandas", "arrow", "polars"))

    def __call__(self, table: pl.DataFrame) -> pl.DataFrame:
        if not table.height:
            return empty(self.schema)
        name = getattr(self.function, "__name__", type(self.function).__name__)
        argument = table.clone() if self.format == "polars" else to_arrow(table)
        try:
            result = self.function(to_pandas(argument).copy() if self.format == "pandas" else argument)
        except Exception as error:
            cause = "".join(traceback.format_exception_only(error)).strip()
            raise DataError(f"The function {name} raised {cause}") from error
        try:
            return conform(from_table(result), self.schema)
        except DDFError as error:
            raise DataError(f"The result of {name} does not match its schema. {error}") from None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MapPartitions(Node):
    function: TableFunction

    @property
    def runs_python(self) -> bool:
        return True

    def derive_schema(self) -> Schema:
        return self.function.schema

    def lower(self, job: Job, *flows: Flow) -> Flow:
        return flows[0].then(whole(self.site, self.function, python=True), "changed").with_layout(None)
