"""One thread for each slot. It runs a native task itself, and hands a Python task to a process."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

from ddf_core.runtime.backend import Backend, Capabilities, Submitted, Task, run_on_disk
from ddf_core.runtime.files import MemoryFile, Source
from ddf_core.runtime.resources import usable_cpus
from ddf_core.runtime.settings import Settings
from ddf_local.files import LocalFile, Store
from ddf_local.processes import Processes

# A process takes half a second to start, so light Python tasks take turns in this one while they are quick.
_PATIENCE_SECONDS = 0.25


class LocalBackend(Backend):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._threads = ThreadPoolExecutor(settings.workers, thread_name_prefix="ddf")
        self._processes = Processes(max(1, usable_cpus() // settings.workers))
        self._store = Store(settings)
        self._python_turn = threading.Lock()
        self._tickets: dict[Future[Any], object] = {}

    def describe(self) -> Capabilities:
        return Capabilities(
            nodes=1,
            slots=self._settings.workers,
            memory=self._settings.memory,
            task_seconds=0.00002,
            slice_reads=True,
            max_outputs=64,
            wait_any=True,
            cancel=True,
            recovery=True,
        )

    def put(self, data: MemoryFile) -> LocalFile:
        return LocalFile(self._store, data)

    def submit(self, tasks: Sequence[Task]) -> list[Submitted]:
        return [self._start(task) for task in tasks]

    def _start(self, task: Task) -> Submitted:
        outputs = [LocalFile(self._store, on_disk=task.on_disk) for _ in range(task.outputs)]
        used = [*task.inputs, *outputs]
        for file in used:
            file.hold()
        ticket = object()
        future = self._threads.submit(self._run, task, outputs, ticket)
        self._tickets[future] = ticket

        def forget(ended: Future[Any]) -> None:
            del self._tickets[ended]
            if ended.cancelled():
                _let_go(used)
            used.clear()

        for file in outputs:
            file.writer = future
        future.add_done_callback(forget)
        return Submitted(future, outputs)

    def _run(self, task: Task, outputs: list[LocalFile], ticket: object) -> Any:
        try:
            # Tasks start in the order of submission, so whatever this waits for is already running.
            upstream = [future.result() for future in task.after]
            sources = [self.open(file) for file in task.inputs]
            if not task.python:
                return task.body(sources, outputs, upstream)
            if task.light and self._python_turn.acquire(timeout=_PATIENCE_SECONDS):
                try:
                    # Pickled all the same, so that a function behaves alike on few rows and on many.
                    return task.pickled_body()(sources, outputs, upstream)
                finally:
                    self._python_turn.release()
            paths = [file.path_to_read() for file in task.inputs], [file.path_to_write() for file in outputs]
            return self._processes.run(ticket, run_on_disk, task.pickled_body(), *paths, upstream)
        finally:
            for file in outputs:
                file.finish_writing()
            _let_go([*task.inputs, *outputs])

    def wait(self, futures: Sequence[Future[Any]]) -> list[Any]:
        return [
            CancelledError() if each.cancelled() else each.exception() or each.result() for each in futures
        ]

    def open(self, file: LocalFile) -> Source:
        if file.writer:
            file.writer.result()
        return file

    def release(self, items: Sequence[LocalFile | Future[Any]]) -> None:
        _let_go([item for item in items if isinstance(item, LocalFile)])

    def cancel(self, futures: Sequence[Future[Any]]) -> None:
        for future in [future for future in reversed(futures) if not future.cancel()]:
            self._processes.stop(self._tickets.get(future))

    def adopt(self, native: object) -> Future[Any] | None:
        return native if isinstance(native, Future) else None

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._processes.close()
        self._threads.shutdown()
        self._processes.close()
        self._store.close()


def _let_go(files: Sequence[LocalFile]) -> None:
    for file in files:
        file.let_go()
