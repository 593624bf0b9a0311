"""Tasks and FILEs as keys in Dask's graph. A FILE is a value that Dask moves, spills and recomputes."""

from __future__ import annotations

import contextlib
import operator
import os
import uuid
from collections.abc import Sequence
from typing import Any

from dask import task_spec
from distributed import Client, Future

from ddf_core.runtime.backend import Backend, Capabilities, Submitted, Task
from ddf_core.runtime.files import MemoryFile, Source
from ddf_core.runtime.resources import thread_budget
from ddf_core.runtime.settings import Settings
from ddf_dask.tasks import run_task


class DaskBackend(Backend):
    def __init__(self, client: Client, resources: contextlib.ExitStack, settings: Settings) -> None:
        self.client = client
        self._resources = resources
        workers = list(client.scheduler_info(n_workers=-1)["workers"].values())
        self._capabilities = Capabilities(
            nodes=len({worker["host"] for worker in workers}),
            slots=sum(worker["nthreads"] for worker in workers),
            memory=sum(worker["memory_limit"] or settings.memory // len(workers) for worker in workers),
            task_seconds=0.002,
            slice_reads=False,
            max_outputs=32,
            wait_any=True,
            cancel=True,
            recovery=True,
        )
        if settings.address:
            self._limit_threads()

    def _limit_threads(self) -> None:
        """Hold each worker's libraries to its own threads, where they are not loaded or limited yet."""
        names = list(thread_budget(1))

        def limit(dask_worker: Any) -> None:
            for name in names:
                os.environ.setdefault(name, str(dask_worker.state.nthreads))

        self.client.run(limit)

    def describe(self) -> Capabilities:
        return self._capabilities

    def put(self, data: MemoryFile) -> Future:
        [future] = self.client.scatter([data], hash=False)
        return future

    def submit(self, tasks: Sequence[Task]) -> list[Submitted]:
        graph: dict[Any, task_spec.Task] = {}
        wanted: list[list[Any]] = []
        for task in tasks:
            token = uuid.uuid4().hex
            key = f"ddf-{task.slug}-{token}"
            upstream = [task_spec.TaskRef(future.key) for future in (*task.inputs, *task.after)]
            graph[key] = task_spec.Task(
                key, run_task, task.pickled_body(), task.outputs, len(task.inputs), *upstream
            )
            # Dask never steals tasks with this prefix, and a group of one is never scheduled as a root.
            # Either would copy all of a task's outputs to another worker just to pick one.
            parts = (
                [f"split-shuffle-{token}{index:04x}" for index in range(task.outputs + 1)]
                if task.outputs
                else []
            )
            for index, part in enumerate(parts):
                grouped = (part, 0)
                graph[grouped] = task_spec.Task(grouped, operator.getitem, task_spec.TaskRef(key), index)
            wanted.append([(part, 0) for part in parts] or [key])
        futures = self.client.get(graph, wanted, sync=False)
        return [Submitted(result, files) for result, *files in futures]

    def wait(self, futures: Sequence[Future]) -> list[Any]:
        with contextlib.suppress(Exception):
            return list(self.client.gather(list(futures)))
        return [_outcome(future) for future in futures]

    def open(self, file: Future) -> Source:
        source: Source = file.result()
        return source

    def release(self, items: Sequence[Future]) -> None:
        for item in items:
            item.release()

    def adopt(self, native: object) -> Future | None:
        return Future(native.key, self.client) if isinstance(native, Future) else None

    def export(self, future: Future) -> Future:
        return Future(future.key, self.client)

    def close(self) -> None:
        self._resources.close()


def _outcome(future: Future) -> Any:
    try:
        return future.result()
    except Exception as error:
        return error
