"""The methods of an expression that belong to one kind of value."""

from __future__ import annotations

from typing import Self

from ddf_core.expr.base import ExprBase
from ddf_core.expr.namespaces.nested import ListMethods, StructMethods
from ddf_core.expr.namespaces.temporal import TemporalMethods
from ddf_core.expr.namespaces.text import TextMethods


class Namespaces(ExprBase):
    @property
    def str(self) -> TextMethods[Self]:
        """The methods for text."""
        return TextMethods(self)

    @property
    def dt(self) -> TemporalMethods[Self]:
        """The methods for dates, times, timestamps and durations."""
        return TemporalMethods(self)

    @property
    def list(self) -> ListMethods[Self]:
        """The methods for lists, of fixed size too."""
        return ListMethods(self)

    @property
    def struct(self) -> StructMethods[Self]:
        """The methods for structs."""
        return StructMethods(self)
