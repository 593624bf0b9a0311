"""Each engine in a process and an environment of its own, which is ended when a run takes too long."""

import contextlib
import functools
import os
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import psutil

from racing import answers
from racing.course import Trial
from racing.field import ENGINES
from racing.generation import folder_of
from racing.results import Result

_SCRIPTS = Path(sysconfig.get_path("scripts"))
_RUNNER = Path(__file__).with_name("runner.py")
_UNTIMED_SECONDS, _STOP_SECONDS = 180, 15
_QUIET = {"DO_NOT_TRACK": "1", "RAY_USAGE_STATS_ENABLED": "0", "DAFT_PROGRESS_BAR": "0"}


def python_of(engine: str, peers: Path) -> Path:
    """The engine's interpreter. A peer's environment is made if it is missing, or has other requirements."""
    if not (requirements := ENGINES[engine].requirements):
        return Path(sys.executable)
    folder, wanted = peers / engine, "\n".join(requirements)
    installed = folder / "requirements.txt"
    if not installed.exists() or installed.read_text() != wanted:
        uv = [_SCRIPTS / "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, folder], check=True)
        subprocess.run([*uv, "pip", "install", "--python", folder, *requirements], check=True)
        installed.write_text(wanted)
    return folder / "bin/python"


class _Process:
    def __init__(self, engine: str, peers: Path, log: Path, running: contextlib.ExitStack) -> None:
        python = python_of(engine, peers)
        folder = Path(running.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        self.output, self.warm = folder / "output", set[str]()
        self._family: set[psutil.Process] = set()
        server = running.enter_context(socket.create_server(str(folder / "socket"), family=socket.AF_UNIX))
        launcher = [_SCRIPTS / "ddf", "run"] if engine == "compss" else [python]
        places = {
            "TMPDIR": folder,
            "PYTHONPATH": os.pathsep.join([str(_RUNNER.parents[1]), os.environ.get("PYTHONPATH", "")]),
            "PYSPARK_PYTHON": python,
        }
        self._process = psutil.Popen(
            [*launcher, _RUNNER, engine, folder / "socket"],
            cwd=folder,
            env=os.environ | _QUIET | places | {"DDF_BACKEND": "local", **ENGINES[engine].variables},
            stdin=subprocess.DEVNULL,
            stdout=running.enter_context(log.open("a")),
            stderr=subprocess.STDOUT,
        )
        running.callback(self._kill)
        self._wait(server, _UNTIMED_SECONDS)
        self._connection = running.enter_context(Connection(server.accept()[0].detach()))
        self.versions = self._receive(_UNTIMED_SECONDS)

    def seconds(
        self, workload: str, data: Path, runs: int, patience: float, limit: float
    ) -> list[float] | None:
        """Of each run, or None if one is still going at the limit."""
        self._connection.send((workload, data, self.output, runs, patience))
        self._receive(_UNTIMED_SECONDS)
        try:
            return list(iter(lambda: self._receive(limit), "done"))
        except TimeoutError:
            return None

    def stop(self) -> None:
        with contextlib.suppress(OSError, psutil.TimeoutExpired):
            self._connection.send(None)
            self._process.wait(_STOP_SECONDS)

    def _receive(self, seconds: float) -> Any:
        self._wait(self._connection, seconds)
        if isinstance(message := self._connection.recv(), Exception):
            raise message
        return message

    def _wait(self, source: Any, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not wait([source], 1):
            if self._process.poll() is not None:
                raise EOFError(f"The process ended with status {self._process.returncode}.")
            if time.monotonic() > deadline:
                raise TimeoutError(f"No answer in {seconds} s.")
            self._note_family()

    def _note_family(self) -> None:
        # The children of a process that has crashed can no longer be found through it.
        with contextlib.suppress(psutil.NoSuchProcess):
            self._family.update([self._process, *self._process.children(recursive=True)])

    def _kill(self) -> None:
        self._note_family()
        for process in self._family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()


def run(trials: Sequence[Trial], root: Path, peers: Path, limit: int) -> Iterator[Result]:
    """One engine's trials, in one process for as long as that lasts."""
    engine, waiting = trials[0].engine, list(trials)
    log = root / "logs" / f"{engine}.log"
    log.parent.mkdir(exist_ok=True)
    while waiting:
        with contextlib.ExitStack() as running:
            try:
                process = _Process(engine, peers, log, running)
            except (EOFError, OSError, subprocess.CalledProcessError) as error:
                yield from (
                    Result(*trial.key, "failed", note=f"It did not start. {error}") for trial in waiting
                )
                return
            is_usable = True
            while waiting and is_usable:
                result, is_usable = _attempt(waiting.pop(0), process, root, limit)
                yield result
            if is_usable:
                process.stop()


def _attempt(trial: Trial, process: _Process, root: Path, limit: int) -> tuple[Result, bool]:
    """The result, and whether the process can go on."""
    data = folder_of(trial.data, root)
    result = functools.partial(Result, *trial.key, versions=process.versions)
    try:
        if trial.workload not in process.warm:
            if not process.seconds(trial.workload, folder_of(trial.warm_up, root), 1, 0, _UNTIMED_SECONDS):
                raise TimeoutError("The warm-up did not end.")
            process.warm.add(trial.workload)
        runs = process.seconds(trial.workload, data, trial.runs, trial.patience, limit)
    except (RuntimeError, EOFError, OSError) as error:
        return result("failed", note=str(error) or "The process ended."), isinstance(error, RuntimeError)
    if runs is None:
        return result("over", limit), False
    difference = answers.difference(trial.workload, data, process.output)
    return result("wrong" if difference else "ok", min(runs), len(runs), difference), True
