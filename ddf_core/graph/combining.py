"""Merging the messages that go to the same vertex."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ddf_core.errors import PlanError, require_option
from ddf_core.graph.batches import Array

CombineLike: TypeAlias = str | Callable[[Array, Array], Array]
_NAMED: dict[str, np.ufunc] = {"sum": np.add, "min": np.minimum, "max": np.maximum}
# With fewer messages than this share of the vertices, sorting them beats a pass over all vertices.
_DENSE_SHARE = 1 / 16


@dataclass(frozen=True)
class Combiner:
    merge: Callable[[Array, Array], Array]
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    """Of one message."""
    nothing: Any
    """The message of a vertex that was sent none."""

    @classmethod
    def of(cls, combine: CombineLike, like: Array) -> Combiner:
        dtype: np.dtype[Any] = np.dtype(object) if like.dtype.kind == "U" else like.dtype
        merge = combine if callable(combine) else _NAMED[require_option("combine", combine, _NAMED)]
        if merge is np.add and dtype.kind in "OM":
            raise PlanError("Only numbers and durations can be summed, and these messages are neither.")
        if merge is np.add and dtype.kind in "biuf" and dtype != np.uint64:
            dtype = np.dtype(np.float64 if dtype.kind == "f" else np.int64)
        if merge in (np.minimum, np.maximum):
            nothing = _ends(dtype)[merge is np.minimum]
        else:
            nothing = None if dtype.kind == "O" else getattr(merge, "identity", None) or 0
        return cls(merge, dtype, like.shape[1:], nothing)

    def __call__(
        self, targets: Array, messages: Array, size: int, hit: Array | None = None
    ) -> tuple[Array, Array]:
        """The distinct targets, in order, with one message each. `hit` marks them, if that is known."""
        if not len(targets):
            return targets, messages
        is_plain = self.merge in _NAMED.values() and messages.ndim == 1 and self.dtype.kind in "biuf"
        if is_plain and len(targets) >= _DENSE_SHARE * size:
            if hit is None:
                hit = np.zeros(size, dtype=bool)
                hit[targets] = True
            merged = self._dense(targets, messages, size)
            return (np.arange(size), merged) if hit.all() else (np.flatnonzero(hit), merged[hit])
        order = np.argsort(targets, kind="stable")
        return self._sorted(targets[order], messages[order])

    def _dense(self, targets: Array, messages: Array, size: int) -> Array:
        if self.merge is np.add and self.dtype == np.float64:
            return np.bincount(targets, messages, size)
        merged = np.full(size, self.nothing, self.dtype)
        self.merge.at(merged, targets, messages)  # type: ignore[attr-defined]
        return merged

    def _sorted(self, targets: Array, messages: Array) -> tuple[Array, Array]:
        starts = np.flatnonzero(np.diff(targets, prepend=-1))
        if isinstance(self.merge, np.ufunc):
            return targets[starts], self.merge.reduceat(messages, starts).astype(self.dtype, copy=False)
        # Each pass merges neighbours in pairs, so a function is called on whole arrays, and few times.
        ranks = np.arange(len(targets)) - np.repeat(starts, np.diff(starts, append=len(targets)))
        while (second := ranks % 2 == 1).any():
            first = np.flatnonzero(second) - 1
            messages[first] = self.merge(messages[first], messages[second])
            targets, messages, ranks = targets[~second], messages[~second], ranks[~second] // 2
        return targets, messages


def _ends(dtype: np.dtype[Any]) -> tuple[Any, ...]:
    """The least and the greatest value of a type."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    if dtype.kind in "mM":
        return tuple(np.array([1 - 2**63, 2**63 - 1]).view(dtype))  # The very least is NaT.
    return {"f": (-np.inf, np.inf), "b": (False, True), "O": ("", chr(sys.maxunicode))}[dtype.kind]
