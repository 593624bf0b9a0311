"""The one driver for all backends: it submits tasks, waits, retries, and frees FILEs."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import itertools
import os
import threading
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

from ddf_core.errors import BackendError, DDFError, TaskError, WorkerLost, first_line
from ddf_core.runtime.backend import Backend, File, Submitted, Task
from ddf_core.runtime.files import MemoryFile, Source
from ddf_core.runtime.terminating import catch_signals, exit_if_terminated, release_signals

CHECKPOINT_ADVICE = "Run the job again; with DDF_CHECKPOINT set to a folder, a rerun skips what has finished."
_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
_ATTEMPTS = 3
_QUEUED_PER_SLOT = 4
_LEAST_QUEUED = 32


class RetriesSpent(WorkerLost):
    """The engine has itself run the task again, until it gave up."""


class Abandonment(threading.Event):
    """Setting it cancels the tasks of the runs that were given it, in whichever threads they wait."""

    def __init__(self) -> None:
        super().__init__()
        self.cancellers: list[Callable[[], None]] = []

    def set(self) -> None:
        super().set()
        for cancel in list(self.cancellers):
            cancel()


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
        # Where a wait cannot be interrupted, a handler would only put SIGTERM off.
        self._catches_signals = backend.describe().cancel

    def put(self, data: MemoryFile) -> Handle:
        with self._calling("store data from the driver"):
            return Handle(self.backend.put(data), self._unwanted)

    def open(self, handle: Handle) -> Source:
        with self._calling("bring data to the driver"):
            return self.backend.open(handle.file)

    def submit(self, tasks: Iterable[Task]) -> list[Submitted]:
        """Start tasks whose inputs are handles."""
        native = [dataclasses.replace(task, inputs=[handle.file for handle in task.inputs]) for task in tasks]
        with self._calling("start tasks"):
            self.free()
            return self.backend.submit(native) if native else []

    def run(
        self,
        tasks: Iterable[Task],
        slots: int,
        ahead: int | None = None,
        retried: Callable[[str], object] = lambda cause: None,
        abandoned: Abandonment | None = None,
    ) -> Generator[Finished]:
        """Run tasks and give their results in order, with at most `ahead` submitted and not yet given.

        The cap keeps the driver's memory from growing with tasks times inputs. `retried` hears the cause of
        each retry, the engine's own too.
        """
        ahead = ahead or max(_LEAST_QUEUED, _QUEUED_PER_SLOT * slots)
        waiting, abandoned = iter(tasks), abandoned or Abandonment()
        running: deque[tuple[Task, Submitted]] = deque()

        def cancel() -> None:
            if running and not self.closed:
                self.backend.cancel([started.future for _, started in list(running)])

        abandoned.cancellers.append(cancel)
        try:
            while True:
                fresh = list(itertools.islice(waiting, ahead - len(running)))
                running.extend(zip(fresh, self.submit(fresh), strict=True))
                del fresh
                if not running:
                    return
                for result in self._wait(itertools.islice(running, slots), abandoned):
                    yield self._finish_oldest(running, result, retried, abandoned)
        finally:
            abandoned.cancellers.remove(cancel)
            # An engine that is gone cannot do this, and its error is the one on the way out.
            with contextlib.suppress(Exception):
                cancel()
                for _, started in () if self.closed else running:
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
        try:
            self.backend.close()
        finally:
            release_signals(self)

    @contextlib.contextmanager
    def _calling(self, purpose: str) -> Iterator[None]:
        self._require_open()
        if self._catches_signals:
            catch_signals(self)  # Each time, as only the main thread can.
        try:
            yield
        except DDFError:
            raise
        except SystemExit:
            exit_if_terminated()
            raise
        except Exception as error:
            self._require_open()
            raise BackendError(f"Cannot {purpose}: {_described(error, first_line(error))}") from error

    def _require_open(self) -> None:
        if self.closed:
            raise BackendError("The session was closed before this action ended.")

    def _wait(self, running: Iterable[tuple[Task, Submitted]], abandoned: Abandonment) -> list[Any]:
        if abandoned.is_set():
            raise CancelledError
        with self._calling("wait for tasks"):
            return self.backend.wait([started.future for _, started in running])

    def _finish_oldest(
        self,
        running: deque[tuple[Task, Submitted]],
        result: Any,
        retried: Callable[[str], object],
        abandoned: Abandonment,
    ) -> Finished:
        """It stays among the running until it has succeeded, so that a failure cancels it with them."""
        task, retries = running[0][0], 0
        while type(result) is WorkerLost and retries + 1 < _ATTEMPTS and not abandoned.is_set():
            retries += 1
            retried(str(result))
            [again] = self.submit([task])
            lost, running[0] = running[0][1], (task, again)
            self._release(lost)
            [result] = self._wait([running[0]], abandoned)
        self._require_open()
        for cause in self.backend.reruns():
            retries += 1
            retried(cause)
        if isinstance(result, BaseException):
            raise CancelledError if abandoned.is_set() else _as_ddf_error(task, result)
        _, started = running.popleft()
        self.backend.release([started.future])
        return Finished(result, tuple(Handle(file, self._unwanted) for file in started.files), retries)

    def _release(self, started: Submitted) -> None:
        self.backend.release([started.future, *started.files])


def _as_ddf_error(task: Task, error: BaseException) -> DDFError:
    if isinstance(error, WorkerLost):
        return TaskError(f"A worker died each time it ran this stage: {task.name}. {error}")
    if isinstance(error, TaskError):
        # Its message has the worker's traceback, which Python would print twice more, among the engine's.
        link: BaseException | None = error
        while link and link.__traceback__:
            link.__traceback__, link = None, link.__cause__
    if isinstance(error, DDFError):
        return error
    return task_error(task.name, error)


def task_error(culprit: object, error: BaseException) -> TaskError:
    """An error that says what failed, and keeps the traceback as text because it must cross processes."""
    original = "".join(traceback.format_exception(error.__cause__ or error))
    failure = TaskError(f"{culprit} failed: {_described(error, str(error))}\n\nOn the worker:\n{original}")
    failure.__cause__ = error
    return failure


def _described(error: BaseException, text: str) -> str:
    if isinstance(error, DDFError):
        return text
    # Not every library sets errno. A save's own failures name its path, and are DDF's errors by now.
    if any(reason in text for reason in _NO_ROOM):
        text += (
            "\nA disk is full. If it holds scratch files, point DDF_SCRATCH or DDF_SHARED to a larger one."
        )
    return f"{type(error).__name__}: {text}"
