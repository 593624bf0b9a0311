"""Python's operators on expressions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self, TypeVar

from ddf_core.expr.base import ExprBase
from ddf_core.expr.functions import arithmetic, logic
from ddf_core.expr.terms import Function

_Expr = TypeVar("_Expr", bound=ExprBase)


def _forward(function: Function) -> Callable[[_Expr, Any], _Expr]:
    return lambda self, other: self._apply(function, self, other)


def _reflected(function: Function) -> Callable[[_Expr, Any], _Expr]:
    return lambda self, other: self._apply(function, other, self)


class Operators(ExprBase):
    __add__, __radd__ = _forward(arithmetic.ADD), _reflected(arithmetic.ADD)
    __sub__, __rsub__ = _forward(arithmetic.SUBTRACT), _reflected(arithmetic.SUBTRACT)
    __mul__, __rmul__ = _forward(arithmetic.MULTIPLY), _reflected(arithmetic.MULTIPLY)
    __truediv__, __rtruediv__ = _forward(arithmetic.DIVIDE), _reflected(arithmetic.DIVIDE)
    __floordiv__, __rfloordiv__ = _forward(arithmetic.FLOOR_DIVIDE), _reflected(arithmetic.FLOOR_DIVIDE)
    __mod__, __rmod__ = _forward(arithmetic.MODULO), _reflected(arithmetic.MODULO)
    __pow__, __rpow__ = _forward(arithmetic.POWER), _reflected(arithmetic.POWER)
    __and__, __rand__ = _forward(logic.AND), _reflected(logic.AND)
    __or__, __ror__ = _forward(logic.OR), _reflected(logic.OR)
    __xor__, __rxor__ = _forward(logic.XOR), _reflected(logic.XOR)
    __lt__, __le__ = _forward(logic.LESS), _forward(logic.LESS_EQUAL)
    __gt__, __ge__ = _forward(logic.GREATER), _forward(logic.GREATER_EQUAL)

    def __eq__(self, other: object) -> Self:  # type: ignore[override]
        return self._call(logic.EQUAL, other)

    def __ne__(self, other: object) -> Self:  # type: ignore[override]
        return self._call(logic.NOT_EQUAL, other)

    def __invert__(self) -> Self:
        return self._call(logic.NOT)

    def __neg__(self) -> Self:
        return self._call(arithmetic.NEGATE)

    def __abs__(self) -> Self:
        return self._call(arithmetic.ABS)
