"""MapReduce, dataflow graphs, iteration over cached frames, and the session's data space."""

import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

import ddf_core as ddf
from ddf_core import col
from ddf_core.dataflow import Dataflow, iterate, map_reduce
from ddf_core.testing.data import parts, random_split, random_table
from ddf_core.testing.oracle import assert_same, sql

SCHEMES = pytest.mark.parametrize("scheme", ["scratch", "cache", "pipe"])


@pytest.mark.parametrize("combines", [False, True])
def test_word_count(tiny, rng, combines):
    lines = [" ".join(rng.choice(list("abcdefg"), rng.integers(1, 9))) for _ in range(300)]

    def words(table):
        return table.select(word=pl.col("line").str.split(" ").explode(), n=pl.lit(1, pl.Int64))

    def total(pairs):
        return pairs.group_by("word", maintain_order=True).sum()

    frame = ddf.from_dict({"line": lines}, partitions=3)
    counts = map_reduce(frame, words, total, "word", total if combines else None, format="polars")
    expected = Counter(" ".join(lines).split())
    assert_same(counts, {"word": list(expected), "n": list(expected.values())})
    assert (tiny.last_run.bytes_shuffled < 3000) == combines


def test_a_dataflow_with_every_kind_of_edge(tiny, rng):
    left, right = (random_table(rng, rows).select(["key", "number"]) for rows in (200, 60))
    a, b = random_split(left, rng), random_split(right, rng)
    flow = Dataflow(format="polars")
    scaled = flow.stage(
        lambda top, rows: rows.with_columns(pl.col("number") / top["number"].max()),
        flow.broadcast(b.agg(col("number").max())),
        flow.pipe(a),
        schema={"key": "int32", "number": float},
    )
    both = flow.stage(
        lambda x, y: x.with_columns(original=y["number"]), flow.pointwise(scaled), flow.pointwise(a)
    )
    joined = flow.stage(lambda x, y: x.join(y, "key"), flow.shuffle(both, "key"), flow.shuffle(b, "key"))
    query = """select key, l.number / (select max(number) from r) as number, l.number original,
        r.number number_right from l join r using (key)"""
    assert_same(joined, sql(query, l=left, r=right))


def test_iteration_over_cached_frames(session):
    def halve(frame):
        halved = frame.with_columns(x=col("x") // 2)
        return halved, halved.filter(col("x") > 1).count() == 0

    outcome = iterate(halve, parts([40, 3], [9]), max_iter=20)
    assert (outcome.rounds, outcome.converged, outcome.state.to_dict()) == (5, True, {"x": [1, 0, 0]})
    assert outcome.state.explain().count("with_columns") == 0


@SCHEMES
def test_only_the_uri_changes(session, rng, scheme):
    table, uri = random_table(rng), f"{scheme}://job/table"
    random_split(table, rng).save.csv(uri)
    ddf.from_arrow(table).limit(3).save.json(uri, mode="append")
    with pytest.raises(ddf.DDFError, match="exists already"):
        ddf.range(1).save.parquet(uri)
    expected = sql("(from t order by rowid) union all (from t order by rowid limit 3)", t=table)
    assert_same(ddf.read.parquet(uri), expected, ordered=True)
    ddf.read.arrow(uri).group_by("flag").agg(n=ddf.count()).save.parquet(uri, mode="overwrite")
    assert ddf.read.parquet(uri).agg(col("n").sum(), first=col("n").first()).to_dict()["n"] == [203]
    assert ddf.space.list(f"{scheme}://job") == [uri]
    with pytest.raises(ddf.DDFError, match=f"no {scheme}://other.*{uri}"):
        ddf.read.parquet(f"{scheme}://other")
    ddf.space.remove(uri)
    assert ddf.space.list(f"{scheme}://") == []


def test_a_pipe_runs_nothing_until_it_is_read_and_then_only_what_is_wanted(session):
    before = session.last_run
    ddf.range(10**12, partitions=2).filter(col("id") % 2 == 1).save.parquet("pipe://odd", mode="overwrite")
    assert session.last_run is before
    assert ddf.read.parquet("pipe://odd").limit(2).to_dict() == {"id": [1, 3]}
    ddf.space.remove("pipe://odd")


def test_computations_from_several_threads(tiny):
    def total(n):
        return ddf.range(n, partitions=3).distinct().agg(col("id").sum()).to_dict()["id"][0]

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(total, [10, 200, 3000])) == [45, 19_900, 4_498_500]


def test_collect_runs_plans_side_by_side(session, tmp_path):
    engine = session.driver.backend.describe()
    if engine.slots < 2 or not engine.wait_any:
        pytest.skip("this engine cannot be waited on by two threads at once")

    @ddf.udf(bool)
    def meets(name):
        open(os.path.join(tmp_path, name), "w").close()
        deadline = time.monotonic() + 60
        while len(os.listdir(tmp_path)) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        return len(os.listdir(tmp_path)) == 2

    first, second = (parts([name]).filter(meets(col("x"))).repartition(2) for name in "ab")
    assert [table.num_rows for table in ddf.collect(first, second)] == [1, 1]
