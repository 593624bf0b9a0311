"""What an operator may ask of the reader that it is fused to."""

from __future__ import annotations

from typing import Protocol, runtime_checkable

import polars as pl

from ddf_core.runtime.flow import Reader


@runtime_checkable
class Sifting(Protocol):
    """A scan's reader that can still be given conditions. One that stops at a limit cannot."""

    def sifted(self, condition: pl.Expr) -> Reader:
        """A reader of just the rows that also pass this condition on the scan's columns."""
        ...
