"""Random trees of joins, filters and groups give DuckDB's answer, with the optimizer and without."""

import itertools
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ddf_core as ddf
from ddf_core import col
from ddf_core.optimizer import early_aggregates, join_order
from ddf_core.runtime.settings import Tuning
from ddf_core.testing.oracle import assert_same, sql

TUNINGS = [
    Tuning(bucket_rows=8),
    Tuning(partition_bytes=1500, batch_rows=32, bucket_rows=16),
    Tuning(partition_bytes=4000, bucket_rows=16, slice_reads=False, max_outputs=2),
]
SEEDS = range(120)
KINDS = ["inner", "inner", "inner", "left", "left", "right", "full", "semi", "anti"]


class Query(NamedTuple):
    frame: ddf.DDF
    sql: str


class Trees:
    def __init__(self, rng, folder, kinds):
        self.rng, self.names = rng, (f"c{number}" for number in itertools.count())
        self.kinds, self.tables, self.made = kinds, {}, []
        for name, rows, dtype in (("s", 12, pa.int32()), ("m", 40, pa.int64()), ("l", 120, pa.int64())):
            values = {
                key: pa.array(rng.integers(30, size=rows), dtype, rng.random(rows) < 0.1) for key in "xyz"
            }
            self.tables[name] = pa.table(values)
            pq.write_table(self.tables[name], folder / name, row_group_size=25)
            source = (
                ddf.read.parquet(folder / name) if rng.random() < 0.8 else ddf.from_arrow(self.tables[name])
            )
            self.made.append(Query(source, name))

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def condition(self, first, second=None, depth=1):
        a, b, n = self.pick(first), self.pick(second or first), int(self.rng.integers(30))
        options = [
            (col(a) < n, f"{a} < {n}"),
            (col(b) >= n, f"{b} >= {n}"),
            (col(b).is_in([n, 3, 7]), f"{b} in ({n}, 3, 7)"),
            (col(b).is_null(), f"{b} is null"),
            (col(a).fill_null(0) < n, f"coalesce({a}, 0) < {n}"),
            (col(a) == col(b), f"{a} = {b}"),
            (col(a) <= col(b), f"{a} <= {b}"),
            (col(a) + 3 > col(b), f"{a} + 3 > {b}"),
            (ddf.lit(n > 5), str(n > 5)),
        ]
        if depth:
            (p, ps), (q, qs), (r, rs) = (self.condition(first, second, 0) for _ in range(3))
            options += [(p & q, f"{ps} and {qs}"), (~(p | q), f"not ({ps} or {qs})")]
            options += [((p & q) | r, f"({ps} and {qs}) or {rs}")] * 2
        expression, text = self.pick(options)
        return expression, f"({text})"

    def leaf(self):
        """A table or an earlier tree, under new names."""
        frame, query = self.pick(self.made if self.rng.random() < 0.3 else self.made[:3])
        names = {name: next(self.names) for name in frame.columns}
        return Query(frame.rename(names), f"(from {query} t({', '.join(names.values())}))")

    def joined(self, left, right):
        how, mine, its = self.pick(self.kinds), left.frame.columns, right.frame.columns
        keys = [(self.pick(mine), self.pick(its)) for _ in range(self.pick([1, 1, 1, 1, 2]))]
        where, test = self.condition(mine, its) if self.rng.random() < 0.4 else (None, "true")
        left_on, right_on = map(list, zip(*keys, strict=True))
        frame = left.frame.join(right.frame, how=how, left_on=left_on, right_on=right_on, where=where)
        tests = " and ".join([*(f"{a} = {b}" for a, b in keys), test])
        return Query(frame, f"(from {left.sql} {how} join {right.sql} on {tests})")

    def grouped(self, query):
        key, value = (self.pick(query.frame.columns) for _ in range(2))
        function, result, rows = self.pick(["sum", "count", "min", "max"]), next(self.names), next(self.names)
        frame = query.frame.group_by(key).agg(**{result: getattr(col(value), function)(), rows: ddf.count()})
        results = f"{function}({value})::bigint {result}, count(*) {rows}"
        return Query(frame, f"(select {key}, {results} from {query.sql} group by {key})")

    def reshaped(self, query):
        """An operator that filters may pass only in part, or not at all."""
        frame, text = query
        key, value, new = self.pick(frame.columns), self.pick(frame.columns), next(self.names)
        condition, test = self.condition(frame.columns)
        some, in_order, names = frame.filter(condition), frame.sort(*frame.columns), ", ".join(frame.columns)
        frame, text = self.pick(
            [
                (frame.distinct(), f"select distinct * from {text}"),
                (frame.cache(), f"from {text}"),
                (frame.union(some), f"from {text} union all from {text} where {test}"),
                (frame.except_all(some), f"from {text} except all from {text} where {test}"),
                (in_order.limit(25), f"from {text} order by all limit 25"),
                (
                    in_order.with_row_index(new).select(*frame.columns, new),
                    f"select *, row_number() over (order by {names}) - 1 {new} from {text}",
                ),
                (
                    frame.with_columns(**{new: col(value).count().over(key)}),
                    f"select *, count({value}) over (partition by {key}) {new} from {text}",
                ),
            ]
        )
        return Query(frame, f"({text})")

    def tree(self, joins):
        on_left = int(self.rng.integers(max(joins, 1)))
        query = self.joined(self.tree(on_left), self.tree(joins - 1 - on_left)) if joins else self.leaf()
        if self.rng.random() < 0.25:
            query = self.grouped(query)
        if self.rng.random() < 0.2:
            query = self.reshaped(query)
        if self.rng.random() < 0.45:
            condition, test = self.condition(query.frame.columns)
            query = Query(query.frame.filter(condition), f"(from {query.sql} where {test})")
        self.made += [query] * (joins < 2)
        return query


def random_joins(seed, folder, monkeypatch):
    """A frame, DuckDB's answer to it, and the settings to run it with."""
    if seed % 7 < 4:  # Tables this small would seldom repay these rules.
        monkeypatch.setattr(join_order, "_LEAST_GAIN", 0)
        monkeypatch.setattr(early_aggregates, "_WORTHWHILE_SHARE", 10**6)
    trees = Trees(np.random.default_rng(seed), folder, KINDS if seed < 90 else ["inner"])
    frame, query = trees.tree(1 + seed % 4)
    return (
        frame,
        lambda: sql(f"from {query}", **trees.tables),
        replace(TUNINGS[seed % 3], optimize=seed % 10 > 0),
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_random_joins_agree_with_duckdb(seed, tmp_path, monkeypatch):
    frame, answer, tuning = random_joins(seed, tmp_path, monkeypatch)
    with ddf.Session("local", workers=2) as session:
        session.tuning = tuning
        assert frame.explain().startswith(("Stage 1", "*"))
        assert_same(frame, answer())


def test_the_random_joins_reach_every_rule_about_joins(tmp_path, rules_that_change):
    fired = Counter()
    for seed in SEEDS:
        with pytest.MonkeyPatch.context() as monkeypatch:
            frame, _, tuning = random_joins(seed, tmp_path, monkeypatch)
            fired.update(rules_that_change(frame, tuning))
    for rule in ("split_shared_scans", "find_join_keys", "order_joins", "aggregate_early", "add_key_filters"):
        assert fired[rule] >= 3, fired
