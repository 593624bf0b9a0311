"""Small jobs of each shape, with answers from DuckDB and NetworkX."""

import shutil

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq

import ddf_core as ddf
from ddf_core import col, udf
from ddf_core.graph import Graph
from ddf_core.testing.oracle import assert_same, sql

_ROWS, _FILES, _KEYS = 1200, 4, 40
NAMES = ["map", "shuffle", "iteration", "overwrite", "append"]


class Workloads:
    """Each job reads `self.frame`, and fails with an AssertionError if its answer is wrong."""

    def __init__(self, folder, seed):
        rng = np.random.default_rng(seed)
        self.source, self.target = folder / "input", folder / "output" / "saved"
        self.facts = pa.table(
            {"id": np.arange(_ROWS), "k": rng.integers(_KEYS, size=_ROWS), "v": rng.integers(99, size=_ROWS)}
        )
        self.names = pa.table({"k": np.arange(_KEYS), "group": rng.integers(9, size=_KEYS)})
        self.saved = self.facts.slice(0, 0)

    def prepare(self):
        self.source.mkdir(exist_ok=True)
        for number, rows in enumerate(self.facts.to_batches(_ROWS // _FILES)):
            pq.write_table(pa.table(rows), self.source / f"{number}.parquet")
        self.frame = ddf.read.parquet(self.source, partitions=_FILES)
        shutil.rmtree(self.target, ignore_errors=True)
        self.saved = self.facts.slice(0, 9)
        ddf.from_arrow(self.saved).save.parquet(self.target)

    def map(self):
        found = self.frame.filter(col("v") > 9).select("id", x=udf(int)(lambda v: v * v)(col("v")))
        assert_same(found, sql("select id, v * v as x from t where v > 9", t=self.facts), ordered=True)

    def shuffle(self):
        joined = self.frame.join(ddf.from_arrow(self.names, partitions=2), "k")
        found = joined.group_by("group", "v").agg(total=col("id").sum()).sort("total", "group", "v")
        query = (
            'select "group", v, sum(id)::bigint total from t join n using (k) group by all order by 3, 1, 2'
        )
        assert_same(found, sql(query, t=self.facts, n=self.names), ordered=True)

    def iteration(self):
        edges = self.frame.filter(col("v") < 20).select(src=col("id") % 120 + 1000, dst=col("id") % 30)
        pairs = sql("select id % 120 + 1000 a, id % 30 b from t where v < 20", t=self.facts).to_pydict()
        components = nx.connected_components(nx.Graph(zip(*pairs.values(), strict=True)))
        least = {vertex: min(component) for component in components for vertex in component}
        assert_same(Graph(edges).connected_components(), {"id": [*least], "component": [*least.values()]})

    def overwrite(self):
        self.frame.with_columns(p=col("id") % 3).save.parquet(self.target, "overwrite", partition_by="p")
        self.saved = self.facts

    def append(self):
        self.frame.save.parquet(self.target, "append")
        self.saved = pa.concat_tables([self.saved, self.facts])

    def check_saved(self):
        """Whatever happened, DDF and Arrow find what the last save that returned has left, and no more."""
        assert_same(ddf.read.parquet(self.target).select(*self.saved.column_names), self.saved)
        assert pa.dataset.dataset(self.target).count_rows() == self.saved.num_rows
        assert not list(self.target.parent.rglob(".*"))
