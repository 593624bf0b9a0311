"""A cluster's habits on any backend: every task is pickled, and some are run twice."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ddf_core.errors import TaskError
from ddf_core.runtime.backend import Backend, Body, Capabilities, File, Future, Submitted, Task, run_in_memory
from ddf_core.runtime.files import MemoryFile, Sink, Source


class Rehearsal(Backend):
    def __init__(self, engine: Backend, repeat_every: int = 3) -> None:
        self.engine = engine
        self._repeats = itertools.cycle([True] + [False] * (repeat_every - 1))

    def submit(self, tasks: Sequence[Task]) -> list[Submitted]:
        return self.engine.submit([dataclasses.replace(task, body=self._body(task)) for task in tasks])

    def _body(self, task: Task) -> Body:
        return _Twice(task.name, task.pickled_body()) if next(self._repeats) else task.pickled_body()

    def describe(self) -> Capabilities:
        return self.engine.describe()

    def put(self, data: MemoryFile) -> File:
        return self.engine.put(data)

    def wait(self, futures: Sequence[Future]) -> list[Any]:
        return self.engine.wait(futures)

    def open(self, file: File) -> Source:
        return self.engine.open(file)

    def release(self, items: Sequence[File | Future]) -> None:
        self.engine.release(items)

    def cancel(self, futures: Sequence[Future]) -> None:
        self.engine.cancel(futures)

    def adopt(self, native: object) -> Future | None:
        return self.engine.adopt(native)

    def export(self, future: Future) -> object:
        return self.engine.export(future)

    def close(self) -> None:
        self.engine.close()


@dataclass(frozen=True)
class _Twice:
    """Runs a task again, as an engine does when it loses a worker, and requires the same FILEs."""

    name: str
    body: Body

    def __call__(self, sources: Sequence[Source], sinks: Sequence[Sink], upstream: Sequence[Any]) -> Any:
        _, lost = run_in_memory(self.body, sources, len(sinks), upstream)
        result, files = run_in_memory(self.body, sources, len(sinks), upstream)
        for before, after, sink in zip(lost, files, sinks, strict=True):
            for old, new in itertools.zip_longest(before.read(), after.read()):
                if not (
                    old and new and old.frame.equals(new.frame) and list(old.offsets) == list(new.offsets)
                ):
                    raise TaskError(
                        f"A task gave other rows when it was run again: {self.name}. A cluster repeats tasks "
                        "when it loses a worker, so functions must give the same result for the same input."
                    )
                sink.write(new)
        return result
