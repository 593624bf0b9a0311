"""Worker processes for tasks that hold the GIL. Each serves one slot, so a crash costs one task."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from ddf_core.errors import WorkerLost
from ddf_core.runtime.resources import thread_budget

_PARENT_CHECK_SECONDS = 1.0


class Processes:
    def __init__(self, threads: int) -> None:
        # loky replaces a worker that has grown by 300 MB, which one partition can do.
        self._environment = {**thread_budget(threads), "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
        self._idle: list[Any] = []
        self._busy: dict[object, Any] = {}
        self._lock = threading.Lock()

    def run(self, ticket: object, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function in a process. `stop(ticket)` ends it."""
        with self._lock:
            executor = self._idle.pop() if self._idle else self._start()
            self._busy[ticket] = executor
        try:
            return executor.submit(function, *arguments).result()
        except BrokenProcessPool as error:
            self.stop(ticket)
            raise WorkerLost(" ".join(str(error).split())) from None
        finally:
            with self._lock:
                if self._busy.pop(ticket, None):
                    self._idle.append(executor)

    def _start(self) -> Any:
        import loky  # Most jobs need no process, and small ones would notice the import.

        return loky.ProcessPoolExecutor(
            1, env=self._environment, initializer=_follow, initargs=(os.getpid(),)
        )

    def stop(self, ticket: object) -> None:
        with self._lock:
            executor = self._busy.pop(ticket, None)
        if executor:
            executor.shutdown(kill_workers=True)

    def close(self) -> None:
        for ticket in list(self._busy):
            self.stop(ticket)
        while self._idle:
            self._idle.pop().shutdown(kill_workers=True)


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the driver, and do not outlive a driver that was killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            threading.Event().wait(_PARENT_CHECK_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
