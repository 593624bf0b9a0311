"""Expressions that share their parts, used again by operator after operator, give DuckDB's answer."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ddf_core as ddf
from ddf_core import col, when
from ddf_core.testing.oracle import assert_same, sql
from ddf_core.testing.plugin import STRATEGIES

SEEDS = range(100)
KINDS = {"n": int, "m": int, "x": float, "t": str}
WORDS = ["a", "Ab", "abc", "B", "ba", "12", "7", "é"]
LENGTH = ddf.udf(int)(len)


class Both(NamedTuple):
    expr: ddf.Expr
    sql: str


class Pool:
    """Integers stay small and floats are multiples of a power of two, so both engines are exact."""

    def __init__(self, rng):
        self.rng = rng
        self.made = {bool: [Both(col("n") > 2, "(n > 2)")], int: [], float: [], str: []}
        for name, kind in KINDS.items():
            self.made[kind].append(Both(col(name), name))
        for _ in range(14):
            kind, expr, text = self.pick(self.candidates())
            if len(text) < 600:
                self.made[kind].append(Both(expr, f"({text})"))

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def any(self, kind):
        return self.pick(self.made[kind][-3:])

    def candidates(self):
        (a, A), (b, B), (x, X), (s, S), (p, P), (q, Q) = map(self.any, (int, int, float, str, bool, bool))
        k, word = int(self.rng.integers(2, 9)), self.pick(WORDS)
        return [
            (int, a + b, f"{A} + {B}"),
            (int, (a * b).abs() % k, f"abs({A} * {B}) % {k}"),
            (int, a.fill_null(k), f"coalesce({A}, {k})"),
            (int, when(p).then(a).otherwise(b), f"if({P}, {A}, {B})"),
            (int, s.str.len_chars(), f"length({S})"),
            (int, LENGTH(s), f"length({S})"),
            (
                int,
                when(s.str.contains("^[0-9]{1,2}$")).then(s.cast(int)),
                f"if(regexp_full_match({S}, '[0-9]{{1,2}}'), try_cast({S} as bigint), null)",
            ),
            (float, a * 0.5, f"{A} * 0.5::double"),
            (float, x + a, f"{X} + {A}"),
            (float, (x / 2).floor(), f"floor({X} / 2)"),
            (float, ddf.greatest(x, a * 0.5), f"greatest({X}, {A} * 0.5::double)"),
            (str, s.str.to_lowercase(), f"lower({S})"),
            (str, s.str.head(1) + s.str.tail(1), f"left({S}, 1) || right({S}, 1)"),
            (str, a.cast(str), f"{A}::text"),
            (str, ddf.coalesce(s, ddf.lit(word)), f"coalesce({S}, '{word}')"),
            (bool, x.is_between(-k, k), f"{X} between -{k} and {k}"),
            (bool, a.is_between(-k, b), f"{A} between -{k} and {B}"),
            (bool, (s > word) & (s != "ba"), f"{S} > '{word}' and {S} != 'ba'"),
            (bool, s.is_in([word, "a", "ab"]) | s.is_null(), f"{S} in ('{word}', 'a', 'ab') or {S} is null"),
            (bool, p | (a != k), f"{P} or {A} != {k}"),
            (bool, p & q, f"{P} and {Q}"),
            (bool, ~p, f"not {P}"),
        ]


def random_step(pool, frame, query, first):
    """One more operator on a frame with the columns of KINDS, and the same in SQL."""
    (a, A), (b, B), (x, X), (s, S), (p, P), (q, Q) = map(pool.any, (int, int, float, str, bool, bool))
    how = pool.pick(["inner", "left", "semi", "anti"])
    lookup = first.filter(q).select(key=a).distinct()
    steps = [
        (lambda: frame.filter(p), f"from {query} where {P}"),
        (lambda: frame.filter(p | q, x < 9, x > -9), f"from {query} where ({P} or {Q}) and abs({X}) < 9"),
        (
            lambda: frame.with_columns(m=a.abs() % 9, t=s),
            f"select n, abs({A}) % 9, x, {S} from {query}",
        ),
        (lambda: frame.select(n=col("m"), m=b, x=x, t=s), f"select m, {B}, {X}, {S} from {query}"),
        (
            lambda: frame.group_by(n=a, t=s).agg(m=a.max(), x=x.sum()).select(*KINDS),
            f"select {A}, max({A}), sum({X}), {S} from {query} group by 1, 4",
        ),
        (
            lambda: frame.group_by(t=s).agg(n=s.n_unique(), m=b.count(), x=x.median()).select(*KINDS),
            f"select count(distinct {S}), count({B}), median({X}), {S} from {query} group by 4",
        ),
        (
            lambda: frame.with_columns(m=a.min().over(s), x=x - x.max()),
            f"select n, min({A}) over (partition by {S}), {X} - max({X}) over (), t from {query}",
        ),
        (
            lambda: frame.filter(p, a.rank("min").over(s) < 9),
            f"from {query} qualify {P} and {A} is not null "
            f"and rank() over (partition by {S} order by {A}) < 9",
        ),
        (
            lambda: frame.sort(a, s, *KINDS).limit(40),
            f"from {query} order by {A}, {S}, {', '.join(KINDS)} limit 40",
        ),
        (
            lambda: frame.join(lookup, how=how, left_on="n", right_on="key", where=p).select(*KINDS),
            f"select n, m, x, t from {query} {how} join (select distinct {A} as key from q0 where {Q}) "
            f"on n = key and {P}",
        ),
        (
            lambda: frame.filter(p).union(first.filter(q)),
            f"from {query} where {P} union all from q0 where {Q}",
        ),
        (lambda: frame.distinct(), f"select distinct * from {query}"),
    ]
    make, text = pool.pick(steps)
    return make(), text


def random_source(rng, folder):
    rows = 200
    values = {
        "n": rng.integers(-3, 9, rows),
        "m": np.sort(rng.integers(9, size=rows)),
        "x": rng.integers(-20, 20, rows) / 2 + 0.25,
        "t": rng.choice(WORDS, rows),
    }
    table = pa.table({name: pa.array(each, mask=rng.random(rows) < 0.1) for name, each in values.items()})
    kind = rng.choice(["parquet"] * 3 + ["csv", "json", "arrow", "memory"])
    if kind == "memory":
        return table, ddf.from_arrow(table, partitions=3)
    if kind == "parquet":
        pq.write_table(table, folder / "data", row_group_size=60)
    else:
        getattr(ddf.from_arrow(table).save, kind)(folder / "data")
    return table, getattr(ddf.read, kind)(folder / "data")


@pytest.mark.parametrize("seed", SEEDS)
def test_shared_expressions_agree_with_duckdb(seed, tmp_path):
    rng = np.random.default_rng(seed)
    pool, definitions = Pool(rng), ["q0 as (from source)"]
    with ddf.Session("local", workers=2) as session:
        table, first = random_source(rng, tmp_path)
        session.tuning = replace(list(STRATEGIES.values())[seed % 4], optimize=seed % 10 > 0)
        frame = first
        for index in range(1 + seed % 3):
            frame, query = random_step(pool, frame, f"q{index}", first)
            definitions.append(f"q{index + 1}({', '.join(KINDS)}) as materialized ({query})")
        assert_same(frame, sql(f"with {', '.join(definitions)} from q{index + 1}", source=table))
