"""Tasks and FILEs as keys in Dask's graph. A FILE is a value that Dask moves, spills and recomputes."""

from __future__ import annotations

import contextlib
import operator
import uuid
from collections.abc import Sequence
from typing import Any

from dask import task_spec
from distributed import Client, Future

from ddf_core.errors import PlanError
from ddf_core.runtime.backend import Backend, Capabilities, Submitted, Task
from ddf_core.runtime.files import MemoryFile, Source
from ddf_core.runtime.settings import Settings
from ddf_dask.tasks import run_task

# The scheduler holds data that is in the graph, and can send it again. Scattered data dies with its worker.
_LARGEST_RECOVERABLE_PUT = 8 * 10**6


class DaskBackend(Backend):
    def __init__(self, client: Client, settings: Settings, resources: contextlib.ExitStack) -> None:
        """Takes over `resources`, unless it fails."""
        self.client = client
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
        self._resources = resources.pop_all()

    def describe(self) -> Capabilities:
        return self._capabilities

    def put(self, data: MemoryFile) -> Future:
        key = f"ddf-put-{uuid.uuid4().hex}"
        if data.nbytes <= _LARGEST_RECOVERABLE_PUT:
            [future] = self.client.get({key: task_spec.DataNode(key, data)}, [key], sync=False)
        else:
            future = self.client.scatter({key: data})[key]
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
        if not isinstance(native, Future):
            return None
        if native.client is not self.client:
            if native.client.scheduler_info()["id"] != self.client.scheduler_info()["id"]:
                raise PlanError(
                    "These futures belong to another Dask cluster than this session's. Use theirs: "
                    f"ddf.Session('dask', address={native.client.scheduler.address!r})."
                )
            # The other client sends its graphs on its own connection, perhaps later than this one.
            native.exception()
        # Asking for the key keeps its value when the user drops their future, or closes their client.
        [future] = self.client.get({}, [native.key], sync=False)
        return future

    def export(self, future: Future) -> Future:
        return Future(future.key, self.client)

    def close(self) -> None:
        self._resources.close()


def _outcome(future: Future) -> Any:
    try:
        return future.result()
    except Exception as error:
        return error
