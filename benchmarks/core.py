"""Sort, distinct, group and join on each backend, beside Polars, DuckDB and Dask DataFrame.

    python benchmarks/core.py [--rows N] [--engines local polars ...]

`dask` and `ray` are clusters that DDF starts. `dask-address` and `dask-dataframe` share one plain
LocalCluster, on which DDF has no shared folder. For `compss`, start this script with `ddf run`.
"""

import argparse
import contextlib
import functools
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import workloads
from harness import best_of, geometric_mean, print_table

import ddf_core as ddf
from ddf_core.runtime.resources import thread_budget, usable_cpus

Runner = Callable[[workloads.Workload, Path, Path], None]
PEERS = {"polars": workloads.run_polars, "duckdb": workloads.run_duckdb}
# A ratio is the first engine's time over the least of the others'.
RATIOS = [
    ("local", "polars", "duckdb"),
    ("dask-dataframe", "dask-address"),
    ("dask-dataframe", "dask"),
    ("ray", "dask"),
    ("compss", "dask"),
]


@contextlib.contextmanager
def started(engine: str) -> Iterator[Runner]:
    if engine in PEERS:
        yield PEERS[engine]
    elif engine in ("dask-dataframe", "dask-address"):
        import distributed

        options = {"threads_per_worker": 1, "dashboard_address": None, "env": thread_budget(1)}
        cluster = distributed.LocalCluster(n_workers=usable_cpus(), **options)
        with cluster, cluster.get_client(), ddf.Session("dask", address=cluster.scheduler_address):
            yield workloads.run_ddf if engine == "dask-address" else workloads.run_dask_dataframe
    else:
        with ddf.Session(engine):
            yield workloads.run_ddf


def measure(engines: list[str], names: list[str], folder: Path, repeats: int) -> dict[str, dict[str, float]]:
    seconds: dict[str, dict[str, float]] = {name: {} for name in names}
    answers = {}
    output = folder / "output"
    clear = functools.partial(shutil.rmtree, output, ignore_errors=True)
    for engine in engines:
        with started(engine) as run:
            run(workloads.WORKLOADS["join"], folder / "warm-up", output)
            for name in names:
                workload = workloads.WORKLOADS[name]
                seconds[name][engine] = best_of(
                    repeats, functools.partial(run, workload, folder / "data", output), clear
                )
                answer = workloads.fingerprint(workload, output)
                if answers.setdefault(name, answer) != answer:
                    raise SystemExit(f"{engine} and {engines[0]} disagree on {name}.")
            clear()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--workloads", nargs="+", choices=workloads.WORKLOADS, default=list(workloads.WORKLOADS)
    )
    parser.add_argument(
        "--engines", nargs="+", default=["local", *PEERS, "dask", "dask-address", "dask-dataframe", "ray"]
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        workloads.generate(folder / "data", arguments.rows)
        workloads.generate(folder / "warm-up", 1_000_000)
        seconds = measure(arguments.engines, arguments.workloads, folder, arguments.repeats)
    print_table(["Seconds", *arguments.engines], ([name, *times.values()] for name, times in seconds.items()))
    ratios = {
        f"{first} / {' or '.join(others)}": [
            row[first] / min(map(row.get, others)) for row in seconds.values()
        ]
        for first, *others in RATIOS
        if {first, *others} <= set(arguments.engines)
    }
    rows = [
        *zip(seconds, *ratios.values(), strict=True),
        ["geometric mean", *map(geometric_mean, ratios.values())],
    ]
    print_table(["Ratio of times", *ratios], rows)


if __name__ == "__main__":
    main()
