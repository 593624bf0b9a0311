"""All of TPC-H gives DuckDB's answers, also in partitions so small that joins have to move rows."""

import functools
from dataclasses import replace

import pytest
import tpch

import ddf_core as ddf
from ddf_core.runtime.settings import Tuning
from ddf_core.testing.oracle import assert_same

SMALL = Tuning(partition_bytes=400_000, batch_rows=8192, bucket_rows=2048)
TUNINGS = {
    "defaults": Tuning(),
    "small": SMALL,
    "plain": replace(SMALL, optimize=False, partition_bytes=4_000_000),
}
expected = functools.cache(tpch.expected)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tpch")
    tpch.generate(folder, 0.02)
    return folder


@pytest.mark.parametrize("tuning", TUNINGS)
@pytest.mark.parametrize("number", range(1, 23))
def test_the_answer_is_duckdbs(data, number, tuning):
    answer = expected(data, number)
    assert answer.num_rows
    with ddf.Session("local", workers=2) as session:
        session.tuning = TUNINGS[tuning]
        assert_same(tpch.query(data, number), answer, ordered=True)


def test_these_tunings_force_each_strategy(data):
    with ddf.Session("local", workers=2) as session:
        found = set()
        for tuning in TUNINGS.values():
            session.tuning = tuning
            tpch.query(data, 9).count()
            found |= {each.strategy for each in session.last_run.decisions if each.operator == "join"}
    assert found >= {"key filter", "broadcast", "hash shuffle"}
