"""Data of ten times the memory budget, under a real limit, beside Dask DataFrame and Daft.

    python benchmarks/memory.py [--budget 300MB] [--only sort join] [--engines local daft]

The peers have no PageRank. The data is kept for the next run.

Each engine runs in a cgroup of its own, and is warmed up on a few rows. What it then holds is "idle". The
cgroup is limited to that plus 1.25 times the budget, so the kernel kills an engine that takes more.

"Peak" is the most anonymous memory, shared memory and tmpfs that all the engine's processes held together,
less the idle amount, sampled every 5 ms. It leaves out what the kernel takes back at need: pages marked as
free, and the page cache, mapped or not. That counts towards the limit though, so spilled data really
goes to the disk.

"In memory" is the same engine with no limit, on a tenth of the data and with twenty times the budget.
"""

import argparse
import contextlib
import json
import math
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from confined.cgroup import child_cgroup
from confined.data import ROUNDS, prepared
from harness import print_table
from racing.supervisor import python_of

from ddf_core.runtime.resources import default_scratch
from ddf_core.runtime.settings import parse_bytes

WORKLOADS = ("sort", "join", "group", "distinct", "window", "pagerank")
OURS = {"local": "DDF local", "dask": "DDF on Dask", "ray": "DDF on Ray"}
PEERS = {"dask-dataframe": "Dask DataFrame", "daft": "Daft on Ray"}
_ALLOWED = 1.25
_WRONG = "wrong answer"
_WARM_UP_BYTES = 2**20
_SAMPLE_SECONDS = 0.005
_START_SECONDS = 180
_QUIET = {"DO_NOT_TRACK": "1", "RAY_USAGE_STATS_ENABLED": "0", "DAFT_PROGRESS_BAR": "0"}
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # On any system, this keeps Ray to loopback.


class Outcome(NamedTuple):
    seconds: float
    peak: int
    problem: str


class Engine:
    """A warm engine in a cgroup. After a problem it must not be used again."""

    def __init__(
        self, name: str, memory: int, options: argparse.Namespace, stack: contextlib.ExitStack
    ) -> None:
        self._root = options.data
        scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=options.scratch))
        reading, writing = os.pipe()
        self._replies = stack.enter_context(os.fdopen(reading))
        self.cgroup = stack.enter_context(child_cgroup())
        python = python_of(name, options.peers) if name in PEERS else sys.executable
        script = Path(__file__).parent / "confined/engines.py"
        self._process = subprocess.Popen(
            self.cgroup.entering([python, "-P", script, name, memory, writing]),
            env=os.environ | _QUIET | _LOOPBACK | {"TMPDIR": scratch},
            stdin=subprocess.PIPE,
            stdout=stack.enter_context((options.data / f"{name}.log").open("a")),
            stderr=subprocess.STDOUT,
            pass_fds=[writing],
            text=True,
        )
        os.close(writing)
        self.idle = 0
        if (problem := self.run("sort", _WARM_UP_BYTES, _START_SECONDS).problem) not in ("", _WRONG):
            raise SystemExit(f"{name} did not start ({problem}). See {options.data / name}.log.")
        self.idle = self.cgroup.held()

    def run(self, workload: str, size: int, patience: float) -> Outcome:
        folder, answers = prepared(self._root, "edges" if workload == "pagerank" else "rows", size)
        request = [workload, str(folder), *[ROUNDS] * (workload == "pagerank")]
        print(json.dumps(request), file=self._process.stdin, flush=True)
        started, peak = time.perf_counter(), 0
        while not select.select([self._replies], [], [], _SAMPLE_SECONDS)[0]:
            peak = max(peak, self.cgroup.held() - self.idle)
            if self.cgroup.kills() or self._process.poll() is not None:
                break
            if time.perf_counter() - started > patience:
                return Outcome(patience, peak, f"not done in {patience:g} s")
        else:
            if (reply := self._replies.readline()) and not self.cgroup.kills():
                seconds, found = json.loads(reply)
                agree = (
                    math.isclose(found.get(k, -1), v, rel_tol=1e-11) for k, v in answers[workload].items()
                )
                return Outcome(seconds, peak, "" if all(agree) else _WRONG)
        return Outcome(
            time.perf_counter() - started, peak, "killed for memory" if self.cgroup.kills() else "failed"
        )


def outcomes(
    name: str, workloads: list[str], options: argparse.Namespace, *, limited: bool
) -> Iterator[tuple[int, Outcome]]:
    """Each workload's outcome, and what its engine took idle. An engine is used for as long as it lasts."""
    waiting, budget = list(workloads), options.budget
    size, memory = (options.times * budget, budget) if limited else (budget, 20 * budget)
    patience = options.peer_patience if name in PEERS else math.inf
    while waiting:
        with contextlib.ExitStack() as stack:
            engine = Engine(name, memory, options, stack)
            if limited:
                engine.cgroup.limit(engine.idle + int(options.allowed * budget))
            while waiting:
                outcome = engine.run(waiting.pop(0), size, patience)
                yield engine.idle, outcome
                if outcome.problem:
                    break


def rows(options: argparse.Namespace) -> Iterator[list[object]]:
    for name in options.engines:
        workloads = [each for each in options.only if name in OURS or each != "pagerank"]
        # The first large run in a process pays for fresh pages, which would flatter its ratio.
        roomy = list(outcomes(name, ["sort", *workloads], options, limited=False))[1:]
        limited = outcomes(name, workloads, options, limited=True)
        for workload, (_, small), (idle, large) in zip(workloads, roomy, limited, strict=True):
            slowdown = "" if small.problem or large.problem else large.seconds / options.times / small.seconds
            times = (each.problem or each.seconds for each in (small, large))
            yield [
                (OURS | PEERS)[name],
                workload,
                idle // 10**6,
                *times,
                slowdown,
                large.peak / options.budget,
            ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--budget", type=lambda text: parse_bytes("--budget", text), default="300MB")
    parser.add_argument("--times", type=int, default=10, help="the data's size, in budgets")
    parser.add_argument("--allowed", type=float, default=_ALLOWED, help="the limit beyond idle, in budgets")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--engines", nargs="+", choices=OURS | PEERS, default=[*OURS, *PEERS])
    parser.add_argument("--peer-patience", type=float, default=45, help="seconds until a peer is stopped")
    parser.add_argument("--data", type=Path, default=Path("output/memory"))
    parser.add_argument("--scratch", default=default_scratch(), help="a folder on a disk, with a short path")
    parser.add_argument("--peers", type=Path, default=Path("output/race/peers"))
    options = parser.parse_args()
    options.data, options.peers = options.data.resolve(), options.peers.resolve()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the cgroup is removed.
    options.data.mkdir(parents=True, exist_ok=True)
    large = f"{options.times}x the budget, s"
    header = ["Engine", "Workload", "Idle, MB", "In memory, s", large, "Time per row, ratio", "Peak / budget"]
    print_table(header, rows(options))


if __name__ == "__main__":
    main()
