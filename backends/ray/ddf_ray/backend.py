"""Tasks as Ray tasks. A FILE is an object in Ray's store, which Ray moves, spills and recomputes."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import ray
from ray import ObjectRef
from ray.exceptions import RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ddf_core.errors import BackendError
from ddf_core.runtime.backend import Backend, Capabilities, Submitted, Task
from ddf_core.runtime.files import MemoryFile, Source
from ddf_core.runtime.resources import thread_budget
from ddf_core.runtime.settings import Settings
from ddf_ray.cluster import KEEP_FILES_ON_WORKERS, Connection
from ddf_ray.tasks import run_task

_FEW_INPUTS = 2


class RayBackend(Backend):
    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._connection = connection
        alive = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        nodes = [resources for resources in alive.values() if "CPU" in resources]
        if not nodes:
            raise BackendError("The Ray cluster has no node with a CPU for tasks.")
        self._most_cpus = max(node["CPU"] for node in nodes)
        # A node fetches the inputs of its queued tasks, and if it is busy then passes them on to be fetched
        # again. Reducers are of about one size and local nowhere, so they go to the slots in turn and stay.
        slots = sorted((cpu, node) for node, has in alive.items() for cpu in range(int(has.get("CPU", 0))))
        affinity = {node: NodeAffinitySchedulingStrategy(node, soft=True) for node in alive}
        self._turns = itertools.cycle([affinity[node] if len(nodes) > 1 else None for _, node in slots])
        self._capabilities = Capabilities(
            nodes=len(nodes),
            slots=len(slots),
            memory=int(sum(node.get("memory", settings.memory) for node in nodes)),
            task_seconds=0.001,
            # Even on one node: a reducer's whole arguments must be in the store, and would be unspilled.
            slice_reads=False,
            max_outputs=64,
            wait_any=True,
            cancel=True,
            recovery=True,
        )
        # A private cluster's workers have these variables already, and are running.
        environment = {"env_vars": thread_budget(1) | KEEP_FILES_ON_WORKERS}
        remote = ray.remote(runtime_env=None if connection.private else environment)(run_task)
        self._with_options = functools.lru_cache(maxsize=1024)(remote.options)

    def describe(self) -> Capabilities:
        return self._capabilities

    def put(self, data: MemoryFile) -> ObjectRef:
        return ray.put(data)

    def submit(self, tasks: Sequence[Task]) -> list[Submitted]:
        return [self._start(task) for task in tasks]

    def _start(self, task: Task) -> Submitted:
        function = self._with_options(
            name=task.slug,
            num_returns=1 + task.outputs,
            num_cpus=min(task.cpus, self._most_cpus),
            scheduling_strategy=next(self._turns) if len(task.inputs) > _FEW_INPUTS else None,
        )
        made = function.remote(task.pickled_body(), task.outputs, len(task.inputs), *task.inputs, *task.after)
        return Submitted(made[0], made[1:]) if task.outputs else Submitted(made, [])

    def wait(self, futures: Sequence[ObjectRef]) -> list[Any]:
        with contextlib.suppress(Exception):
            return list(ray.get(list(futures)))
        return [_outcome(future) for future in futures]

    def open(self, file: ObjectRef) -> Source:
        source: Source | BaseException = _outcome(file)
        if isinstance(source, BaseException):
            raise source
        return source

    def release(self, items: Sequence[ObjectRef]) -> None:
        """Ray frees an object when the last reference to it is collected."""

    def cancel(self, futures: Sequence[ObjectRef]) -> None:
        for future in reversed(futures):
            ray.cancel(future)

    def adopt(self, native: object) -> ObjectRef | None:
        return native if isinstance(native, ObjectRef) else None

    def close(self) -> None:
        self._connection.leave()


def _outcome(reference: ObjectRef) -> Any:
    try:
        return ray.get(reference)
    except RayTaskError as error:
        return error.cause
    except Exception as error:
        return error
