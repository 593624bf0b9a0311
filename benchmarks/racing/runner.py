"""An engine's process: it runs the trials that the supervisor sends.

For each it sends "ready" once the data is open, then each run's seconds, then "done"; or an error.
"""

import contextlib
import gc
import importlib
import importlib.metadata
import shutil
import sys
import time
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Client
from pathlib import Path

import pyarrow.parquet as pq

from racing.engines.base import Engine
from racing.field import ENGINES


def started(name: str, running: contextlib.ExitStack) -> Engine:
    module, kind = ENGINES[name].code.split(".")
    return getattr(importlib.import_module(f"racing.engines.{module}"), kind)(running)


def timed(
    engine: Engine, workload: str, data: Path, output: Path, runs: int, patience: float
) -> Iterator[object]:
    """The last run's answer is left in `output`."""
    work = engine.prepared(workload, data, output)
    yield "ready"
    for _ in range(runs):
        shutil.rmtree(output, ignore_errors=True)
        gc.collect()
        start = time.perf_counter()
        answer = work()
        yield (seconds := time.perf_counter() - start)
        engine.forget()
        if (patience := patience - seconds) <= 0:
            break
    if answer is not None:
        output.mkdir()
        pq.write_table(answer, output / "0.parquet")
    yield "done"


def main(name: str, address: str) -> None:
    with Client(address) as supervisor, contextlib.ExitStack() as running:
        engine = started(name, running)
        supervisor.send({package: importlib.metadata.version(package) for package in ENGINES[name].packages})
        for request in iter(supervisor.recv, None):
            try:
                for message in timed(engine, *request):
                    supervisor.send(message)
            except Exception as error:
                traceback.print_exc()
                supervisor.send(RuntimeError(f"{type(error).__name__}: {error}"))


if __name__ == "__main__":
    main(*sys.argv[1:])
