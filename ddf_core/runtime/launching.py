"""Running a Python program to its end, as the `ddf` command does."""

from __future__ import annotations

import contextlib
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ddf_core.errors import BackendError


@dataclass(frozen=True)
class Program:
    script: str
    """The absolute path of a Python file."""
    arguments: tuple[str, ...] = ()

    @property
    def command(self) -> list[str]:
        return [sys.executable, self.script, *self.arguments]


def run_to_end(command: Sequence[str], environment: Mapping[str, str] | None = None) -> int:
    """The command's exit code, as a shell gives it. A request to stop this process is passed on to it."""
    asked_early = threading.Event()
    with handling(signal.SIGTERM, asked_early.set):
        try:
            process = subprocess.Popen(command, env=environment)
        except OSError as error:
            raise BackendError(f"Cannot run {command[0]}: {error.strerror}.") from error
        # A terminal sends Ctrl-C to the child too, and a second one would interrupt its cleaning up.
        with handling(signal.SIGINT, lambda: None), handling(signal.SIGTERM, process.terminate):
            if asked_early.is_set():
                process.terminate()
            code = process.wait()
    return code if code >= 0 else 128 - code


@contextlib.contextmanager
def handling(number: signal.Signals, action: Callable[[], object]) -> Iterator[None]:
    previous = signal.signal(number, lambda *_: action())
    try:
        yield
    finally:
        signal.signal(number, previous)
