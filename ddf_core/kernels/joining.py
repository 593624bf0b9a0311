"""Joining two tables whose columns have different names, in output batches of bounded size."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from ddf_core.tables import Batches, columns, keep, slices

How: TypeAlias = Literal["inner", "left", "right", "full", "semi", "anti"]
_LEFT_ROW, _RIGHT_ROW, _MATCHES = "__left_row", "__right_row", "__matches"


@dataclass(frozen=True)
class Joiner:
    """With no keys, every pair of rows matches."""

    how: How
    left_keys: Sequence[str]
    right_keys: Sequence[str]
    output: Sequence[str]
    condition: Callable[[pl.DataFrame], pl.DataFrame] | None
    """Keeps the pairs that really match."""
    most_rows: int

    def __call__(self, left: pl.DataFrame, right: pl.DataFrame) -> Batches:
        if self.how == "right":
            yield from replace(self, how="left", left_keys=self.right_keys, right_keys=self.left_keys)(
                right, left
            )
        elif self.condition or not self.left_keys:
            yield from self._by_pairs(left, right)
        elif self.how in ("semi", "anti"):
            yield self._join(left, right, self.how, self.output)
        else:
            for part in self._bounded(left, right):
                yield self._join(part, right, "inner" if self.how == "inner" else "left", self.output)
            if self.how == "full":
                mirrored = replace(self, left_keys=self.right_keys, right_keys=self.left_keys)
                yield self._padded(mirrored._join(right, left, "anti", right.columns), left)

    def _join(self, left: pl.DataFrame, right: pl.DataFrame, how: How, output: Sequence[str]) -> pl.DataFrame:
        if not self.left_keys:
            pairs = left.lazy().join(right.lazy(), how="cross", maintain_order="left_right")
        else:
            pairs = left.lazy().join(
                right.lazy(),
                left_on=columns(self.left_keys),
                right_on=columns(self.right_keys),
                how=how,
                coalesce=None if how in ("semi", "anti") else False,
                maintain_order="left" if how in ("semi", "anti") else "left_right",
            )
        if not output:
            return pl.DataFrame(height=pairs.select(pl.len()).collect().item())
        return pairs.select(columns(output)).collect()

    def _bounded(self, left: pl.DataFrame, right: pl.DataFrame) -> Batches:
        """Cut the left side so that no part has many more than `most_rows` matches."""
        if not self.left_keys:
            return slices(left, max(1, self.most_rows // max(right.height, 1)))
        if left.height * right.height <= self.most_rows or self._cannot_multiply(left, right):
            return iter([left])
        counts = right.group_by(columns(self.right_keys)).len(_MATCHES)
        matches = self._join(keep(left, self.left_keys), counts, "left", [_MATCHES])[_MATCHES]
        parts = matches.fill_null(1).cast(pl.Int64).cum_sum().to_numpy() // self.most_rows
        edges = [0, *(np.flatnonzero(np.diff(parts)) + 1), left.height]
        return (left.slice(start, stop - start) for start, stop in itertools.pairwise(edges))

    def _cannot_multiply(self, left: pl.DataFrame, right: pl.DataFrame) -> bool:
        """If one side's keys are unique, there are no more matches than rows on the other."""
        sides = sorted([(left, self.left_keys), (right, self.right_keys)], key=lambda side: side[0].height)
        smaller, keys = sides[0]
        hashes = np.sort(keep(smaller, keys).hash_rows().to_numpy())
        return not (hashes[1:] == hashes[:-1]).any()

    def _by_pairs(self, left: pl.DataFrame, right: pl.DataFrame) -> Batches:
        left, right = left.with_row_index(_LEFT_ROW), right.with_row_index(_RIGHT_ROW)
        left_matched, right_matched = np.zeros(left.height, bool), np.zeros(right.height, bool)
        for part in self._bounded(left, right):
            pairs = self._join(part, right, "inner", [*left.columns, *right.columns])
            pairs = self.condition(pairs) if self.condition else pairs
            left_matched[pairs[_LEFT_ROW].to_numpy()] = True
            right_matched[pairs[_RIGHT_ROW].to_numpy()] = True
            if self.how not in ("semi", "anti"):
                yield keep(pairs, self.output)
        if self.how != "inner":
            yield self._padded(left.filter(left_matched if self.how == "semi" else ~left_matched), right)
        if self.how == "full":
            yield self._padded(right.filter(~right_matched), left)

    def _padded(self, rows: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
        nulls = (pl.lit(None, dtype).alias(name) for name, dtype in other.schema.items())
        return keep(rows.with_columns(nulls), self.output)
