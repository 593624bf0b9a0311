"""One engine in a process of its own, which runs the workloads that it is sent as lines of JSON.

Every result is made in full and summed batch by batch, so that nothing is collected and no disk is timed
but the engine's own scratch.
"""

import itertools
import json
import os
import sys
import time
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_SUMMED = ["id", "a", "b", "c", "x"]


def digest(batch):
    """Sums of the columns, and the ends and descents of `id`."""
    sums = {"rows": batch.num_rows}
    for name, values in zip(batch.schema.names, batch.columns, strict=True):
        sums[name] = pc.sum(pc.binary_length(values) if name == "text" else values).as_py()
    ids = np.asarray(batch["id"])
    return sums | {"descents": int((ids[1:] < ids[:-1]).sum())}, int(ids[0]), int(ids[-1])


def total(digests):
    sums = Counter()
    for own, _, _ in digests:
        sums.update(own)
    sums["descents"] += sum(after[1] < before[2] for before, after in itertools.pairwise(digests))
    return sums


class Ddf:
    def __init__(self, backend, memory):
        import ddf_core

        self.ddf, self.col = ddf_core, ddf_core.col
        ddf_core.Session(backend, memory=memory, progress=False).__enter__()

    def read(self, folder):
        return self.ddf.read.parquet(folder)

    def digests(self, frame):
        return [digest(batch) for batch in frame.iter_batches()]

    def sort(self, data):
        return self.read(f"{data}/facts").sort("id")

    def join(self, data):
        return self.read(f"{data}/facts").join(self.read(f"{data}/lookup"), on="key")

    def group(self, data):
        sums = {name: self.col(name).sum() for name in _SUMMED}
        return self.read(f"{data}/facts").group_by("key").agg(**sums, text=self.col("text").max())

    def distinct(self, data):
        return self.read(f"{data}/facts").distinct()

    def window(self, data):
        return self.read(f"{data}/facts").with_columns(rank=self.col("id").rank("min").over("key"))

    def pagerank(self, data, rounds):
        from ddf_core.graph import Graph

        ranks = Graph(self.read(f"{data}/edges")).pagerank(max_iter=rounds, tol=0)
        return ranks.with_columns(moment=self.col("rank") * self.col("id"))


class DaskDataFrame:
    """Its workers are limited to the budget beyond what they take idle, so that they spill in time."""

    def __init__(self, memory):
        import dask.dataframe
        import psutil
        from distributed import Client

        self.dask, workers = dask, len(os.sched_getaffinity(0))
        limit = psutil.Process().memory_info().rss + memory // workers
        # Pausing or ending a worker at a share of this limit would stop it well short of the cgroup's.
        dask.config.set({f"distributed.worker.memory.{step}": False for step in ("pause", "terminate")})
        self.client = Client(
            n_workers=workers, threads_per_worker=1, memory_limit=limit, dashboard_address="127.0.0.1:0"
        )

    def read(self, folder):
        return self.dask.dataframe.read_parquet(folder, split_row_groups=2)

    def digests(self, frame):
        def of(part):
            return [digest(pa.Table.from_pandas(part, preserve_index=False))] if len(part) else []

        return list(itertools.chain(*self.dask.compute(*map(self.dask.delayed(of), frame.to_delayed()))))

    def sort(self, data):
        return self.read(f"{data}/facts").sort_values("id")

    def join(self, data):
        return self.read(f"{data}/facts").merge(self.read(f"{data}/lookup"), on="key")

    def group(self, data):
        facts = self.read(f"{data}/facts")
        wanted = dict.fromkeys(_SUMMED, "sum") | {"text": "max"}
        return facts.groupby("key").agg(wanted, split_out=facts.npartitions).reset_index()

    def distinct(self, data):
        return self.read(f"{data}/facts").drop_duplicates(split_out=True)

    def window(self, data):
        shuffled = self.read(f"{data}/facts").shuffle("key")
        return shuffled.map_partitions(lambda part: part.assign(rank=part.groupby("key")["id"].rank("min")))


class Daft:
    """On Ray, with half the budget as its object store, which spills."""

    def __init__(self, memory):
        import daft
        import ray

        self.daft = daft
        ray.init("local", object_store_memory=memory // 2, include_dashboard=False, log_to_driver=False)
        daft.set_runner_ray()

    def read(self, folder):
        return self.daft.read_parquet(f"{folder}/*.parquet")

    def digests(self, frame):
        return [digest(batch) for batch in frame.to_arrow_iter() if batch.num_rows]

    def sort(self, data):
        return self.read(f"{data}/facts").sort("id")

    def join(self, data):
        return self.read(f"{data}/facts").join(self.read(f"{data}/lookup"), on="key")

    def group(self, data):
        col = self.daft.col
        sums = [col(name).sum() for name in _SUMMED]
        return self.read(f"{data}/facts").groupby("key").agg(*sums, col("text").max())

    def distinct(self, data):
        return self.read(f"{data}/facts").distinct()

    def window(self, data):
        window = self.daft.Window().partition_by("key").order_by("id")
        return self.read(f"{data}/facts").with_column("rank", self.daft.functions.rank().over(window))


def serve(name, memory, replies):
    peers = {"dask-dataframe": DaskDataFrame, "daft": Daft}
    engine = peers[name](memory) if name in peers else Ddf(name, memory)
    for workload, *arguments in map(json.loads, sys.stdin):
        started = time.perf_counter()
        answer = total(engine.digests(getattr(engine, workload)(*arguments)))
        print(json.dumps([time.perf_counter() - started, answer]), file=replies, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]), os.fdopen(int(sys.argv[3]), "w"))
