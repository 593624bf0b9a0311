"""A job of every kind of work, which can be stopped half-way, and the check of a run that resumed it.

With STOP=kill it dies in the second round of its graph program. With STOP=wait it waits there to be ended.
"""

import json
import os
import signal
import time
from pathlib import Path

import ddf_core as ddf
from ddf_core import col, graph, ml
from ddf_core.events import RoundFinished, TaskFinished

ROWS, VERTICES, ROUNDS = 3000, 100, 3
CALLS = os.path.abspath("calls")


def noted(n):
    with open(CALLS, "a") as calls:
        calls.write(f"{n}\n")
    return n * n % VERTICES


class Witness:
    @ddf.hookimpl
    def ddf_event(self, event):
        if isinstance(event, TaskFinished):
            with open(f"tasks-{os.environ.get('STOP', 'resumed')}", "a") as tasks:
                tasks.write("-" if "reused" in event.counters else "x")
        if isinstance(event, RoundFinished) and event.round == 2 and "fit" not in event.name:
            if os.environ.get("STOP") == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if os.environ.get("STOP") == "wait":
                print("half-way", flush=True)
                time.sleep(600)


def main():
    with ddf.Session(partition_size="30kB") as session:
        session.listen(Witness())
        numbers = ddf.range(ROWS, partitions=2)
        edges = numbers.select(src=col("id") % VERTICES, dst=ddf.udf(int)(noted)(col("id"))).cache()
        edges.group_by("dst").agg(n=ddf.count()).save.parquet("degrees", "append")
        model = ml.LogisticRegression(["src"], "high").fit(edges.with_columns(high=col("dst") > col("src")))
        model.save("model")
        ranks = graph.Graph(edges).pagerank(max_iter=ROUNDS, tol=0)
        ranks.sort("id").save.parquet("ranks")


def check(folder, stop):
    import numpy as np
    import pyarrow.parquet as pq

    before, after = (Path(folder, f"tasks-{name}").read_text() for name in (stop, "resumed"))
    # The tasks of the finished append are not even looked up.
    assert set(before) == {"x"} and after.startswith("-" * (len(before) - 8)), (before, after)
    assert 0 < after.count("x") < len(before) and "x-" not in after, (before, after)
    assert sorted(map(int, Path(folder, "calls").read_text().split())) == list(range(ROWS))
    sources, targets = np.arange(ROWS) % VERTICES, np.arange(ROWS) ** 2 % VERTICES
    assert sum(pq.read_table(folder / "degrees")["n"].to_pylist()) == ROWS
    ranks = np.full(VERTICES, 1 / VERTICES)
    for _ in range(ROUNDS):
        ranks = 0.15 / VERTICES + 0.85 * np.bincount(targets, ranks[sources] * VERTICES / ROWS, VERTICES)
    np.testing.assert_allclose(pq.read_table(folder / "ranks")["rank"], ranks)
    assert json.loads(Path(folder, "model/model.json").read_text())["model"]


if __name__ == "__main__":
    main()
