"""The window methods of an expression."""

from __future__ import annotations

from ddf_core.expr.base import ExprBase


class WindowMethods(ExprBase):
    pass
