import duckdb
import pandas as pd
import polars as pl

import ddf_core as ddf
from ddf_core.events import ActionStarted


def test_a_library_reads_on_the_users_line():
    frame = ddf.range(1000, partitions=3)
    with ddf.Session("local") as session:
        assert duckdb.sql("select sum(id) from frame").fetchall() == [(499500,)]
        assert len(pl.DataFrame(frame)) == len(pd.DataFrame.from_arrow(frame)) == 1000
    actions = [event for event in session.events.history if isinstance(event, ActionStarted)]
    assert [(each.name, each.line.rpartition(":")[0]) for each in actions] == [("iter_batches", __file__)] * 3
