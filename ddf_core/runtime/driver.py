"""The one driver for all backends: it submits tasks, waits, retries, and frees FILEs."""

from __future__ import annotations

import dataclasses
import itertools
import traceback
from collections import deque
from collections.abc import Generator, Iterable
from typing import Any, NamedTuple

from ddf_core.errors import BackendError, DDFError, TaskError, WorkerLost
from ddf_core.runtime.backend import Backend, File, Submitted, Task
from ddf_core.runtime.files import MemoryFile, Source

_ATTEMPTS = 3
_QUEUED_PER_SLOT = 4
_LEAST_QUEUED = 32


class Handle:
    """A FILE that lives for as long as something refers to this handle."""

    __slots__ = ("__weakref__", "_unwanted", "file")

    def __init__(self, file: File, unwanted: deque[File]) -> None:
        self.file = file
        self._unwanted: deque[File] | None = unwanted

    def drop(self) -> None:
        # The collector may call this in any thread, under any lock, so the release is only queued.
        unwanted, self._unwanted = self._unwanted, None
        if unwanted is not None:
            unwanted.append(self.file)
            self.file = None

    __del__ = drop


class Finished(NamedTuple):
    result: Any
    files: tuple[Handle, ...]
    retries: int


class Driver:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.closed = False
        self._unwanted: deque[File] = deque()

    def put(self, data: MemoryFile) -> Handle:
        self._require_open()
        return Handle(self.backend.put(data), self._unwanted)

    def open(self, handle: Handle) -> Source:
        self._require_open()
        return self.backend.open(handle.file)

    def submit(self, tasks: Iterable[Task]) -> list[Submitted]:
        """Start tasks whose inputs are handles."""
        self._require_open()
        self.free()
        native = [dataclasses.replace(task, inputs=[handle.file for handle in task.inputs]) for task in tasks]
        return self.backend.submit(native) if native else []

    def run(self, tasks: Iterable[Task], slots: int, ahead: int | None = None) -> Generator[Finished]:
        """Run tasks and give their results in order, with at most `ahead` submitted and not yet given.

        The cap keeps the driver's memory from growing with tasks times inputs.
        """
        ahead = ahead or max(_LEAST_QUEUED, _QUEUED_PER_SLOT * slots)
        waiting = iter(tasks)
        running: deque[tuple[Task, Submitted]] = deque()
        try:
            while True:
                fresh = list(itertools.islice(waiting, ahead - len(running)))
                running.extend(zip(fresh, self.submit(fresh), strict=True))
                del fresh
                if not running:
                    return
                oldest = [started.future for _, started in itertools.islice(running, slots)]
                for result in self.backend.wait(oldest):
                    yield self._finish(*running.popleft(), result)
        finally:
            if running and not self.closed:
                self.backend.cancel([started.future for _, started in running])
                for _, started in running:
                    self._release(started)

    def free(self) -> None:
        """Release the FILEs whose handles are gone."""
        files = []
        try:
            while True:
                files.append(self._unwanted.popleft())
        except IndexError:
            if files and not self.closed:
                self.backend.release(files)

    def close(self) -> None:
        self.closed = True
        self.backend.close()

    def _require_open(self) -> None:
        if self.closed:
            raise BackendError("The session was closed before this action ended.")

    def _finish(self, task: Task, started: Submitted, result: Any) -> Finished:
        self._require_open()
        retries = 0
        while isinstance(result, WorkerLost) and retries + 1 < _ATTEMPTS:
            self._release(started)
            retries += 1
            [started] = self.submit([task])
            [result] = self.backend.wait([started.future])
        if isinstance(result, BaseException):
            self._release(started)
            raise _as_ddf_error(task, result)
        self.backend.release([started.future])
        return Finished(result, tuple(Handle(file, self._unwanted) for file in started.files), retries)

    def _release(self, started: Submitted) -> None:
        self.backend.release([started.future, *started.files])


def _as_ddf_error(task: Task, error: BaseException) -> DDFError:
    if isinstance(error, WorkerLost):
        return TaskError(f"A worker died each time it ran this stage: {task.name}. {error}")
    if isinstance(error, DDFError):
        return error
    return task_error(task.name, error)


def task_error(culprit: object, error: BaseException) -> TaskError:
    """An error that says what failed, and keeps the traceback as text because it must cross processes."""
    cause = str(error) if isinstance(error, DDFError) else f"{type(error).__name__}: {error}"
    original = "".join(traceback.format_exception(error.__cause__ or error))
    failure = TaskError(f"{culprit} failed: {cause}\n\nOn the worker:\n{original}")
    failure.__cause__ = error
    return failure
